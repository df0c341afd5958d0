// What every carried section is built from.

import type { ContextEditEntryDraft, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { carriedSectionsOf, compactionOf, compactionRecordOf, isUnreadable } from "../../stored.ts";
import {
	callsIn,
	changesIn,
	cutIndex,
	type HistoryCall,
	type HistoryMessage,
	historyMessages,
	summaryAsShown,
	withoutSecrets,
} from "../history.ts";
import { sectionsOf } from "../tags.ts";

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
	/** The sections of an old summary, where the history that they were built from is damaged. */
	inherited: string;
}

/** Takes the first summary that covers the damage, so the same part is inherited every time and cannot grow. */
function inheritanceIn(branch: readonly SessionEntry[]): { inherited: string; from: number } {
	// Pi skips a damaged line, so the branch then starts at an entry whose parent is missing.
	const damage = branch.findLastIndex((entry, at) => isUnreadable(entry) || (at === 0 && Boolean(entry.parentId)));
	let found = { inherited: "", from: 0 };
	if (damage < 0) return found;
	const added = branch.flatMap((entry) => carriedSectionsOf(entry) ?? []);
	for (const compaction of branch.slice(damage).flatMap((entry) => compactionOf(entry) ?? [])) {
		const inherited =
			sectionsOf(compaction.summary) ||
			sectionsOf(added.findLast(({ compactionId }) => compactionId === compaction.id)?.sections ?? "");
		if (!inherited) continue;
		const from = branch.findIndex((entry) => entry.id === compaction.firstKeptEntryId);
		found = { inherited, from: Math.max(0, from) };
		if (from >= damage) break;
	}
	return found;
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
	const { inherited, from } = inheritanceIn(branch);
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
	return {
		entries,
		replaced,
		calls: callsIn(replaced),
		kept,
		unseenSummaries,
		inherited: withoutSecrets(inherited, changes),
		cwd,
		systemPrompt,
	};
}
