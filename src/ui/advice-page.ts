// Lays the advice out for a given width.
import { type Advice, MIN_REPLIES, type Verdict } from "../advice/advice.ts";
import { DEFAULT_NAME, distinct, NOTABLE_SHARE, type Row, rowOf, TOLERANCE_SHARE } from "../advice/comparison.ts";
import { MAX_LINE_BYTES, RECENT_DAYS, type SkipReason } from "../advice/session-files.ts";
import { nameOf } from "../messages.ts";
import { DEFAULT_THRESHOLD } from "../settings/schema.ts";
import { COMMAND } from "../settings/source.ts";
import { formatDollars, formatPercent, formatTokens, oneLine, plural } from "../text.ts";
import { sum } from "../values.ts";
import type { Paint } from "./bar.ts";
import { type Page, wrapped } from "./panel.ts";

const MAX_CHART_CELLS = 30;
const MIN_CHART_CELLS = 5;
const MAX_MODELS_NAMED = 3;
const MARK = " ◀ best";
const SKIPPED: Record<SkipReason, string> = {
	damaged: "damaged",
	foreign: "not from Pi",
	empty: "empty",
	oversized: `with a line over ${MAX_LINE_BYTES / 1e6} MB`,
};
const AUTO_HINT = `you can type /${COMMAND} save auto, which picks a trigger from each model's prices.`;
const CAP_LEGEND = `With a cap, every model compacts at that size, or at ${formatPercent(DEFAULT_THRESHOLD)} of its window if that comes first.`;
const UNUSED_SUMMARY =
	"* This never compacts, but costs a little more than plain Pi. A summary was written ahead of time, and the session ended before it was needed.";

function listed(names: readonly string[]): string {
	const more = names.length - MAX_MODELS_NAMED;
	return oneLine(names.slice(0, MAX_MODELS_NAMED).join(", "), 200) + (more > 0 ? ` and ${more} more` : "");
}

function tableOf({ rows, best }: Verdict, width: number, paint: Paint): string[] {
	const [current, plain] = [rowOf(rows, "current"), rowOf(rows, "plain")];
	// The current setting stands in the place of the option that it is.
	const shown = [...new Set(distinct(rows).map((row) => (row.name === current.name ? current : row)))];
	const hasUnusedSummary = ({ bill }: Row): boolean =>
		bill.compactions === 0 &&
		formatDollars(bill.dollars) !== formatDollars(plain.bill.dollars) &&
		bill.dollars > plain.bill.dollars;
	const labelOf = (row: Row): string =>
		row.name + (row === current ? " (yours)" : "") + (hasUnusedSummary(row) ? "*" : "");
	const labelWidth = Math.max(...shown.map((row) => labelOf(row).length));
	const amountWidth = Math.max(...shown.map(({ bill }) => formatDollars(bill.dollars).length));
	const line = (label: string, amount: string, compactions: string): string =>
		`${label.padEnd(labelWidth)} ${amount.padStart(amountWidth)} ${compactions.padStart(width < 50 ? 5 : 11)}  `;
	const header = line("Trigger", "Bill", width < 50 ? "Times" : "Compactions");
	const cells = Math.min(MAX_CHART_CELLS, width - header.length - MARK.length);
	const most = Math.max(...shown.map(({ bill }) => bill.dollars));
	const body = shown.map((row) => {
		const { dollars, compactions } = row.bill;
		const chart = cells < MIN_CHART_CELLS ? "" : "█".repeat(Math.round((dollars / most) * cells));
		const text = line(labelOf(row), formatDollars(dollars), String(compactions));
		return row.name === best.name ? paint("success", text + chart + MARK) : text + paint("dim", chart);
	});
	const notes = [CAP_LEGEND, ...(shown.some(hasUnusedSummary) ? [UNUSED_SUMMARY] : [])];
	const footnote = notes.flatMap((note) => wrapped(note, width));
	return [paint("dim", header.trimEnd()), ...body, ...footnote.map((row) => paint("dim", row))];
}

