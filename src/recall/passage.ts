// How much to show around a match: all of a short entry, and of a long one the whole paragraph, list or block.
import { slice, unbreakableAround } from "../text.ts";

export interface Passage {
	offset: number;
	text: string;
}

const SHORT_ENTRY_CHARS = 1200;
/** How far a border is looked for. A fact tends to follow the words that name it. */
const REACH = { before: 600, after: 2500 };
/** What is shown where there is no border within reach, as in a log. */
const WITHOUT_BORDER = { before: 100, after: 300 };
const FENCE = /^\s{0,8}(?:```|~~~)/;
/** An item of a list, a row of a table, or the end of a block of code. */
const CONTINUES = /^\s*(?:[-*+•]\s|\d{1,4}[.)]\s|[|})\]])/;
/** What follows a heading or a colon belongs to it. */
const INTRODUCES = /^#{1,6}\s|[:：]$/;

function indentOf(line: string): number {
	return line.length - line.trimStart().length;
}

/** The starts of the lines in this range before which nothing is left open that began at `indent` or deeper. */
function bordersIn(text: string, from: number, to: number, indent: number): number[] {
	const borders: number[] = [];
	let [at, isFenced, isAfterGap, previous] = [0, false, true, ""];
	for (const line of text.slice(0, text.indexOf("\n", to) + 1 || undefined).split("\n")) {
		if (line.trim()) {
			const isApart = indentOf(line) < indent || (isAfterGap && indentOf(line) === indent);
			const isInRange = at >= from && at <= to;
			if (isInRange && isApart && !isFenced && !CONTINUES.test(line) && !INTRODUCES.test(previous)) borders.push(at);
			if (FENCE.test(line)) isFenced = !isFenced;
			previous = line.trimEnd();
		}
		isAfterGap = !line.trim();
		at += line.length + 1;
	}
	return to >= text.length ? [...borders, text.length] : borders;
}

/** This range, widened to whole lines where those are not too long. */
export function linesAround(text: string, from: number, to: number): Passage {
	const lineStart = from > 0 ? text.lastIndexOf("\n", from - 1) + 1 : 0;
	const lineEnd = to + `${text.slice(to, to + WITHOUT_BORDER.after)}\n`.indexOf("\n");
	return between(text, Math.max(lineStart, from - WITHOUT_BORDER.after), lineEnd);
}

function between(text: string, start: number, end: number): Passage {
	const offset = unbreakableAround(text, start).start;
	return { offset, text: slice(text, offset, unbreakableAround(text, end).end).trimEnd() };
}

export function passageAround(text: string, from: number, to: number): Passage {
	if (text.length <= SHORT_ENTRY_CHARS) return { offset: 0, text };
	const indent = indentOf(linesAround(text, from, from).text);
	const borders = bordersIn(text, from - REACH.before, to + REACH.after, indent);
	const rough = linesAround(
		text,
		Math.max(0, from - WITHOUT_BORDER.before),
		Math.min(text.length, to + WITHOUT_BORDER.after),
	);
	const start = borders.findLast((at) => at <= from) ?? rough.offset;
	return between(text, start, borders.find((at) => at >= to && at > from) ?? rough.offset + rough.text.length);
}
