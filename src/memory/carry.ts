// What survives a compaction whatever the summariser wrote. It is rebuilt from the branch each time, never copied on.
import type { ImageRef } from "../stored.ts";
import { sum } from "../values.ts";
import { type FileTrail, fileTrail } from "./carried/file-trail.ts";
import { IMAGE_TOKENS, imagesToKeep } from "./carried/images.ts";
import { type Contents, textOf } from "./carried/lines.ts";
import { type SectionSources, splitHistory } from "./carried/split-history.ts";
import { SECTIONS, type SectionInput } from "./carried/table.ts";
import { userInputsIn } from "./carried/user-inputs.ts";
import { openRequestLines } from "./carried/user-messages.ts";
import { pinsAsShown } from "./pins.ts";
import { sectionTokens, writeSections } from "./sections.ts";

export interface BuiltSections {
	sections: string;
	files: FileTrail;
	images: ImageRef[];
	/** There was anything to build them from. */
	hasHistory: boolean;
}

/** These three are shares of the trigger. */
const ALL_SECTIONS_SHARE = 1 / 4;
const OPEN_REQUESTS_SHARE = 1 / 6;
const IMAGES_SHARE = 1 / 8;
/** Each section gets this share of its own limit before any gets more, so that an early one cannot starve the rest. */
const GUARANTEED_SHARE = 1 / 4;
const MIN_SECTION_TOKENS = 100;
const MIN_TRIGGER_TOKENS = 8000;

function tokensIn(contents: Contents, exceptTag?: string): number {
	return sum(SECTIONS, (section) => (section.tag === exceptTag ? 0 : sectionTokens(section, contents[section.tag])));
}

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
	const requests = openRequestLines(inputs, scale * OPEN_REQUESTS_SHARE);
	const spare =
		scale * OPEN_REQUESTS_SHARE -
		tokensIn({ "stopped-request": requests.stopped, "running-request": requests.running });
	const images = imagesToKeep(history, inputs, Math.min(spare, scale * IMAGES_SHARE));
	const pins = { lines: pinsAsShown(history).map((text) => ({ tag: "pin" as const, text })) };
	const input: SectionInput = { ...history, inputs, images, pins, requests, trail: fileTrail(history) };

	const contents: Contents = {};
	const inTurn = SECTIONS.toSorted((a, b) => (a.budget?.turn ?? 0) - (b.budget?.turn ?? 0));
	for (const portion of [GUARANTEED_SHARE, 1]) {
		for (const section of inTurn) {
			const { tag, budget, build } = section;
			const used =
				images.length * IMAGE_TOKENS + tokensIn(contents, tag) + sectionTokens(section, { lines: [], leftOut: 1 });
			const limit = budget && Math.max(MIN_SECTION_TOKENS, scale * budget.share * portion);
			const tokens = limit ? Math.min(scale * ALL_SECTIONS_SHARE - used, limit) : Infinity;
			if (tokens >= MIN_SECTION_TOKENS) contents[tag] = build?.(input, Math.floor(tokens));
		}
	}
	const listed = (tag: string): string[] => contents[tag]?.lines.map(textOf) ?? [];
	const files = { readFiles: listed("read-files"), modifiedFiles: listed("modified-files") };
	const hasHistory = history.replaced.length > 0 || Object.keys(history.inherited).length > 0;
	return { sections: writeSections(summary, contents), files, images, hasHistory };
}
