// From the best matches to what is shown: a passage for each, and one for all the drafts of a text.

import { sum } from "../values.ts";
import { type Document, EARLIER_SUMMARY } from "./documents.ts";
import { linesAround, type Passage, passageAround } from "./passage.ts";
import type { Match } from "./search.ts";

export interface Find extends Passage {
	document: Document;
	/** Its other drafts, or runs, or readings, each with its lines at the match if those say something else. */
	drafts: { document: Document; lines: string }[];
}

interface Place extends Match {
	/** Each three words in a row around the match. */
	phrases: Set<string>;
}

const MAX_FINDS = 6;
/** No further passage is added past this. */
const ENOUGH_CHARS = 3000;
/** A match that has only the common words would cost the model tokens for nothing. */
const MIN_SHARE_OF_BEST = 0.5;
const MAX_MATCHES = 80;
const COMPARED_CHARS = 300;
/** Two places are drafts of each other if they share this much of their phrases. */
const SHARED_PHRASES = 0.4;
/** One new line shifts all the numbers behind it. */
const LINE_NUMBER = /^[\s\d:|→+-]{1,20}/gm;

function placeOf(match: Match): Place {
	const text = match.document.text.slice(Math.max(0, match.from - COMPARED_CHARS), match.to + COMPARED_CHARS);
	const words = text.replace(LINE_NUMBER, " ").split(/\s+/).filter(Boolean);
	const starts = words.slice(0, Math.max(1, words.length - 2));
	return { ...match, phrases: new Set(starts.map((_, at) => words.slice(at, at + 3).join(" "))) };
}

function isSummary({ document }: Pick<Match, "document">): boolean {
	return document.source === EARLIER_SUMMARY;
}

function areDrafts(one: Place, other: Place): boolean {
	if (isSummary(one) || isSummary(other)) return isSummary(one) && isSummary(other);
	if (one.document.draftOf && one.document.draftOf === other.document.draftOf) return true;
	return one.phrases.intersection(other.phrases).size > Math.max(one.phrases.size, other.phrases.size) * SHARED_PHRASES;
}

/** Best first. Each holds a document at most once. */
function grouped(matches: readonly Match[]): Place[][] {
	const groups: Place[][] = [];
	for (const place of matches.slice(0, MAX_MATCHES).map(placeOf)) {
		const group = groups.find((each) => each.some((other) => areDrafts(place, other)));
		if (!group) groups.push([place]);
		else if (group.every(({ document }) => document !== place.document)) group.push(place);
	}
	return groups;
}

/** The newest of those that have the same words as the best stands for all. */
function findOf(group: Place[]): Find {
	const newestFirst = group.toSorted((a, b) => b.document.place - a.document.place);
	const shown = newestFirst.find(({ words }) => words === group[0]?.words) as Place;
	const passage = passageAround(shown.document.text, shown.from, shown.to);
	let known = shown.document.text;
	const drafts = newestFirst.flatMap(({ document, from, to }) => {
		if (document === shown.document) return [];
		// A value often stands on the line after its name.
		const near = linesAround(document.text, from, Math.min(document.text.length, linesEnd(document.text, to) + 1)).text;
		const differs = near.split("\n").some((line) => !known.includes(line.replace(LINE_NUMBER, "")));
		known += `\n${near}`;
		return { document, lines: differs ? near : "" };
	});
	return { document: shown.document, ...passage, drafts };
}

function linesEnd(text: string, at: number): number {
	const { offset, text: line } = linesAround(text, at, at);
	return offset + line.length;
}

/** A summary only retells, so it comes last and never crowds an original out. */
export function findsAmong(matches: readonly Match[]): Find[] {
	const { originals = [], summaries = [] } = Object.groupBy(matches, (each) =>
		isSummary(each) ? "summaries" : "originals",
	);
	const least = (originals[0]?.score ?? 0) * MIN_SHARE_OF_BEST;
	const finds: Find[] = [];
	for (const group of grouped(originals.filter(({ score }) => score >= least))) {
		const chars = sum(finds, ({ text, drafts }) => text.length + sum(drafts, ({ lines }) => lines.length));
		if (finds.length === MAX_FINDS || chars >= ENOUGH_CHARS) break;
		const isShown = ({ document, from }: Match): boolean =>
			finds.some((find) => find.document === document && from >= find.offset && from < find.offset + find.text.length);
		if (!group.some(isShown)) finds.push(findOf(group));
	}
	return [...finds, ...grouped(summaries.filter(({ score }) => score >= least)).map(findOf)];
}
