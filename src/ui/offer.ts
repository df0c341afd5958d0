// On a large window the default trigger is hardly ever reached. A user who has never chosen one hears so, once a session.
import { NOTABLE_SHARE, recommend, rowOf, saveArguments } from "../advice/comparison.ts";
import { COMMAND } from "../settings/source.ts";
import { formatDollars, formatTokens } from "../text.ts";
import type { Controls } from "./command/controls.ts";
import { compareSession } from "./report/bills.ts";

/** Says what `advise` would say of this session, if that saves anything. */
export function offerTrigger(controls: Controls): void {
	const { work, comparison } = compareSession(controls) ?? {};
	if (!work || !comparison || work.turns.length === 0) return;
	const { rows, models } = comparison;
	const [best, { bill }] = [recommend(rows), rowOf(rows, "current")];
	// The session's own bill is no estimate, so the saving is never counted from more than that.
	const saved = Math.min(bill.dollars, work.bill.dollars - work.unlisted.dollars) - best.bill.dollars;
	if (saved <= work.bill.dollars * NOTABLE_SHARE) return;
	const { maxTokens } = best.values;
	const { file, notices } = controls.host;
	file.appendUnlessContinued("offer", {});
	const way = maxTokens ? `Compacting at ${formatTokens(maxTokens)} tokens` : "Letting auto pick the trigger";
	const lines = [
		`This session has cost ${formatDollars(work.bill.dollars)} at list prices, and does not compact until ${formatTokens(controls.status().limits.trigger)} tokens.`,
		`${way} would have saved about ${formatDollars(saved)} of that. The agent would then rely more on its summaries.`,
		"To do that from now on, type:",
		`/${COMMAND} save ${saveArguments(best, models)}`,
		`To compare triggers on all your sessions, type /${COMMAND} advise all. This tip stops once you have saved a trigger.`,
	];
	notices.inform(lines.join("\n"));
}
