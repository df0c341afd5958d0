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

/** `text.slice`, with both ends moved back where they would split a surrogate pair. */
export function slice(text: string, start: number, end: number = text.length): string {
	const whole = (at: number): number => ((text.codePointAt(at - 1) ?? 0) > 0xffff ? at - 1 : at);
	return text.slice(whole(start), whole(end));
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
