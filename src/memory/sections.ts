// The tagged sections that follow a summary.
import { defuseTags, printable } from "../text.ts";

const SECTIONS = ["earlier-user-messages", "pinned-notes", "read-files", "modified-files", "compaction-note"] as const;
const TAGS = [...SECTIONS, "said", "pin", "summary"];
const ANY_SECTION = new RegExp(`\\s*<(${SECTIONS.join("|")})>[\\s\\S]*?</\\1>`, "g");

/** Foreign text, made safe to stand inside any of our tags and Pi's `<summary>`. */
export function quoted(text: string): string {
	return defuseTags(printable(text), TAGS);
}

export function section(name: (typeof SECTIONS)[number], lines: readonly string[]): string {
	return lines.length === 0 ? "" : `\n\n<${name}>\n${lines.join("\n")}\n</${name}>`;
}

/** Summarisers copy sections from the summary before. They are rebuilt each time, so copies would pile up. */
export function withoutSections(summary: string): string {
	return summary.replace(ANY_SECTION, "").trim();
}

export function withSections(summary: string, sections: string): string {
	return quoted(withoutSections(summary)) + sections;
}

/** A size that is fair to every script and, unlike the learned rate, the same every time. */
export function steadyTokens(text: string): number {
	return Math.ceil(Buffer.byteLength(text) / 3);
}
