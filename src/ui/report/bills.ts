// This session's bill, beside estimates for plain Pi and for other triggers. All are at list prices.
import { Comparison, NOTABLE_SHARE, type Row, recommend, rowOf, total } from "../../advice/comparison.ts";
import { type Bill, type Workload, workloadOf } from "../../costs/workload.ts";
import { nameOf } from "../../messages.ts";
import { listPrices } from "../../pi/models.ts";
import { formatDollars, oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";

export interface BillRow extends Bill {
	name: string;
	isEstimate: boolean;
}

export interface Bills {
	rows: BillRow[];
	verdict: string;
}

/** This branch, priced as `advise` would price it. */
export function compareSession(controls: Controls): { work: Workload; comparison: Comparison } | undefined {
	const { model, size, view } = controls.status();
	if (!model || size.window <= 0) return undefined;
	const find = listPrices(controls.host.ctx);
	const inUse = { ...(find(model.provider, model.id) ?? model), contextWindow: size.window };
	const work = workloadOf(view.entries, (provider, id) =>
		`${provider}/${id}` === nameOf(model) ? inUse : find(provider, id),
	);
	const comparison = new Comparison((each) => controls.configurationFor(each));
	comparison.add(work);
	return work.bill.tokens > 0 ? { work, comparison } : undefined;
}

export function billsOf(controls: Controls): Bills | undefined {
	const { work, comparison } = compareSession(controls) ?? {};
	if (!work || !comparison) return undefined;
	const own = { ...work.bill, name: "This session", isEstimate: false };
	const { unlisted } = work;
	const names = oneLine([...unlisted.models].join(", "), 200);
	const note = names && ` Pi no longer lists ${names}, so those replies count at the cost that was recorded.`;
	// With nothing to play, plain Pi is taken to have cost the same.
	if (work.turns.length === 0)
		return { rows: [own, { ...own, name: "Plain Pi", isEstimate: true }], verdict: note.trim() };
	const rows = comparison.rows.map((row) => ({ ...row, bill: total([row.bill, unlisted]) }));
	const estimate = ({ bill }: Row, name: string): BillRow => ({
		// Where neither side has compacted, both have sent the very same requests.
		...(bill.compactions + work.bill.compactions === 0 ? work.bill : { ...bill, tokens: Math.round(bill.tokens) }),
		name,
		isEstimate: true,
	});
	const [plain, current, best] = [estimate(rowOf(rows, "plain"), "Plain Pi"), rowOf(rows, "current"), recommend(rows)];
	// The session's own bill is no estimate, so a row that does not beat it recommends nothing.
	const isCheaper = ({ bill }: Row): boolean => bill.dollars < Math.min(work.bill.dollars, current.bill.dollars);
	const others = rows.filter(
		(row) => (row === best || row.kind === "auto") && row.bill.compactions > 0 && isCheaper(row),
	);
	const saved = plain.dollars - work.bill.dollars;
	const difference =
		Math.abs(saved) <= plain.dollars * NOTABLE_SHARE
			? "about as much as plain Pi"
			: `about ${formatDollars(Math.abs(saved))} ${saved > 0 ? "less" : "more"} than plain Pi`;
	return {
		rows: [own, plain, ...others.map((row) => estimate(row, `With ${row.name}`))],
		verdict: `So far this session has cost ${difference}, at list prices. A ~ marks an estimate.${note}`,
	};
}
