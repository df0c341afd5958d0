// Which of a branch's summaries still stand, after the user's corrections and undos.
import type { CompactionEntry, SessionEntry } from "@earendil-works/pi-coding-agent";
import { compactionOf, compactionRecordOf, type ReadySummary, readySummaryOf } from "../stored.ts";
import { withoutSections } from "./tags.ts";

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

/** The texts that the summary in force has had, oldest first. Each after the first is a correction that still stands. */
export function versionsInForce(branch: readonly SessionEntry[]): string[] {
	const standing: string[][] = [];
	let [ready, lastId]: [ReadySummary[], string | undefined] = [[], undefined];
	for (const entry of branch) {
		const [written, compaction] = [readySummaryOf(entry), compactionOf(entry)];
		// The user may have corrected it before it came into force.
		if (written) ready = [...ready.filter(({ startedAt }) => startedAt === written.startedAt), written];
		const { summaryId, revision } = (compaction && compactionRecordOf(compaction)) ?? {};
		if (!compaction || (summaryId !== undefined && summaryId === lastId)) continue;
		lastId = summaryId;
		const [text, versions] = [withoutSections(compaction.summary), standing.at(-1)];
		const drafts = ready.at(-1)?.id === summaryId ? ready.slice(0, -1) : [];
		if (!revision) standing.push([...drafts.map((each) => withoutSections(each.text)), text]);
		else if (revision === "undo") standing.pop();
		else if (versions?.at(-2) === text) versions.pop();
		else versions?.push(text);
	}
	return standing.at(-1) ?? [];
}

/** The lines that the user's edits have added to any summary of the branch, be it in force or ready. */
export function correctionsIn(branch: readonly SessionEntry[]): string[] {
	const added = new Set<string>();
	let [inForce, ready]: [string, ReadySummary | undefined] = ["", undefined];
	const compare = (older: string, newer: string): void => {
		const known = new Set(older.split("\n"));
		for (const line of withoutSections(newer).split("\n")) if (line.trim() && !known.has(line)) added.add(line);
	};
	for (const entry of branch) {
		const [written, compaction] = [readySummaryOf(entry), compactionOf(entry)];
		if (written && written.startedAt === ready?.startedAt) compare(ready.text, written.text);
		if (compaction && compactionRecordOf(compaction)?.revision === "edit") compare(inForce, compaction.summary);
		[inForce, ready] = [compaction?.summary ?? inForce, written ?? ready];
	}
	return [...added];
}
