import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { COMMAND } from "../../settings/source.ts";

export const DESCRIPTION =
	"Early compaction: status, advise, summary, edit, undo, settings, a trigger, pins and recall";

const FORMS: readonly [word: string, operand: string, meaning: string][] = [
	["status", "[json]", "Show what fills the context, and what comes next"],
	["advise", "[all]", "Compare triggers on your past sessions"],
	["summary", "", "Read the summary, and what it replaced"],
	["edit", "", "Correct the summary"],
	["undo", "[edit]", "Take back the last correction or compaction"],
	["settings", "[name value]", "See and change every setting"],
	["save", "[project|model]", "Keep this session's settings for later sessions"],
	["reset", "", "Go back to your saved settings"],
	["on", "", "Turn auto-compact on for this session"],
	["off", "", "Turn it off for this session"],
	["now", "[instructions]", "Compact now, without stopping the task"],
	["60%", "", "Compact at this share of the window"],
	["120k", "", "Compact at this many tokens"],
	["auto", "", "Compact where the bill is lowest"],
	["pin", "<text>", "Add a note that is never summarised"],
	["pins", "", "List the pins"],
	["unpin", "<n>", "Remove a pin"],
	["recall", "<words>", "Search what compaction removed"],
	["help", "", "List these"],
];
const SECOND_WORDS: typeof FORMS = [
	["status json", "", "The same, for programs"],
	["advise all", "", "From the sessions of every project"],
	["undo edit", "", "Take back a correction, never a compaction"],
	["save project", "", "Keep them for this project"],
	["save model", "", "Keep them for this model"],
];

export const WORDS = FORMS.map(([word]) => word).filter((word) => !/^\d/.test(word));

/** What people type when they guess. */
export const GUESSES: Record<string, string> = {
	compact: "now",
	run: "now",
	summarise: "now",
	summarize: "now",
	info: "status",
	stats: "status",
	config: "settings",
	search: "recall",
	find: "recall",
	enable: "on",
	disable: "off",
};

export function takesOperand(word: string): boolean {
	return word === "help" || FORMS.some(([known, operand]) => known === word && operand);
}

export const USAGE = [
	`Usage: /${COMMAND} [argument]. Without one, it turns auto-compact on or off.`,
	...FORMS.map(([word, operand, meaning]) => `  ${`${word} ${operand}`.padEnd(21)} ${meaning}`),
].join("\n");

/** A word that is typed in full gets no list, so that Enter runs the command instead of picking from it. */
export function completeArguments(prefix: string): AutocompleteItem[] | null {
	const typed = prefix.trimStart().toLowerCase();
	const matches = (/^\w+ ./.test(typed) ? SECOND_WORDS : FORMS).filter(([word]) => word.startsWith(typed));
	// The numbers are examples: "12" must not become "120k".
	if (matches.length === 0 || /^\d/.test(typed) || matches.some(([word]) => word === typed)) return null;
	return matches.map(([word, operand, description]) => ({
		value: operand.startsWith("<") ? `${word} ` : word,
		label: `${word} ${operand}`.trim(),
		description,
	}));
}
