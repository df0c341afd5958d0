// What every carried section is built from.
import type { ContextEditEntryDraft, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { compactionRecordOf } from "../../stored.ts";
import {
	callsIn,
	changesIn,
	cutIndex,
	type HistoryCall,
	type HistoryMessage,
	historyMessages,
	summaryAsShown,
} from "../history.ts";
import { inheritanceIn } from "../inheritance.ts";
import type { Contents } from "./lines.ts";

export interface SectionSources {
	branch: readonly SessionEntry[];
	firstKeptEntryId: string | undefined;
	/** Edits that other extensions have drafted, which the branch may not hold yet. */
	draftEdits?: readonly ContextEditEntryDraft[];
	cwd: string;
	systemPrompt: string;
}

export interface SplitHistory extends Pick<SectionSources, "cwd" | "systemPrompt"> {
	/** What the summary replaces, less the part that is inherited. */
	entries: SessionEntry[];
	replaced: HistoryMessage[];
	calls: HistoryCall[];
	kept: HistoryMessage[];
	/** The summaries of history that we never saw, as requests showed them. */
	unseenSummaries: string[];
	/** Empty, unless the history is damaged. It is older than all the rest. */
	inherited: Contents;
}

export function sourcesAt(ctx: ExtensionContext, firstKeptEntryId: string | undefined): SectionSources {
	const branch = ctx.sessionManager.getBranch();
	return { branch, firstKeptEntryId, cwd: ctx.cwd, systemPrompt: ctx.getSystemPrompt() };
}

export function splitHistory({
	branch,
	firstKeptEntryId,
	draftEdits,
	cwd,
	systemPrompt,
}: SectionSources): SplitHistory {
	const cut = cutIndex(branch, firstKeptEntryId);
	const { contents: inherited, from } = inheritanceIn(branch);
	const changes = changesIn(branch, draftEdits);
	const entries = branch.slice(from, cut);
	// Nothing is quoted from the kept messages, so those that no request has shown yet count too.
	const withKept = { ...changes, watched: new Set(branch.slice(cut).map(({ id }) => id)) };
	const [replaced, kept] = [historyMessages(entries, changes), historyMessages(branch.slice(cut), withKept)];
	const unseen = entries.findLast((entry) => entry.type === "message" && !changes.watched.has(entry.id));
	const unseenSummaries = (unseen ? branch : []).flatMap((entry) =>
		entry.type === "compaction" && !compactionRecordOf(entry) && changes.watched.has(entry.id)
			? summaryAsShown(entry, changes)
			: [],
	);
	return { entries, replaced, calls: callsIn(replaced), kept, unseenSummaries, inherited, cwd, systemPrompt };
}
