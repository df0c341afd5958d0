// This session's bill, beside estimates for plain Pi and for other triggers. All are at today's prices.
import { amountOf, triggersToTry } from "../../advice/advice.ts";
import { limitInputsOf, type Status } from "../../compaction/status.ts";
import { billWith, type Policy, plainPi } from "../../costs/what-if.ts";
import { type Bill, workloadOf } from "../../costs/workload.ts";
import type { Host } from "../../pi/host.ts";
import { formatDollars, formatTokens } from "../../text.ts";

export interface BillRow extends Bill {
	name: string;
	isEstimate: boolean;
}

export interface Bills {
	inTokens: boolean;
	rows: BillRow[];
	verdict: string;
}

const TRIGGERS_SHOWN = 4;
/** A smaller difference is within the estimate's error. */
const NOTABLE_SHARE = 0.03;
const SAME_TRIGGER_SHARE = 0.1;

export function formatAmount({ inTokens }: Pick<Bills, "inTokens">, amount: number): string {
	return inTokens ? `${formatTokens(amount)} tokens` : formatDollars(amount);
}

export function billsOf(status: Status, { ctx }: Host): Bills | undefined {
	const { model, piSettings, isSubscription, size, limits } = status;
	if (!model || size.window <= 0) return undefined;
	const work = workloadOf(status.view.entries, (provider, id) => ctx.modelRegistry.find(provider, id) ?? model);
	if (work.turns.length < 2) return undefined;
	const unit = { inTokens: isSubscription || work.bill.dollars === 0 };
	const estimate = (name: string, policy: Policy): BillRow => {
		const bill = billWith(work, policy);
		// Where neither side has compacted, both have sent the very same requests.
		return { ...(bill.compactions + work.bill.compactions === 0 ? work.bill : bill), name, isEstimate: true };
	};
	const plain = estimate("Plain Pi", plainPi(size.window, piSettings));
	const rows = [{ ...work.bill, name: "This session", isEstimate: false }, plain];
	const writer = status.mode === "background" ? "background" : "blocking";
	for (const other of triggersToTry(limitInputsOf(status), TRIGGERS_SHOWN)) {
		const row = estimate(`At ${formatTokens(other.trigger)}`, { ...other, writer });
		const shown = (bill: Bill): string => `${formatAmount(unit, amountOf(unit, bill))} ${bill.compactions}`;
		const isNew = row.compactions > 0 && rows.every((each) => shown(each) !== shown(row));
		if (isNew && Math.abs(other.trigger / limits.trigger - 1) > SAME_TRIGGER_SHARE) rows.push(row);
	}
	const saved = amountOf(unit, plain) - amountOf(unit, work.bill);
	const difference =
		Math.abs(saved) <= amountOf(unit, plain) * NOTABLE_SHARE
			? "Level with plain Pi"
			: `About ${formatAmount(unit, Math.abs(saved))} ${saved > 0 ? "less" : "more"} than plain Pi`;
	return { ...unit, rows, verdict: `${difference} so far, at today's prices. ~ marks an estimate.` };
}
