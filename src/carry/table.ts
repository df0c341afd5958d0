// Every section that code adds to a summary. A label may say only what code knows, and must stay true later on.
// A summary speaks with authority and a tool's output may be hostile, so copy output only where the user has chosen it.
// Messages and arguments come as requests showed them. Anything else, such as `details`, may hold what was hidden.

import type { ImageRef } from "../log/records.ts";
import type { SectionTag } from "../log/tags.ts";
import { type FileTrail, fileList } from "./file-trail.ts";
import { folderRulesIn } from "./folder-rules.ts";
import { imageNotes } from "./images.ts";
import { type Content, firstThatFit, MARKER_TOKENS, shortened } from "./lines.ts";
import { skillLines, skillsIn } from "./skills.ts";
import type { SplitHistory } from "./split-history.ts";
import { todoLines, todoListIn } from "./todo-list.ts";
import type { UserMessages } from "./user-messages.ts";

/** What several sections are built from. */
export interface SectionInput extends SplitHistory {
	trail: FileTrail;
	images: ImageRef[];
	pins: Content;
	messages: UserMessages;
}

export interface Section {
	tag: SectionTag;
	/** Its first line, for the model. Pi's two file lists have none. */
	label?: string;
	/** Its heading in `/auto-compact summary`. */
	title: string;
	/** Its room as a share of the trigger, before it takes what others leave. Those without come first and whole, then by `order`. */
	budget?: { share: number; order: number };
	/** Absent for a section that only earlier releases wrote. */
	build?(input: SectionInput, tokens: number): Content;
}

/** In the order in which they stand. */
export const SECTIONS: readonly Section[] = [
	{
		tag: "sections-before-damage",
		label: "The oldest history is lost. This is what an earlier summary carried of it, and all else is newer.",
		title: "From before a damaged line",
		budget: { share: 1 / 6, order: 1 },
		build: ({ inherited }, tokens) => ({
			lines: inherited ? [{ tag: "old-sections", text: shortened(inherited, tokens - MARKER_TOKENS, "") }] : [],
		}),
	},
	{
		tag: "earlier-user-messages",
		label:
			"Word for word, oldest first. Their rules still hold, and later ones take precedence. The notes say how far the work on each has come.",
		title: "Your earlier messages",
		build: ({ messages }) => messages.earlier,
	},
	{
		tag: "pinned-notes",
		label: "The user pinned these notes. They apply until a later message unpins them.",
		title: "Pins",
		build: ({ pins }) => pins,
	},
	{
		tag: "skills-in-use",
		label: "These skills were loaded. Read a skill's file again before you rely on what is not shown here.",
		title: "Skills",
		budget: { share: 1 / 20, order: 4 },
		build: (input, tokens) => skillLines(skillsIn(input), tokens),
	},
	{
		tag: "folder-rules",
		label: "These files hold rules for folders that you worked in. Read them before you work there again.",
		title: "Folder rules",
		budget: { share: 1 / 200, order: 3 },
		build: (input, tokens) => firstThatFit(folderRulesIn(input), tokens),
	},
	{
		tag: "read-files",
		title: "Files read",
		budget: { share: 1 / 80, order: 7 },
		build: ({ trail }, tokens) => fileList(trail.readFiles, tokens),
	},
	{
		tag: "modified-files",
		title: "Files changed",
		budget: { share: 1 / 30, order: 5 },
		build: ({ trail }, tokens) => fileList(trail.modifiedFiles, tokens),
	},
	{
		tag: "removed-images",
		label: "These images are no longer shown.",
		title: "Images no longer shown",
		budget: { share: 1 / 200, order: 6 },
		build: (input, tokens) => firstThatFit(imageNotes(input, input.images), tokens),
	},
	{
		tag: "latest-plan",
		label: "The todo tool's list, as it last stood in the summarised history.",
		title: "The todo list",
		budget: { share: 1 / 12, order: 2 },
		build: (input, tokens) => todoLines(todoListIn(input), tokens),
	},
	{
		tag: "stopped-request",
		label: "This was asked, and then the run was stopped. Whether to take it up again depends on what was said next.",
		title: "The request that was stopped",
		build: ({ messages }) => messages.stopped,
	},
	{
		tag: "running-request",
		label: "The latest request and what followed it, in order. The run had not ended when the summary was written.",
		title: "The request that was running",
		build: ({ messages }) => messages.running,
	},
	{ tag: "exact-terms", title: "Paths, flags, ids and symbols" },
	{ tag: "last-failure", title: "The last command that failed" },
];
