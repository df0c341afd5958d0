// A summary as the user reads it: the model's text, what code carries beside it, and what it replaces.
import { type CompactionEntry, getMarkdownTheme, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { Markdown } from "@earendil-works/pi-tui";
import { splitAt } from "../compaction/cut.ts";
import type { Status } from "../compaction/status.ts";
import type { ContextItem } from "../context/context-window.ts";
import type { Line, Quote } from "../memory/carried/lines.ts";
import { SECTIONS } from "../memory/carried/table.ts";
import { changesIn, cutIndex, historyMessages } from "../memory/history.ts";
import { readSections } from "../memory/sections.ts";
import { withoutSections } from "../memory/tags.ts";
import { summariesNotUndone } from "../memory/undone.ts";
import { charsOf } from "../messages.ts";
import { formatTokens, oneLine, plural, printable } from "../text.ts";
import { sum } from "../values.ts";
import { type Page, wrapped } from "./panel.ts";
import { largestOf, type SizedItem } from "./report/contents.ts";

interface Shown {
	title: string;
	text: string;
	sections: string;
	removed: SizedItem[];
}

const SPEAKERS: Partial<Record<Quote["tag"], string>> = {
	"extension-said": "An extension: ",
	"assistant-said": "The assistant: ",
	"attached-file": "Attached: ",
};

function item(line: Line, width: number): string[] {
	const text = typeof line === "string" ? line : (SPEAKERS[line.tag] ?? "") + line.text;
	return wrapped(text, width - 2).map((row, at) => (at === 0 ? "- " : "  ") + row);
}

function pageOf({ title, text, sections, removed }: Shown): Page {
	const contents = readSections(sections);
	const results = removed.filter(({ message }) => message.role === "toolResult").length;
	const counts = `${plural(removed.length - results, "message")} and ${plural(results, "tool result")}`;
	const size = formatTokens(sum(removed, ({ tokens }) => tokens));
	return (width, paint, theme) => {
		const heading = (words: string): string[] => wrapped(words, width).map((row) => paint("accent", row));
		const carried = SECTIONS.flatMap(({ tag, title }) => {
			const { lines = [], leftOut } = contents[tag] ?? {};
			const rows = [...lines, ...(leftOut ? [`and ${leftOut} more, left out for space`] : [])];
			return rows.length > 0 ? [paint("muted", title), ...rows.flatMap((line) => item(line, width))] : [];
		});
		return [
			...heading(title),
			...(theme ? new Markdown(printable(text), 0, 0, getMarkdownTheme()).render(width) : [text]),
			...(carried.length > 0 ? ["", ...heading("Kept beside it, word for word"), ...carried] : []),
			"",
			...heading(`Removed: ${counts}, about ${size} tokens. The largest:`),
			...largestOf(removed).map(
				({ tokens, label }) => `${formatTokens(tokens).padStart(4)} ${oneLine(label, width - 5)}`,
			),
			"",
		];
	};
}

/** What the last compaction took out, beyond what the one before it had. */
function removedBy(branch: readonly SessionEntry[], standing: readonly CompactionEntry[]): ContextItem[] {
	const [from, to] = [standing.at(-2), standing.at(-1)].map((each) =>
		each ? cutIndex(branch, each.firstKeptEntryId) : 0,
	);
	const past = historyMessages(branch.slice(from, to), changesIn(branch));
	return past.map(({ id, message }) => ({ id, message, chars: charsOf(message) }));
}

/** The summary that is ready, if any, and then the one in force. */
export function summaryPage(branch: readonly SessionEntry[], { job, tracker }: Status): Page | undefined {
	const shown = (title: string, summary: string, items: readonly ContextItem[], sections = summary): Shown => {
		const messages = items.filter(({ message }) => message.role !== "compactionSummary");
		const removed = messages.map((each) => ({ ...each, tokens: tracker.tokensOfItem(each) }));
		return { title, text: withoutSections(summary), sections, removed };
	};
	const standing = summariesNotUndone(branch);
	const inForce = standing.at(-1);
	const pages = [
		job.kind === "ready" &&
			shown("The next summary, ready but not used yet", job.text, splitAt(job, tracker.context).replaced),
		inForce &&
			shown("The current summary", inForce.summary, removedBy(branch, standing), tracker.context.carried?.sections),
	].flatMap((each) => (each ? pageOf(each) : []));
	if (pages.length === 0) return undefined;
	const hint = `/auto-compact edit corrects the summary${inForce ? ", and /auto-compact undo brings back what it removed" : ""}.`;
	return (width, paint, theme) => [
		...pages.flatMap((page) => page(width, paint, theme)),
		...wrapped(hint, width).map((row) => paint("dim", row)),
	];
}
