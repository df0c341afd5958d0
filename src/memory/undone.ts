// Which of a branch's summaries still stand, after the user's corrections and undos.
import type { CompactionEntry, SessionEntry } from "@earendil-works/pi-coding-agent";
import { compactionOf, compactionRecordOf } from "../stored.ts";

/** Pi has no way to end a compaction, so undoing the first one leaves this in the summary's place. */
export const NO_SUMMARY = "Nothing is summarised. The whole conversation follows.";

export function isDigest(compaction: CompactionEntry | undefined): boolean {
	return compaction !== undefined && compactionRecordOf(compaction)?.route === "digest";
}

/** Oldest first. The last is in force, and there is none once all have been undone. */
export function summariesNotUndone(branch: readonly SessionEntry[]): CompactionEntry[] {
	const standing: CompactionEntry[] = [];
	let lastId: string | undefined;
	for (const compaction of branch.flatMap((entry) => compactionOf(entry) ?? [])) {
		const { summaryId, revision } = compactionRecordOf(compaction) ?? {};
		// A summary in use appears again when Pi stores it.
		if (summaryId !== undefined && summaryId === lastId) continue;
		lastId = summaryId;
		if (revision === "undo") standing.pop();
		// A revision takes the place of the summary that it restates.
		if (!revision || standing.pop()) standing.push(compaction);
	}
	return standing;
}
