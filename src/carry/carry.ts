// What survives a compaction whatever the summariser wrote. It is rebuilt from the branch each time, never copied on.

import type { ImageRef } from "../log/records.ts";
import { sum } from "../values.ts";
import { type FileTrail, fileTrail } from "./file-trail.ts";
import { IMAGE_TOKENS, imagesToKeep } from "./images.ts";
import { type Contents, lineTokens, textOf } from "./lines.ts";
import { pinsAsSent } from "./pins.ts";
import { sectionTokens, writeSections } from "./sections.ts";
import { type SectionSources, splitHistory } from "./split-history.ts";
import { SECTIONS, type Section, type SectionInput } from "./table.ts";
import { userInputsIn } from "./user-inputs.ts";
import { userMessagesWithin } from "./user-messages.ts";

export interface BuiltSections {
	sections: string;
	files: FileTrail;
	images: ImageRef[];
	/** There was anything to build them from. */
	hasHistory: boolean;
}

/** These three are shares of the trigger. */
const ALL_SECTIONS_SHARE = 1 / 4;
export const USER_MESSAGES_SHARE = 1 / 6;
const IMAGES_SHARE = 1 / 8;
const MIN_SECTION_TOKENS = 100;
const MIN_TRIGGER_TOKENS = 8000;

/** `maxTokens` lowers the shared budget, where the history to be replaced is small. */
export function buildSections(
	sources: SectionSources,
	summary: string,
	trigger: number,
	maxTokens = Infinity,
): BuiltSections {
	const scale = Math.min(Math.max(trigger, MIN_TRIGGER_TOKENS), maxTokens / ALL_SECTIONS_SHARE);
	const history = splitHistory(sources);
	const inputs = userInputsIn(history);
	const messages = userMessagesWithin(inputs, scale * USER_MESSAGES_SHARE);
	const spare = scale * USER_MESSAGES_SHARE - sum([...messages.stopped.lines, ...messages.running.lines], lineTokens);
	const images = imagesToKeep(history, inputs, Math.min(spare, scale * IMAGES_SHARE));
	const pins = { lines: pinsAsSent(history).map((text) => ({ tag: "pin" as const, text })) };
	const input: SectionInput = { ...history, images, pins, messages, trail: fileTrail(history) };

	const contents: Contents = {};
	let room = scale * ALL_SECTIONS_SHARE - images.length * IMAGE_TOKENS;
	const fill = (section: Section, most: number): void => {
		room += sectionTokens(section, contents[section.tag]);
		const frame = sectionTokens(section, { lines: [], leftOut: 1 });
		const tokens = section.budget ? Math.min(room - frame, Math.max(MIN_SECTION_TOKENS, most)) : Infinity;
		if (tokens >= MIN_SECTION_TOKENS) contents[section.tag] = section.build?.(input, Math.floor(tokens));
		room -= sectionTokens(section, contents[section.tag]);
	};
	const inOrder = SECTIONS.toSorted((a, b) => (a.budget?.order ?? 0) - (b.budget?.order ?? 0));
	for (const section of inOrder) fill(section, scale * (section.budget?.share ?? 0));
	for (const section of inOrder) if (section.budget && contents[section.tag]?.leftOut) fill(section, Infinity);
	const listed = (tag: string): string[] => contents[tag]?.lines.map(textOf) ?? [];
	const files = { readFiles: listed("read-files"), modifiedFiles: listed("modified-files") };
	const hasHistory = history.replaced.length > 0 || history.inherited !== "";
	return { sections: writeSections(summary, contents), files, images, hasHistory };
}
