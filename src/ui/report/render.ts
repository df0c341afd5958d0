// Lays the status report out for a given width. No line is ever wider.
import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { ContextSize } from "../../size/meter.ts";
import { formatDollars, formatPercent, formatTokens, oneLine, plural } from "../../text.ts";
import { sum } from "../../values.ts";
import { formatSize, type Paint } from "../bar.ts";
import type { Bills } from "./bills.ts";
import type { ContextContents, Part, PartKind } from "./contents.ts";
import type { Remark } from "./remarks.ts";
import type { Attempt, Timeline } from "./timeline.ts";

export interface Report extends ContextContents, Timeline {
	model: string;
	size: ContextSize;
	/** What the context grows to: the trigger, or the window where compaction is off. */
	room: { upTo: number; label: string };
	triggerSetBy: string;
	remarks: Remark[];
	bills?: Bills;
}

const MAX_COLUMNS = 120;
const SIDE_BY_SIDE_MIN_COLUMNS = 72;
const LEGEND_WIDTH = 34;
const LABEL_WIDTH = 8;
const MAX_COMPACTIONS_LISTED = 3;
const ORIGINS: Record<string, string> = {
	edited: "edit",
	undone: "undo",
	digest: "log only",
	pi: "by Pi",
	extension: "by extension",
};
const SPARKS = "▁▂▃▄▅▆▇█";
/** Neighbours differ in texture as well as colour, for plain text and for the colour-blind. */
const TEXTURES = "█▓▒░";
const FREE_CELL = "·";
const COLORS: Record<PartKind, ThemeColor> = {
	prompt: "muted",
	tools: "dim",
	summary: "customMessageLabel",
	user: "success",
	replies: "mdLink",
	thinking: "thinkingText",
	result: "warning",
	other: "error",
};

function fitted(text: string, width: number): string {
	// Pi's truncation adds colour resets, which plain text must not have.
	return visibleWidth(text) <= width ? text : truncateToWidth(text, width, "…").replaceAll("\x1b[0m", "");
}

function padded(text: string, width: number): string {
	return text + " ".repeat(Math.max(0, width - visibleWidth(text)));
}

function swatch(part: Part, at: number, cells: number, paint: Paint): string {
	return cells > 0 ? paint(COLORS[part.kind], TEXTURES.charAt(at % TEXTURES.length).repeat(cells)) : "";
}

function stackedBar({ parts, size, room }: Report, width: number, paint: Paint): string {
	const cellsUpTo = (end: number): number =>
		Math.round((sum(parts.slice(0, end), (part) => part.tokens) / Math.max(size.tokens, room.upTo)) * width);
	const filled = parts.map((part, at) => swatch(part, at, cellsUpTo(at + 1) - cellsUpTo(at), paint)).join("");
	const free = FREE_CELL.repeat(Math.max(0, width - cellsUpTo(parts.length)));
	return filled + (free && paint("dim", free));
}

function legend({ parts, size, room }: Report, paint: Paint): string[] {
	const left = room.upTo - size.tokens;
	const free =
		left > 0 ? [`${paint("dim", FREE_CELL)} ${padded(room.label, 19)}${formatTokens(left).padStart(5)}`] : [];
	const rows = parts.map((part, at) => {
		const label = padded(fitted(part.label, 19), 19);
		const percent = paint("dim", formatPercent(part.tokens / size.tokens).padStart(5));
		return `${swatch(part, at, 1, paint)} ${label}${formatTokens(part.tokens).padStart(5)}${percent}`;
	});
	return [...rows, ...free];
}

function largestItems({ largest }: Report, width: number, paint: Paint): string[] {
	const rows = largest.map(({ tokens, label }) => `${formatTokens(tokens).padStart(4)} ${fitted(label, width - 5)}`);
	return rows.length > 0 ? [paint("accent", "Largest"), ...rows] : [];
}

function contents(report: Report, width: number, paint: Paint): string[] {
	const left = legend(report, paint);
	if (width < SIDE_BY_SIDE_MIN_COLUMNS) return [...left, ...largestItems(report, width, paint)];
	const right = largestItems(report, width - LEGEND_WIDTH, paint);
	const rows = Math.max(left.length, right.length);
	return Array.from({ length: rows }, (_, at) => (padded(left[at] ?? "", LEGEND_WIDTH) + (right[at] ?? "")).trimEnd());
}

function labelled(label: string, lines: readonly string[], paint: Paint): string[] {
	return lines.map((line, at) => padded(at === 0 ? paint("accent", label) : "", LABEL_WIDTH) + line);
}

function isCompaction({ tokensBefore }: Attempt): boolean {
	return tokensBefore !== undefined;
}

/** One cell holds the peak of its turns; the row below marks the cells in which a compaction fell. */
function sparkline({ sizes, attempts, size: now }: Report, width: number, paint: Paint): string[] {
	const peak = sizes.reduce((most, size) => Math.max(most, size), Math.max(1, now.tokens));
	const caption = ` ${formatTokens(peak)} peak, ${plural(sizes.length, "turn")}`;
	const hasCaption = width >= caption.length * 2;
	const cells = Math.min(sizes.length, hasCaption ? width - caption.length : width);
	const cellOf = (turn: number): number => Math.min(cells - 1, Math.floor((turn * cells) / sizes.length));
	const heights = new Array<number>(cells).fill(0);
	for (const [turn, size] of sizes.entries()) heights[cellOf(turn)] = Math.max(heights[cellOf(turn)] ?? 0, size);
	const sparks = heights.map((size) => SPARKS.charAt(Math.round((size / peak) * (SPARKS.length - 1)))).join("");
	const marked = new Set(attempts.filter(isCompaction).map(({ turn }) => cellOf(turn)));
	const marks = heights
		.map((_, cell) => (marked.has(cell) ? "^" : " "))
		.join("")
		.trimEnd();
	const legend = hasCaption ? paint("dim", `${" ".repeat(cells - marks.length)} (compactions)`) : "";
	return [sparks + (hasCaption ? paint("dim", caption) : ""), ...(marks ? [paint("warning", marks) + legend] : [])];
}

