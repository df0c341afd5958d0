// What survives a compaction whatever the summariser wrote. It is rebuilt from the branch each time, never copied on.
import type { ContextEditEntryDraft, SessionEntry } from "@earendil-works/pi-coding-agent";
import { type FileTrail, fileTrail, fileTrailSections } from "./file-trail.ts";
import { changesIn, entriesBefore, pastMessages } from "./history.ts";
import { pinChangesIn, pinsAfter, pinsSection } from "./pins.ts";
import { section } from "./sections.ts";
import { userWords, userWordsSection } from "./user-words.ts";

export interface CarryInputs {
	branch: readonly SessionEntry[];
	firstKeptEntryId: string | undefined;
	trigger: number;
	/** Edits that other extensions have drafted, which the branch may not hold yet. */
	draftEdits?: readonly ContextEditEntryDraft[];
}

const WORDS_SHARE = 1 / 10;
const FILES_SHARE = 1 / 20;
const LEAST_BUDGET = 600;
const NEWER_NOTE = "The messages after this summary are newer and take precedence.";

export function carry(inputs: CarryInputs): { sections: string; files: FileTrail } {
	const budget = (share: number): number => Math.max(LEAST_BUDGET, Math.round(inputs.trigger * share));
	const replaced = entriesBefore(inputs.branch, inputs.firstKeptEntryId);
	const past = pastMessages(replaced, [...changesIn(inputs.branch), ...(inputs.draftEdits ?? [])]);
	const files = fileTrail(replaced, past, budget(FILES_SHARE));
	const sections =
		userWordsSection(userWords(past), budget(WORDS_SHARE)) +
		pinsSection(pinsAfter(pinChangesIn(replaced))) +
		fileTrailSections(files) +
		section("compaction-note", [NEWER_NOTE]);
	return { sections, files };
}
