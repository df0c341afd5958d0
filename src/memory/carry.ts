// What survives a compaction whatever the summariser wrote. It is rebuilt from the branch each time, never copied on.
import type { ImageRef } from "../stored.ts";
import { sum } from "../values.ts";
import { failureIn, failureLines } from "./carried/failure.ts";
import { type FileTrail, fileList, fileTrail } from "./carried/file-trail.ts";
import { firstThatFit } from "./carried/fit.ts";
import { folderRulesIn } from "./carried/folder-rules.ts";
import { IMAGE_TOKENS, imageNotes, imagesToKeep } from "./carried/images.ts";
import { planIn, planLines } from "./carried/plan.ts";
import { skillLines, skillsIn } from "./carried/skills.ts";
import { type SectionSources, type SplitHistory, splitHistory } from "./carried/split-history.ts";
import { rankedTerms, termLines } from "./carried/terms.ts";
import { type UserInput, userInputsIn } from "./carried/user-inputs.ts";
import { earlierMessageLines, runningRequestLines } from "./carried/user-messages.ts";
import { pinsIn } from "./pins.ts";
import { type Content, type Contents, type SectionTag, sectionTokens, textOf, writeSections } from "./sections.ts";

export interface BuiltSections {
	sections: string;
	files: FileTrail;
	images: ImageRef[];
}

interface Facts extends SplitHistory {
	words: UserInput[];
	trail: FileTrail;
	images: ImageRef[];
}

/** `shown` is the text of the summary and of the other sections. */
type Fill = (tokens: number, shown: () => string) => Content;

interface Section {
	tag: SectionTag;
	/** The most that it gets, as a share of the trigger. */
	budget: number;
	build(facts: Facts): Fill;
}

const ALL_SECTIONS_SHARE = 1 / 4;
const RUNNING_REQUEST_SHARE = 1 / 6;
const IMAGES_SHARE = 1 / 8;
/** Each section gets this share of its own limit before any gets more, so that an early one cannot starve the rest. */
const GUARANTEED_SHARE = 1 / 4;
const MIN_SECTION_TOKENS = 100;
const MIN_TRIGGER_TOKENS = 8000;
const MOST_TERM_TOKENS = 1950;

function from<Found>(
	find: (facts: Facts) => Found,
	fill: (found: Found, tokens: number, shown: () => string) => Content,
): Section["build"] {
	return (facts) => {
		const found = find(facts);
		return (tokens, shown) => fill(found, tokens, shown);
	};
}

/** They share what pins and the running request leave. The last gives way first. */
const SECTIONS: readonly Section[] = [
	{ tag: "earlier-user-messages", budget: 1 / 10, build: from(({ words }) => words, earlierMessageLines) },
	{ tag: "latest-plan", budget: 1 / 100, build: from(planIn, planLines) },
	{ tag: "last-failure", budget: 1 / 200, build: from(failureIn, failureLines) },
	{ tag: "folder-rules", budget: 1 / 200, build: from(folderRulesIn, firstThatFit) },
	{ tag: "skills-in-use", budget: 1 / 20, build: from(skillsIn, skillLines) },
	{ tag: "modified-files", budget: 1 / 30, build: from(({ trail }) => trail.modifiedFiles, fileList) },
	{ tag: "removed-images", budget: 1 / 200, build: from((facts) => imageNotes(facts, facts.images), firstThatFit) },
	{ tag: "read-files", budget: 1 / 80, build: from(({ trail }) => trail.readFiles, fileList) },
	{
		tag: "exact-terms",
		budget: 1 / 40,
		build: from(rankedTerms, (terms, tokens, shown) => termLines(terms, Math.min(tokens, MOST_TERM_TOKENS), shown())),
	},
];

/** `mostTokens` lowers the shared budget, where the history to be replaced is small. */
export function buildSections(
	sources: SectionSources,
	summary: string,
	trigger: number,
	maxTokens = Infinity,
): BuiltSections {
	const scale = Math.min(Math.max(trigger, MIN_TRIGGER_TOKENS), maxTokens / ALL_SECTIONS_SHARE);
	const past = splitHistory(sources);
	const words = userInputsIn(past);
	const running = runningRequestLines(words, scale * RUNNING_REQUEST_SHARE);
	const spare = scale * RUNNING_REQUEST_SHARE - sectionTokens("running-request", running);
	const images = imagesToKeep(past, words, Math.min(spare, scale * IMAGES_SHARE));
	const facts: Facts = { ...past, words, images, trail: fileTrail(past) };
	const pins = pinsIn(past.entries, past.inherited).map(({ text }) => ({ tag: "pin" as const, text }));
	const contents: Contents = { "pinned-notes": { lines: pins }, "running-request": running };

	const others = (tag: SectionTag): [SectionTag, Content][] =>
		(Object.entries(contents) as [SectionTag, Content][]).filter(([each]) => each !== tag);
	const fills = SECTIONS.map((section) => ({ ...section, fill: section.build(facts) }));
	for (const portion of [GUARANTEED_SHARE, 1]) {
		for (const { tag, budget, fill } of fills) {
			const used = images.length * IMAGE_TOKENS + sum(others(tag), (other) => sectionTokens(...other));
			const room = scale * ALL_SECTIONS_SHARE - used - sectionTokens(tag, { lines: [], leftOut: 1 });
			const tokens = Math.min(room, Math.max(MIN_SECTION_TOKENS, scale * budget * portion));
			const shown = (): string => [summary, ...others(tag).flatMap(([, { lines }]) => lines.map(textOf))].join("\n");
			if (tokens >= MIN_SECTION_TOKENS) contents[tag] = fill(Math.floor(tokens), shown);
		}
	}
	const listed = (tag: SectionTag): string[] => contents[tag]?.lines.map(textOf) ?? [];
	const files = { readFiles: listed("read-files"), modifiedFiles: listed("modified-files") };
	return { sections: writeSections(summary, contents), files, images };
}
