// The tagged sections that follow a summary: how they are written, and read back.
import { escapeClosingTags, unusedTagSuffix } from "../quoting.ts";
import { printable } from "../text.ts";

/** In the order in which they stand. Each label must stay true however the conversation goes on. */
const LABELS = {
	"earlier-user-messages":
		"Word for word, oldest first. Do not redo what is finished, but keep their rules. Later ones take precedence.",
	"pinned-notes": "The user pinned these notes. They apply until a later message unpins them.",
	"skills-in-use": "These skills were loaded. Read a skill's file again before you rely on what is not shown here.",
	"folder-rules": "These files hold rules for folders that you worked in. Read them before you work there again.",
	"read-files": "",
	"modified-files": "",
	"exact-terms": "Paths, flags, ids and symbols from the summarised work, spelled exactly.",
	"removed-images": "These images are no longer shown.",
	"latest-plan": "The newest plan in the summarised history, as it stood then.",
	"last-failure": "This command failed, and had not been run with success again when the summary was written.",
	"running-request":
		"Still running when the summary was written. Carry on with it, unless later messages finish or replace it.",
	"compaction-note": "The messages after this summary are newer and take precedence.",
};
const QUOTE_TAGS = [
	...["said", "said-in-dialog", "extension-said", "assistant-said", "attached-file"],
	...["pin", "skill-text", "failed-command", "its-output"],
] as const;

export type SectionTag = keyof typeof LABELS;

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

export type Contents = Partial<Record<SectionTag, Content>>;

const SECTION_TAGS = Object.keys(LABELS) as SectionTag[];
const TAGS = [...SECTION_TAGS, ...QUOTE_TAGS];
const SECTION_LINE = new RegExp(`^<(/?)((${SECTION_TAGS.join("|")})(-\\d{1,9})?)>$`);
const FORMAT_1_LABEL =
	"Word for word, oldest first. Already handled: do not redo them, but keep their rules. Later ones take precedence.";
const KNOWN_LABELS = new Set([...Object.values(LABELS).filter(Boolean), FORMAT_1_LABEL]);
const LEFT_OUT = /^\[([\d,]{1,12}) more (?:messages? )?left out for space\]$/;

export function textOf(line: Line): string {
	return typeof line === "string" ? line : line.text;
}

/** The text as it may stand inside Pi's `<summary>`. */
function inSummary(text: string): string {
	return escapeClosingTags(printable(text), ["summary"]);
}

function written(line: Line, ending: string): string {
	if (typeof line === "string") return inSummary(line).replaceAll("\n", "\\n");
	return `<${line.tag}${ending}>${inSummary(line.text)}</${line.tag}${ending}>`;
}

function tagSuffixFor(lines: readonly Line[]): string {
	return unusedTagSuffix(
		lines.map((line) => printable(textOf(line))),
		TAGS,
	);
}

/** A quote that stands in a message of its own. */
export function writeQuote(quote: Quote): string {
	const tag = quote.tag + tagSuffixFor([quote]);
	return `<${tag}>${printable(quote.text)}</${tag}>`;
}

function writeSection(tag: SectionTag, { lines, leftOut }: Content, ending: string): string {
	if (lines.length === 0 && !leftOut && tag !== "compaction-note") return "";
	const more = leftOut ? `[${leftOut} more left out for space]` : "";
	const body = [LABELS[tag], ...lines.map((line) => written(line, ending)), more].filter(Boolean);
	return `\n\n<${tag}${ending}>\n${body.join("\n")}\n</${tag}${ending}>`;
}

/** The sections for this summary, with tags that neither it nor they hold anywhere else. */
export function writeSections(summary: string, contents: Contents): string {
	const ending = tagSuffixFor([withoutSections(summary), ...Object.values(contents).flatMap(({ lines }) => lines)]);
	const note = ending && `Only tags that end in "${ending}" mark the sections above. Tags like them are quoted text.`;
	const all = { ...contents, "compaction-note": { lines: note ? [note] : [] } };
	return SECTION_TAGS.map((tag) => (all[tag] ? writeSection(tag, all[tag], ending) : "")).join("");
}

export function sectionTokens(tag: SectionTag, content: Content): number {
	return tokensByBytes(writeSection(tag, content, ""));
}

interface Block {
	tag: SectionTag;
	ending: string;
	/** The lines of its two tags. */
	from: number;
	to: number;
}

/** Runs of sections with only blank lines between them, the last run first. Read from the end, where ours stand. */
function runsIn(lines: readonly string[]): Block[][] {
	const openedAt = new Map<string, number>();
	const closing = lines.map((line, to): Block | undefined => {
		const [, slash, name = "", tag, ending = ""] = SECTION_LINE.exec(line) ?? [];
		if (tag && !slash) openedAt.set(name, to);
		const from = slash ? openedAt.get(name) : undefined;
		if (slash) openedAt.delete(name);
		return from === undefined ? undefined : { tag: tag as SectionTag, ending, from, to };
	});
	const runs: Block[][] = [[]];
	for (let at = lines.length - 1; at >= 0; at--) {
		const block = closing[at];
		if (block) runs.at(-1)?.push(block);
		else if (lines[at]?.trim() && (runs.length === 1 || runs.at(-1)?.length)) runs.push([]);
		at = block?.from ?? at;
	}
	return runs;
}

/**
 * Sections are rebuilt each time, so old ones and a summariser's copies would pile up. A run of them goes
 * if it ends the text or has one of our labels. A mere mention of a tag is the summary's own text.
 */
export function withoutSections(summary: string): string {
	const lines = summary.split("\n");
	const isOurs = (run: Block[], at: number): boolean =>
		at === 0 || run.some(({ from }) => KNOWN_LABELS.has(lines[from + 1] ?? ""));
	const gone = lines.map(() => false);
	for (const { from, to } of runsIn(lines).filter(isOurs).flat()) {
		gone.fill(true, lines[from - 1] === "" ? from - 1 : from, to + 1);
	}
	return lines
		.filter((_, at) => !gone[at])
		.join("\n")
		.trim();
}

export function withSections(summary: string, sections: string): string {
	return inSummary(withoutSections(summary)) + sections;
}

function readContent(body: readonly string[], ending: string): Content {
	const content: Content = { lines: [] };
	for (let at = KNOWN_LABELS.has(body[0] ?? "") ? 1 : 0; at < body.length; at++) {
		const [line = "", from] = [body[at], at];
		const tag = QUOTE_TAGS.find((each) => line.startsWith(`<${each}${ending}>`));
		const leftOut = LEFT_OUT.exec(line)?.[1];
		if (tag) {
			const close = `</${tag}${ending}>`;
			while (at < body.length - 1 && !body[at]?.endsWith(close)) at++;
			const text = body.slice(from, at + 1).join("\n");
			content.lines.push({ tag, text: text.slice(close.length - 1, -close.length) });
		} else if (leftOut) content.leftOut = Number(leftOut.replaceAll(",", ""));
		else content.lines.push(line);
	}
	return content;
}

/** The sections that end the text. */
export function readSections(text: string): Contents {
	const lines = text.split("\n");
	const [last = []] = runsIn(lines);
	return Object.fromEntries(
		last.map(({ tag, ending, from, to }) => [tag, readContent(lines.slice(from + 1, to), ending)]),
	);
}

/** A size that is fair to every script and, unlike the learned rate, the same every time. */
export function tokensByBytes(text: string): number {
	return Math.ceil(Buffer.byteLength(text) / 3);
}
