// Lays the advice out for a given width.
import { type Advice, MIN_REPLIES, type Verdict } from "../advice/advice.ts";
import { DEFAULT_NAME, distinct, type Row, rowOf, TOLERANCE_SHARE } from "../advice/comparison.ts";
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
	foreign: "foreign",
	empty: "empty",
	oversized: `with a line over ${MAX_LINE_BYTES / 1e6} MB`,
};
const AUTO_HINT = `/${COMMAND} save auto picks a trigger from each model's prices.`;
const UNUSED_SUMMARY =
	"* Dearer than plain Pi without compacting: a summary was written ahead of the trigger, and the session ended before it was needed.";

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
		row.name + (row === current ? " (now)" : "") + (hasUnusedSummary(row) ? "*" : "");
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
	const footnote = shown.some(hasUnusedSummary) ? wrapped(UNUSED_SUMMARY, width) : [];
	return [paint("dim", header.trimEnd()), ...body, ...footnote.map((row) => paint("dim", row))];
}

function inWords({ rows, best, exceptions }: Verdict): string {
	const near = `within ${formatPercent(TOLERANCE_SHARE)} of the lowest bill`;
	if (best.kind === "current")
		return `Keep what you have: it is ${near}.${best.name === DEFAULT_NAME ? ` For longer sessions than these, ${AUTO_HINT}` : ""}`;
	const [current, { maxTokens }] = [rowOf(rows, "current"), best.values];
	const what = maxTokens
		? `a cap of ${formatTokens(maxTokens)} (every model then compacts there, or at ${formatPercent(DEFAULT_THRESHOLD)} of its window if that is less)`
		: "auto (every model then gets a trigger from its prices, and a summary before a break)";
	const saving = 1 - best.bill.dollars / current.bill.dollars;
	const why =
		saving > 0
			? `of the settings ${near}, it compacts least. It costs ${formatPercent(saving)} less than now`
			: `that is what you have now, ${near}, and it also holds on a larger window`;
	const memory =
		best.bill.compactions > current.bill.compactions ? " The agent relies more on its notes and on recall." : "";
	const byModel = exceptions.map(
		({ model, row, dollarsSaved }) =>
			` ${oneLine(model, 80)} saves ${formatDollars(dollarsSaved)} more with ${row.name}.`,
	);
	return `Use ${what}: ${why}.${memory}${byModel.join("")} To set and save it:`;
}

function opening({ sessions, skipped, models, unpriced, verdict }: Advice, isAll: boolean): string {
	const counts = Object.entries(skipped).flatMap(([why, count]) =>
		count > 0 ? `${count} ${SKIPPED[why as SkipReason]}` : [],
	);
	const replies = sum(models, (bills) => bills.replies).toLocaleString("en-US");
	const sentences = [
		`Read ${plural(sessions, "session")} of ${isAll ? "all projects" : "this project"} from the last ${RECENT_DAYS} days.`,
		counts.length > 0 && `Files skipped: ${counts.join(", ")}.`,
		verdict &&
			`These are estimates at list prices, for ${replies} replies by ${listed(models.map(({ model }) => nameOf(model)))}.`,
		unpriced.length > 0 &&
			`There are no prices for ${listed(unpriced)}, and so no bill to lower: use the highest trigger at which it works well.`,
		!verdict && `That is too little history: advice needs ${MIN_REPLIES} replies from models with prices.`,
		!verdict && !isAll && `/${COMMAND} advise all reads every project's.`,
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
			...wrapped(inWords(verdict), width),
			...commands.map((line) => paint("mdCode", line)),
		];
	};
}
