// What a section is made of, and fitting that into a number of tokens.
import { CHARS_PER_TOKEN } from "../messages.ts";
import { endsOf, plural } from "../text.ts";

/** The last two occur only in summaries of earlier releases. */
export const QUOTE_TAGS = [
	"said",
	"said-in-dialog",
	"extension-said",
	"assistant-said",
	"assistant-answered",
	"attached-file",
	"pin",
	"skill-text",
	"old-sections",
	"failed-command",
	"its-output",
] as const;

export interface Quote {
	tag: (typeof QUOTE_TAGS)[number];
	text: string;
}

/** A string stands bare, on one line. */
export type Line = string | Quote;

export interface Content {
	lines: Line[];
	/** How many more there would be with room for them. */
	leftOut?: number;
}

/** By the tag of the section. */
export type Contents = Partial<Record<string, Content>>;

export const MARKER_TOKENS = 20;

export function textOf(line: Line): string {
	return typeof line === "string" ? line : line.text;
}

/** A size that is fair to every script and, unlike the learned rate, the same every time. */
export function tokensByBytes(text: string): number {
	return Math.ceil(Buffer.byteLength(text) / CHARS_PER_TOKEN);
}

/** With its tags or its line break. */
export function lineTokens(line: Line): number {
	return (
		tokensByBytes(textOf(line)) +
		(typeof line === "string" ? 1 : Math.ceil((2 * line.tag.length + 6) / CHARS_PER_TOKEN))
	);
}

/** Keeps both ends, and says where the rest is. Bytes are the measure, so a paste that changes script halfway fits too. */
export function shortened(text: string, tokens: number, id: string, headShare = 0.5): string {
	if (tokensByBytes(text) <= tokens) return text;
	const bytes = Buffer.from(text);
	const room = Math.max(0, tokens - MARKER_TOKENS) * CHARS_PER_TOKEN;
	const headBytes = Math.floor(room * headShare);
	// A character that was cut in two decodes as up to three of these.
	const charsIn = (part: Buffer): number => part.toString().replace(/^\uFFFD{1,3}|\uFFFD$/g, "").length;
	const tailBytes = bytes.subarray(bytes.length - Math.floor(room - headBytes));
	const [head, tail] = endsOf(text, charsIn(bytes.subarray(0, headBytes)), charsIn(tailBytes));
	const gap = plural(text.length - head.length - tail.length, "character");
	return `${head}\n[… ${gap} left out${id && ` of entry ${id}`} …]\n${tail}`;
}

/** The lines that fit, taken in the order given. */
export function firstThatFit(lines: readonly Line[], tokens: number): Required<Content> {
	let room = tokens;
	const fitting = lines.filter((line) => {
		const fits = lineTokens(line) <= room;
		if (fits) room -= lineTokens(line);
		return fits;
	});
	return { lines: fitting, leftOut: lines.length - fitting.length };
}

/** Without repeats, the last mentioned first. */
export function newestFirst<T>(items: readonly T[]): T[] {
	return [...new Set(items.toReversed())];
}
