// A summary as the user reads it: the model's text, what code carries beside it, and what it replaces.
import { getMarkdownTheme } from "@earendil-works/pi-coding-agent";
import { Markdown } from "@earendil-works/pi-tui";
import type { Line, Quote } from "../carry/lines.ts";
import { readSections } from "../carry/sections.ts";
import { SECTIONS } from "../carry/table.ts";
import { splitAt } from "../compaction/cut.ts";
import type { Status } from "../compaction/status.ts";
import type { BranchView } from "../log/branch-view.ts";
import type { ContextItem } from "../log/context.ts";
import { History } from "../log/history.ts";
import { withoutSections } from "../log/tags.ts";
import { charsOf } from "../messages.ts";
import { formatTokens, oneLine, plural, printable } from "../text.ts";
import { sum } from "../values.ts";
import { type Page, wrapped } from "./panel.ts";
import { largestOf, type SizedItem, sizedItems } from "./report/contents.ts";

interface ShownSummary {
	title: string;
	text: string;
	sections: string;
	removed: SizedItem[];
}

const SPEAKERS: Partial<Record<Quote["tag"], string>> = {
	"extension-said": "An extension: ",
	"assistant-said": "The assistant: ",
	"assistant-answered": "The assistant: ",
	"attached-file": "Attached: ",
};

function item(line: Line, width: number): string[] {
	const text = typeof line === "string" ? line : (SPEAKERS[line.tag] ?? "") + line.text;
	return wrapped(text, width - 2).map((row, at) => (at === 0 ? "- " : "  ") + row);
}

function pageOf({ title, text, sections, removed }: ShownSummary): Page {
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
			...(carried.length > 0 ? ["", ...heading("The agent also keeps these, word for word"), ...carried] : []),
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
function removedBy(view: BranchView): ContextItem[] {
	const { active } = view.summaries;
	const [from = 0, to] = [active.at(-2), active.at(-1)].map((each) =>
		each ? view.indexOfCut(each.entry.firstKeptEntryId) : 0,
	);
	return new History(view).allMessages(from, to).map(({ id, message }) => ({ id, message, chars: charsOf(message) }));
}

/** The summary that is ready, if any, and then the one in force. */
export function summaryPage({ state: { job }, view, meter }: Status): Page | undefined {
	const shown = (title: string, summary: string, items: readonly ContextItem[], sections = summary): ShownSummary => {
		const messages = items.filter(({ message }) => message.role !== "compactionSummary");
		const removed = sizedItems(messages, meter);
		return { title, text: withoutSections(summary), sections, removed };
	};
	const inForce = view.summaries.active.at(-1)?.entry;
	const pages = [
		job.kind === "ready" &&
			shown("The next summary, ready but not used yet", job.text, splitAt(job, view.context).replaced),
		inForce && shown("The current summary", inForce.summary, removedBy(view), view.context.carried?.sections),
	].flatMap((each) => (each ? pageOf(each) : []));
	if (pages.length === 0) return undefined;
	const hint = `To correct the summary, type /auto-compact edit.${inForce ? " To bring back what it removed, type /auto-compact undo." : ""}`;
	return (width, paint, theme) => [
		...pages.flatMap((page) => page(width, paint, theme)),
		...wrapped(hint, width).map((row) => paint("dim", row)),
	];
}
