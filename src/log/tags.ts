// The tagged sections that follow a summary, as they are stored: where they begin and end.
import { escapeClosingTags } from "../quoting.ts";
import { printable } from "../text.ts";

/** carry/table.ts has a row for each but the last, which closes them. */
export const SECTION_TAGS = [
	"sections-before-damage",
	"earlier-user-messages",
	"pinned-notes",
	"skills-in-use",
	"folder-rules",
	"read-files",
	"modified-files",
	"removed-images",
	"latest-plan",
	"stopped-request",
	"running-request",
	"exact-terms",
	"last-failure",
	"compaction-note",
] as const;

export type SectionTag = (typeof SECTION_TAGS)[number];

/** Pi writes these two as well. Every other section begins with a label, whose wording may change. */
export const UNLABELLED_TAGS: readonly string[] = ["read-files", "modified-files"];
const SECTION_LINE = new RegExp(`^<(/?)((${SECTION_TAGS.join("|")})(-\\d{1,9})?)>$`);

interface Block {
	tag: string;
	suffix: string;
	/** The lines of its two tags. */
	from: number;
	to: number;
}

/** Runs of sections with only blank lines between them, the last run first. Read from the end, where ours stand. */
export function runsIn(lines: readonly string[]): Block[][] {
	const openedAt = new Map<string, number>();
	const closing = lines.map((line, to): Block | undefined => {
		const [, slash, name = "", tag = "", suffix = ""] = SECTION_LINE.exec(line) ?? [];
		if (tag && !slash) openedAt.set(name, to);
		const from = slash ? openedAt.get(name) : undefined;
		if (slash) openedAt.delete(name);
		return from === undefined ? undefined : { tag, suffix, from, to };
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
 * if it ends the text or holds more than file lists. A mere mention of a tag is the summary's own text.
 */
export function withoutSections(summary: string): string {
	const lines = summary.split("\n");
	const isOurs = (run: Block[], at: number): boolean =>
		at === 0 || run.some(({ tag }) => !UNLABELLED_TAGS.includes(tag));
	const gone = lines.map(() => false);
	for (const { from, to } of runsIn(lines).filter(isOurs).flat()) {
		gone.fill(true, lines[from - 1] === "" ? from - 1 : from, to + 1);
	}
	return lines
		.filter((_, at) => !gone[at])
		.join("\n")
		.trim();
}

/** The sections that end the text, less the closing note. Empty if they are not ours. */
export function sectionsOf(summary: string): string {
	const lines = summary.split("\n");
	const [[note, ...rest] = []] = runsIn(lines);
	return note?.tag === "compaction-note"
		? lines
				.slice((rest.at(-1) ?? note).from, note.from)
				.join("\n")
				.trim()
		: "";
}

/** The text as it may stand inside Pi's `<summary>`. */
export function inSummary(text: string): string {
	return escapeClosingTags(printable(text), ["summary"]);
}

export function withSections(summary: string, sections: string): string {
	return inSummary(withoutSections(summary)) + sections;
}
