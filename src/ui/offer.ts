// On a large window the default trigger is hardly ever reached. A user who has never chosen one hears so, once a session.
import { NOTABLE_SHARE, recommend, rowOf, saveArguments } from "../advice/comparison.ts";
import { COMMAND } from "../settings/source.ts";
import { formatDollars, formatPercent, formatTokens } from "../text.ts";
import type { Controls } from "./command/controls.ts";
import { compareSession } from "./report/bills.ts";

/** Says what `advise` would say of this session, if that saves anything. */
export function offerTrigger(controls: Controls): void {
	const { comparison } = compareSession(controls) ?? {};
	if (!comparison) return;
	const { rows, models } = comparison;
	const [best, { bill }] = [recommend(rows), rowOf(rows, "current")];
	const saved = bill.dollars - best.bill.dollars;
	if (saved <= bill.dollars * NOTABLE_SHARE) return;
	const { maxTokens } = best.values;
	const { file, notices } = controls.host;
	file.appendUnlessContinued("offer", {});
	const sentences = [
		`With its trigger at ${formatTokens(controls.status().limits.trigger)}, this session is paying for a large context.`,
		`${maxTokens ? `A cap of ${formatTokens(maxTokens)}` : "A trigger picked from the prices (auto)"} would have saved about ${formatDollars(saved)} of ${formatDollars(bill.dollars)} (${formatPercent(saved / bill.dollars)}), at list prices.`,
		`The agent would then rely more on its notes. That goes by this session alone; /${COMMAND} advise all weighs them all.`,
		"Saving any trigger, 40% too, ends these offers.",
	];
	notices.inform(`${sentences.join(" ")} To take this one:\n/${COMMAND} save ${saveArguments(best, models)}`);
}
