// What every carried section is built from.

import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { BranchView } from "../log/branch-view.ts";
import { callsIn, History, type HistoryCall, type HistoryMessage } from "../log/history.ts";
import { recordOf } from "../log/records.ts";
import { sectionsOf } from "../log/tags.ts";

export interface SectionSources {
	view: BranchView;
	firstKeptEntryId: string | undefined;
	cwd: string;
	systemPrompt: string;
}

export interface SplitHistory extends Pick<SectionSources, "cwd" | "systemPrompt"> {
	/** What the summary replaces, less the part that is inherited. */
	entries: SessionEntry[];
	replaced: HistoryMessage[];
	calls: HistoryCall[];
	/** Nothing may be quoted from these. */
	kept: HistoryMessage[];
	/** The entries before a request that the provider refused. One of their images may have been the cause. */
	refused: Set<string>;
	/** Another extension has changed or left out some message. */
	hasChanges: boolean;
	/** The sections of an old summary, where the history that they were built from is damaged. */
	inherited: string;
}

/** Takes the first summary that covers the damage, so the same part is inherited every time and cannot grow. */
function inheritanceIn({ entries, damage }: BranchView): { inherited: string; from: number } {
	let found = { inherited: "", from: 0 };
	const records = damage ? entries.slice(damage.at).map(recordOf) : [];
	const carried = records.filter((record) => record?.name === "carry");
	for (const { entry } of records.filter((record) => record?.name === "compaction")) {
		const inherited =
			sectionsOf(entry.summary) ||
			sectionsOf(carried.findLast(({ compactionId }) => compactionId === entry.id)?.sections ?? "");
		if (!inherited) continue;
		const from = entries.findIndex(({ id }) => id === entry.firstKeptEntryId);
		found = { inherited, from: Math.max(0, from) };
		if (from >= (damage?.at ?? 0)) break;
	}
	return found;
}

export function sourcesAt(
	ctx: ExtensionContext,
	view: BranchView,
	firstKeptEntryId: string | undefined,
): SectionSources {
	return { view, firstKeptEntryId, cwd: ctx.cwd, systemPrompt: ctx.getSystemPrompt() };
}

export function splitHistory({ view, firstKeptEntryId, cwd, systemPrompt }: SectionSources): SplitHistory {
	const history = new History(view);
	const [cut, { inherited, from }] = [view.indexOfCut(firstKeptEntryId), inheritanceIn(view)];
	const [entries, replaced] = [view.entries.slice(from, cut), history.messages(from, cut)];
	return {
		entries,
		replaced,
		calls: callsIn(replaced),
		kept: history.allMessages(cut),
		refused: new Set(view.entries.slice(0, view.refusedAt).map(({ id }) => id)),
		hasChanges: view.metadata.changes.size + view.metadata.edits.size > 0,
		inherited,
		cwd,
		systemPrompt,
	};
}
