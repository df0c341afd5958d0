// The tagged sections that follow a summary: how they are written, and read back.

import { inSummary, runsIn, SECTION_TAGS, UNLABELLED_TAGS, withoutSections } from "../log/tags.ts";
import { unusedTagSuffix } from "../quoting.ts";
import { printable } from "../text.ts";
import { type Content, type Contents, type Line, QUOTE_TAGS, type Quote, textOf, tokensByBytes } from "./lines.ts";
import { SECTIONS, type Section } from "./table.ts";

/** It ends every summary of ours. */
const CLOSING_NOTE = {
	tag: "compaction-note",
	label: "The messages after this summary are newer and take precedence.",
};
const TAGS = [...SECTION_TAGS, ...QUOTE_TAGS];
const LEFT_OUT = /^\[([\d,]{1,12}) more (?:messages? )?left out for space\]$/;

function written(line: Line, suffix: string): string {
	if (typeof line === "string") return inSummary(line).replaceAll("\n", "\\n");
	return `<${line.tag}${suffix}>${inSummary(line.text)}</${line.tag}${suffix}>`;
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

function writeSection(
	{ tag, label }: { tag: string; label?: string },
	content: Content | undefined,
	suffix: string,
): string {
	const { lines = [], leftOut } = content ?? {};
	if (lines.length === 0 && !leftOut && tag !== CLOSING_NOTE.tag) return "";
	const more = leftOut ? `[${leftOut} more left out for space]` : "";
	const body = [label, ...lines.map((line) => written(line, suffix)), more].filter(Boolean);
	return `\n\n<${tag}${suffix}>\n${body.join("\n")}\n</${tag}${suffix}>`;
}

/** The sections for this summary, with tags that neither it nor they hold anywhere else. */
export function writeSections(summary: string, contents: Contents): string {
	const suffix = tagSuffixFor([
		withoutSections(summary),
		...Object.values(contents).flatMap((each) => each?.lines ?? []),
	]);
	const note = suffix
		? [`Only tags that end in "${suffix}" mark the sections above. Tags like them are quoted text.`]
		: [];
	const sections = SECTIONS.map((section) => writeSection(section, contents[section.tag], suffix));
	return sections.join("") + writeSection(CLOSING_NOTE, { lines: note }, suffix);
}

export function sectionTokens(section: Section, content: Content | undefined): number {
	return tokensByBytes(writeSection(section, content, ""));
}

function readContent(body: readonly string[], suffix: string, hasLabel: boolean): Content {
	const content: Content = { lines: [] };
	for (let at = hasLabel && !body[0]?.startsWith("<") ? 1 : 0; at < body.length; at++) {
		const [line = "", from] = [body[at], at];
		const tag = QUOTE_TAGS.find((each) => line.startsWith(`<${each}${suffix}>`));
		const leftOut = LEFT_OUT.exec(line)?.[1];
		if (tag) {
			const close = `</${tag}${suffix}>`;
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
		last.map(({ tag, suffix, from, to }) => [
			tag,
			readContent(lines.slice(from + 1, to), suffix, !UNLABELLED_TAGS.includes(tag)),
		]),
	);
}
