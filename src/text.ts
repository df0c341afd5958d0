// Handling of text that comes from users, tools or models.
import { stripVTControlCharacters } from "node:util";

/** Control characters other than tab and newline, and the marks that reverse the direction of what follows. */
const CONTROLS = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/** The text without anything that a terminal would act on. */
export function printable(text: string): string {
	return stripVTControlCharacters(text).replace(CONTROLS, "");
}

export function oneLine(text: string, maxChars: number): string {
	const line = printable(text).replace(/\s+/g, " ").trim();
	return line.length > maxChars ? `${slice(line, 0, maxChars - 1)}…` : line;
}

/** `oneLine` for text that goes to a model. */
export function quotedLine(text: string, maxChars: number): string {
	const line = oneLine(text, Infinity);
	return line.length > maxChars ? `${endsOf(line, maxChars - 1, 0)[0]}…` : line;
}

/** `text.slice`, with both ends moved back where they would split a surrogate pair. */
export function slice(text: string, start: number, end: number = text.length): string {
	const whole = (at: number): number => ((text.codePointAt(at - 1) ?? 0) > 0xffff ? at - 1 : at);
	return text.slice(whole(start), whole(end));
}

/** A key is no longer than the first of these, and a block such as a PEM key no longer than the second. */
const MAX_WORD_CHARS = 400;
const MAX_ARMOUR_CHARS = 20_000;

/** The word or armoured block that `at` lies within. A redactor's pattern would not match a part of either. */
export function unbreakableAround(text: string, at: number): { start: number; end: number } {
	const offset = Math.max(0, at - MAX_ARMOUR_CHARS);
	const armours = text
		.slice(offset, at + MAX_ARMOUR_CHARS)
		.matchAll(/-----BEGIN (?:(?!-----BEGIN ).)*?-----END [^\n]{0,60}?-----/gs);
	for (const { index, 0: armour } of armours) {
		const [start, end] = [offset + index, offset + index + armour.length];
		if (start < at && at < end) return { start, end };
	}
	const before =
		/^[!-~]*/.exec([...text.slice(Math.max(0, at - MAX_WORD_CHARS), at)].reverse().join(""))?.[0].length ?? 0;
	const after = /^[!-~]*/.exec(text.slice(at, at + MAX_WORD_CHARS))?.[0].length ?? 0;
	const isInWord = before > 0 && after > 0 && before + after < MAX_WORD_CHARS;
	return isInWord ? { start: at - before, end: at + after } : { start: at, end: at };
}

/** At most this much of each end of the text, with nothing unbreakable broken. */
export function endsOf(text: string, headChars: number, tailChars: number): [head: string, tail: string] {
	const tailStart = unbreakableAround(text, text.length - tailChars).end;
	return [slice(text, 0, unbreakableAround(text, headChars).start), slice(text, tailStart)];
}

/** The text as a regular expression that matches just that. */
export function literalPattern(text: string): string {
	return text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
}

export function errorText(error: unknown): string {
	return oneLine(error instanceof Error ? error.message : String(error), 300);
}

export function formatTokens(tokens: number): string {
	if (tokens < 1000) return String(Math.round(tokens));
	if (tokens < 9950) return `${Number((tokens / 1000).toFixed(1))}k`;
	return tokens < 999_500 ? `${Math.round(tokens / 1000)}k` : `${Number((tokens / 1e6).toFixed(1))}M`;
}

export function formatPercent(fraction: number): string {
	return fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(fraction * 100)}%`;
}

export function formatDollars(dollars: number): string {
	return `$${dollars.toFixed(dollars > 0 && dollars < 0.1 ? 3 : 2)}`;
}

export function plural(count: number, noun: string): string {
	return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}
