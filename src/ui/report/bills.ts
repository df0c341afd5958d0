// This session's bill, beside estimates for plain Pi and for other triggers.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { keptByPi, limitInputsOf, limitsAt } from "../../compaction/limits.ts";
import type { Status } from "../../compaction/status.ts";
import { type Bill, billWith, workloadOf } from "../../compaction/what-if.ts";
import type { Host } from "../../pi/host.ts";
import { formatDollars, formatTokens, plural } from "../../text.ts";

export interface BillRow {
	name: string;
	amount: string;
	compactions: string;
}

export interface Bills {
	rows: BillRow[];
	verdict: string;
}

const TRIGGERS = [60_000, 100_000, 150_000, 250_000];
/** For windows that hold few of those. */
const SHARES = [0.25, 0.6];
/** A smaller difference is within the estimate's error. */
const NOTABLE_SHARE = 0.03;

function otherTriggers({ limits, size }: Status): number[] {
	const reachable = TRIGGERS.filter((trigger) => trigger < limits.hardLimit);
	const triggers = reachable.length > 1 ? reachable : SHARES.map((share) => share * size.window);
	return triggers.filter((trigger) => Math.abs(trigger / limits.trigger - 1) > 0.1 && trigger > limits.floor);
}

export function billsOf(branch: readonly SessionEntry[], status: Status, { ctx }: Host): Bills | undefined {
	const { model, piSettings, isSubscription } = status;
	if (!model || status.size.window <= 0) return undefined;
	const work = workloadOf(branch, (reply) => ctx.modelRegistry.find(reply.provider, reply.model) ?? model);
	if (work.turns.length < 2) return undefined;
	const piTrigger = Math.max(status.size.window - piSettings.reserveTokens, status.size.window / 2);
	const plain = billWith(work, { trigger: piTrigger, keepTokens: keptByPi(status), afterBreak: Infinity, isPi: true });
	const at = (trigger: number): Bill =>
		billWith(work, {
			...limitsAt(limitInputsOf(status), trigger),
			isPi: false,
			isInBackground: status.mode === "background",
		});

	const inTokens = isSubscription || work.bill.dollars === 0;
	const amountOf = (bill: Bill): number => (inTokens ? bill.tokens : bill.dollars);
	const format = (amount: number): string => (inTokens ? `${formatTokens(amount)} tokens` : formatDollars(amount));
	const row = (name: string, bill: Bill): BillRow => ({
		name,
		amount: (bill === work.bill ? "" : "~") + format(amountOf(bill)),
		compactions: plural(bill.compactions, "compaction"),
	});
	const saved = amountOf(plain) - amountOf(work.bill);
	const isLevel = Math.abs(saved) <= amountOf(plain) * NOTABLE_SHARE;
	const difference = isLevel
		? "Level with plain Pi"
		: `About ${format(Math.abs(saved))} ${saved > 0 ? "less" : "more"} than plain Pi`;
	return {
		rows: [
			row("This session", work.bill),
			row("Plain Pi", plain),
			...otherTriggers(status).map((trigger) => row(`At ${formatTokens(trigger)}`, at(trigger))),
		],
		verdict: `${difference} so far. ~ marks an estimate.`,
	};
}
