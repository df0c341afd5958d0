// Sections are normally rebuilt from the whole history. If part of that is damaged, an old summary's sections replace it.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { carriedSectionsOf, compactionOf, isUnreadable } from "../stored.ts";
import type { Contents } from "./carried/lines.ts";
import { readSections } from "./sections.ts";

export interface Inheritance {
	contents: Contents;
	/** The first entry that it does not cover. */
	from: number;
}

/** Pi skips a damaged line, so the branch then starts at an entry whose parent is missing. */
function lastDamage(branch: readonly SessionEntry[]): number {
	return branch.findLastIndex((entry, at) => isUnreadable(entry) || (at === 0 && Boolean(entry.parentId)));
}

/** Takes the first summary that covers the damage, so the same part is inherited every time and cannot grow. */
export function inheritanceIn(branch: readonly SessionEntry[]): Inheritance {
	const damage = lastDamage(branch);
	let inheritance: Inheritance = { contents: {}, from: 0 };
	if (damage < 0) return inheritance;
	const added = new Map(
		branch.flatMap((entry) => carriedSectionsOf(entry) ?? []).map((each) => [each.compactionId, each]),
	);
	for (const compaction of branch.slice(damage).flatMap((entry) => compactionOf(entry) ?? [])) {
		const texts = [compaction.summary, added.get(compaction.id)?.sections ?? ""];
		const contents = texts.map(readSections).find((each) => each["compaction-note"]);
		if (!contents) continue;
		const from = branch.findIndex((entry) => entry.id === compaction.firstKeptEntryId);
		inheritance = { contents, from: Math.max(0, from) };
		if (from >= damage) break;
	}
	return inheritance;
}