/** Plain Pi is no trigger that could be saved, so it is never the advice. It may still have the lowest bill. */
function aboutPlainPi({ rows, best }: Verdict): string {
	const saving = 1 - rowOf(rows, "plain").bill.dollars / best.bill.dollars;
	return saving > NOTABLE_SHARE
		? `On these sessions, plain Pi would have cost ${formatPercent(saving)} less than the best trigger. To leave compaction to Pi, type /${COMMAND} save off. Otherwise, this is the advice. `
		: "";
}

function inWords({ rows, best, exceptions }: Verdict): string {
	const near = `within ${formatPercent(TOLERANCE_SHARE)} of the cheapest trigger`;
	if (best.kind === "current")
		return `Keep the trigger that you have. It is ${near}.${best.name === DEFAULT_NAME ? ` For longer sessions than these, ${AUTO_HINT}` : ""}`;
	const [current, { maxTokens }] = [rowOf(rows, "current"), best.values];
	const what = maxTokens
		? `Use a cap of ${formatTokens(maxTokens)}.`
		: "Use auto. It picks a trigger from each model's prices, and has a summary ready after a long pause.";
	const saving = 1 - best.bill.dollars / current.bill.dollars;
	const why =
		saving > 0
			? `It costs ${formatPercent(saving)} less than your setting. Nothing else ${near} compacts less often.`
			: "It costs the same as your setting here, and would also hold on a larger window.";
	const memory = best.bill.compactions > current.bill.compactions ? " The agent will rely more on its summaries." : "";
	const byModel = exceptions.map(
		({ model, row, dollarsSaved }) =>
			` ${oneLine(model, 80)} saves ${formatDollars(dollarsSaved)} more with ${row.name}.`,
	);
	return `${what} ${why}${memory}${byModel.join("")} To save it, type:`;
}

function opening({ sessions, skipped, models, unpriced, unlisted, verdict }: Advice, isAll: boolean): string {
	const counts = Object.entries(skipped).flatMap(([why, count]) =>
		count > 0 ? `${count} ${SKIPPED[why as SkipReason]}` : [],
	);
	const replies = sum(models, (bills) => bills.replies).toLocaleString("en-US");
	const sentences = [
		`Found ${plural(sessions, "session")} of ${isAll ? "all projects" : "this project"} from the last ${RECENT_DAYS} days.`,
		counts.length > 0 && `Files skipped: ${counts.join(", ")}.`,
		unlisted.length > 0 && `Replies by ${listed(unlisted)} are left out, because Pi no longer lists their prices.`,
		verdict &&
			`The table estimates what each trigger would have cost at list prices, for ${replies} replies by ${listed(models.map(({ model }) => nameOf(model)))}.`,
		unpriced.length > 0 &&
			`There are no prices for ${listed(unpriced)}, so there is no bill to lower. Use the highest trigger at which it works well.`,
		!verdict &&
			`That is too little history. Advice needs ${MIN_REPLIES} replies from models with prices, and it found ${replies}.`,
		!verdict && !isAll && `To read the sessions of every project, type /${COMMAND} advise all.`,
		!verdict && unpriced.length === 0 && `Until then, ${AUTO_HINT}`,
	];
	return sentences.filter(Boolean).join(" ");
}

export function advicePage(advice: Advice, isAll: boolean): Page {
	const { verdict } = advice;
	return (width, paint) => {
		const head = wrapped(opening(advice, isAll), width);
		if (!verdict) return head;
		const commands = verdict.saves.flatMap((args) => wrapped(`/${COMMAND} save ${args}`, width));
		return [
			...head,
			"",
			...tableOf(verdict, width, paint),
			"",
			...wrapped(aboutPlainPi(verdict) + inWords(verdict), width),
			...commands.map((line) => paint("mdCode", line)),
		];
	};
}
