// How much recall can search, in the words that the hint after a summary and the tool's answer both use.
import type { BranchView } from "../log/branch-view.ts";
import { History, type Originals } from "../log/history.ts";
import { plural } from "../text.ts";

interface Coverage {
	/** The messages that compactions have removed. */
	count: number;
	/** A sentence on each kind that cannot be searched as it is stored. */
	limits: string;
}

/** Counting reads the whole branch, and the hint goes into every request. */
const known = new WeakMap<BranchView, { key: string; coverage: Coverage }>();

export function coverageOf(view: BranchView, originals: Originals): Coverage {
	const { entries, context, metadata, damage } = view;
	const key = [context.compaction?.entry.id, originals, metadata.compared.size].join();
	const cached = known.get(view);
	if (cached?.key === key) return cached.coverage;
	const { all, changed, uncompared } = new History(view, originals).count(entries.length - context.entries.length);
	const limits = [
		changed > 0 &&
			`Another extension changed or left out ${plural(changed, "message")}, of which only what it showed can be searched.`,
		uncompared > 0 && `Another extension failed to check ${plural(uncompared, "message")}, which cannot be searched.`,
		damage?.kind === "line" && "The oldest history is lost behind a damaged line, and cannot be searched.",
	];
	const coverage = { count: all, limits: limits.map((limit) => (limit ? ` ${limit}` : "")).join("") };
	known.set(view, { key, coverage });
	return coverage;
}