function pastCompaction(attempt: Attempt, isNarrow: boolean): string {
	const { tokensBefore = 0, tokensAfter = 0, outcome, route = "", waitedMs, dollars: cost } = attempt;
	const origin = ORIGINS[outcome] ?? ORIGINS[route];
	const sizes = [formatTokens(tokensBefore), formatTokens(tokensAfter)].join(isNarrow ? "→" : " → ");
	const seconds = waitedMs === undefined ? undefined : `${Number((waitedMs / 1000).toFixed(waitedMs < 9950 ? 1 : 0))}s`;
	const waited = seconds && (isNarrow ? seconds : `waited ${seconds}`);
	const fields = [sizes, origin, waited, cost === undefined ? undefined : formatDollars(cost)];
	return fields.filter(Boolean).join(isNarrow ? " " : "  ");
}

function secondsWaitedFor(attempts: readonly Attempt[]): number {
	return Math.round(sum(attempts, ({ waitedMs = 0 }) => waitedMs) / 1000);
}

function pastCompactions({ attempts }: Report, width: number, paint: Paint): string[] {
	const compactions = attempts.filter(isCompaction);
	const rows = compactions.slice(-MAX_COMPACTIONS_LISTED).map((each) => pastCompaction(each, width < 48));
	if (compactions.length === rows.length) return rows;
	const cost = formatDollars(sum(compactions, (each) => each.dollars ?? 0));
	const totals = `In all, the agent waited ${secondsWaitedFor(attempts)}s, and these summaries cost ${cost}.`;
	return [...rows, ...wrapTextWithAnsi(totals, width).map((line) => paint("dim", line))];
}

/** The newest attempts that compacted nothing. Those with the same cause share a line. */
function unusedAttempts({ attempts }: Report, width: number): string[] {
	const unused = attempts.filter((attempt) => !isCompaction(attempt));
	const groups = [...Map.groupBy(unused, ({ outcome, failure, cause }) => `${outcome} ${failure ?? cause}`).values()];
	return groups
		.flatMap((same) => same.slice(-1).map((last) => ({ ...last, times: same.length, waited: secondsWaitedFor(same) })))
		.sort((a, b) => a.turn - b.turn)
		.slice(-MAX_COMPACTIONS_LISTED)
		.flatMap(({ outcome, cause, turn, times, waited }) => {
			const when = `${times > 1 ? `${times} times, last ` : ""}at turn ${turn}${waited > 0 ? ` (waited ${waited}s)` : ""}`;
			return wrapTextWithAnsi(oneLine(`${outcome} ${when}${outcome === "cancelled" ? "" : `: ${cause}`}`, 240), width);
		});
}

function billLines({ bills }: Report, width: number, paint: Paint): string[] {
	if (!bills?.rows.some(({ dollars }) => dollars > 0)) return [];
	const rows = bills.rows.map((row) => ({
		name: row.name,
		amount: (row.isEstimate ? "~" : "") + formatDollars(row.dollars),
		compactions: plural(row.compactions, "compaction"),
	}));
	const [names, amounts] = (["name", "amount"] as const).map((key) => Math.max(...rows.map((row) => row[key].length)));
	const lines = rows.map(({ name, amount, compactions }) => {
		const start = `${name.padEnd(names ?? 0)} ${amount.padStart(amounts ?? 0)}  `;
		const count = start.length + "100 compactions".length > width ? compactions.replace(/ .*/, "×") : compactions;
		return start + paint("dim", count);
	});
	return [...lines, ...wrapTextWithAnsi(bills.verdict, width)];
}

export function renderReport(report: Report, columns: number, paint: Paint): string[] {
	const width = Math.min(columns, MAX_COLUMNS);
	const inner = Math.max(1, width - LABEL_WIDTH);
	const { size } = report;
	const share = size.window > 0 ? ` (${formatPercent(size.tokens / size.window)})` : "";
	const lines = [
		...labelled("Context", [`${formatSize(size)}${share} ${paint("dim", oneLine(report.model, 80))}`], paint),
		stackedBar(report, width, paint),
		...contents(report, width, paint),
		...report.remarks.flatMap(({ label, text }) => labelled(label, wrapTextWithAnsi(oneLine(text, 600), inner), paint)),
		...labelled("Session", report.sizes.length > 1 ? sparkline(report, inner, paint) : [], paint),
		...labelled("Past", pastCompactions(report, inner, paint), paint),
		...labelled("Tried", unusedAttempts(report, inner), paint),
		...labelled("Bill", billLines(report, inner, paint), paint),
	];
	return lines.map((line) => (visibleWidth(line) > width ? closed(fitted(line, width)) : line));
}

/** A line cut in the middle of a colour would tint what follows. */
function closed(line: string): string {
	return line.includes("\x1b") ? `${line}\x1b[0m` : line;
}
