// Lays the advice out for a given width.
import {
	type Advice,
	amountOf,
	MIN_REPLIES,
	type ModelBills,
	type Recommendation,
	recommend,
	TOLERANCE_SHARE,
} from "../advice/advice.ts";
import { RECENT_DAYS } from "../advice/session-files.ts";
import type { Bill } from "../costs/workload.ts";
import { nameOf } from "../messages.ts";
import { COMMAND } from "../settings/source.ts";
import { formatDollars, formatPercent, formatTokens, oneLine, plural } from "../text.ts";
import type { Paint } from "./bar.ts";
import { type Page, wrapped } from "./panel.ts";

const MAX_CHART_CELLS = 30;
const MIN_CHART_CELLS = 5;
const MARK = " ◀ best";
const SELF_HOSTED =
	"This model runs on your own server, so there is no bill to lower. The agent waits at each compaction and forgets a little, so use the highest trigger at which the model still works well.";

/** What follows `/auto-compact save`. */
export function saveArguments({ model }: ModelBills, { trigger, afterBreak }: Recommendation): string {
	const breaks = afterBreak ? ` afterBreak=${formatTokens(afterBreak.tokens)}` : "";
	return `${nameOf(model)} ${formatTokens(trigger)}${breaks}`;
}

function tableOf(bills: ModelBills, best: Recommendation | undefined, width: number, paint: Paint): string[] {
	const format = (bill: Bill): string => (bills.inTokens ? formatTokens(bill.tokens) : formatDollars(bill.dollars));
	const rows = [
		...bills.triggers.map(({ trigger, bill }) => ({
			name: formatTokens(trigger),
			bill,
			isBest: trigger === best?.trigger,
		})),
		{ name: "Plain Pi", bill: bills.plain, isBest: false },
	];
	const amountWidth = Math.max("Tokens".length, ...rows.map(({ bill }) => format(bill).length));
	const line = (name: string, amount: string, compactions: string): string =>
		`${name.padEnd(8)} ${amount.padStart(amountWidth)} ${compactions.padStart(width < 50 ? 5 : 11)}  `;
	const header = line("Trigger", bills.inTokens ? "Tokens" : "Bill", width < 50 ? "Times" : "Compactions");
	const cells = Math.min(MAX_CHART_CELLS, width - header.length - MARK.length);
	const most = Math.max(...rows.map(({ bill }) => amountOf(bills, bill)));
	const body = rows.map(({ name, bill, isBest }) => {
		const chart = cells < MIN_CHART_CELLS ? "" : "█".repeat(Math.round((amountOf(bills, bill) / most) * cells));
		const text = line(name, format(bill), String(bill.compactions));
		return isBest ? paint("success", text + chart + MARK) : text + paint("dim", chart);
	});
	return [paint("dim", header.trimEnd()), ...body];
}

function verdictOn(bills: ModelBills, { trigger, afterBreak }: Recommendation): string {
	const bill = bills.triggers.find((each) => each.trigger === trigger)?.bill ?? bills.plain;
	const saving = 1 - amountOf(bills, bill) / amountOf(bills, bills.plain);
	const against = `${formatPercent(Math.abs(saving))} ${saving < 0 ? "more" : "less"} than plain Pi`;
	const breaks = afterBreak
		? `A summary before each break (afterBreak) saves ${formatPercent(afterBreak.saving)} more.`
		: "A summary before each break (afterBreak) would not pay.";
	const rule = `the highest trigger within ${formatPercent(TOLERANCE_SHARE)} of the lowest bill`;
	return `Use ${formatTokens(trigger)}, ${rule}. It costs ${against}. ${breaks} To set and save it:`;
}

function sectionOn(bills: ModelBills, width: number, paint: Paint): string[] {
	const { model, sessions, replies, inTokens, triggers } = bills;
	const basis = `${plural(sessions, "session")}, ${replies.toLocaleString("en-US")} replies${inTokens ? ", in tokens" : ""}`;
	const title = wrapped(`${oneLine(nameOf(model), 80)}: ${basis}`, width).map((line) => paint("accent", line));
	const best = recommend(bills);
	if (bills.isSelfHosted) return ["", ...title, ...tableOf(bills, best, width, paint), ...wrapped(SELF_HOSTED, width)];
	if (!best) {
		const why = triggers[0]
			? `no session grew past ${formatTokens(triggers[0].trigger)}`
			: "its window leaves no choice";
		return ["", ...title, ...wrapped(`No trigger would have mattered: ${why}.`, width)];
	}
	const command = wrapped(`/${COMMAND} save ${saveArguments(bills, best)}`, width).map((line) => paint("mdCode", line));
	return ["", ...title, ...tableOf(bills, best, width, paint), ...wrapped(verdictOn(bills, best), width), ...command];
}

export function advicePage({ sessions, skipped, models, minorModels }: Advice, isAll: boolean): Page {
	const counts = Object.entries(skipped).flatMap(([why, count]) => (count > 0 ? `${count} ${why}` : []));
	const scope = `${plural(sessions, "session")} of ${isAll ? "all projects" : "this project"} from the last ${RECENT_DAYS} days`;
	const opening = `Read ${scope}.${counts.length > 0 ? ` Files skipped: ${counts.join(", ")}.` : ""}`;
	const wider = isAll ? "" : ` /${COMMAND} advise all reads every project's.`;
	const minor = minorModels > 0 ? ` Left out, as little used: ${plural(minorModels, "model")}.` : "";
	const closing =
		models.length > 0
			? `These are estimates at today's prices.${minor}`
			: `That is too little history: advice needs ${MIN_REPLIES} replies from one model that Pi knows.${wider}`;
	return (width, paint) => [
		...wrapped(`${opening} ${closing}`, width),
		...models.flatMap((bills) => sectionOn(bills, width, paint)),
	];
}
