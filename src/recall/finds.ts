// From the best matches to what is shown: a long passage for the best, a line for the weak ones, and what belongs to each.

import { endsOf } from "../text.ts";
import { sum } from "../values.ts";
import { type Document, EARLIER_SUMMARY } from "./documents.ts";
import { type Passage, passageAround } from "./passage.ts";
import type { Match } from "./search.ts";
import type { Staleness } from "./staleness.ts";

/** `version`: another draft, run or reading that says something else at the match. `newest`: the last of them all. */
export interface Related {
	tag: "call" | "result" | "version" | "newest";
	document: Pick<Document, "id" | "isError"> & Partial<Document>;
	text: string;
}

export interface Find extends Passage {
	document: Document;
	related: Related[];
	/** How many other versions have this place. */
	moreVersions: number;
}

interface Place extends Match {
	/** Each three words in a row around the match. */
	phrases: Set<string>;
	/** The lines of the match. */
	lines: string;
}

/** The characters of each passage, from the best on. What one does not need goes to the next. The rest get a line. */
const ROOM = [1700, 650];
const LINE_CHARS = 100;
/** An entry this short is shown whole, and what belongs to a passage is cut to this. */
const SHORT_CHARS = 400;
const MAX_VERSIONS_SHOWN = 4;
/** No further passage is added past this. Each costs about `FRAME_CHARS` besides its text. */
const ENOUGH_CHARS = 3900;
const FRAME_CHARS = 180;
/** A match that has only the common words would cost the model tokens for nothing. */
const MIN_SHARE_OF_BEST = 0.55;
/** What was said is a small part of a history, and cannot be read again. Behind the best few matches, it counts for more. */
const SAID: Record<string, number> = { user: 1.6, assistant: 1.35 };
const BEST_MATCHES = 3;
const MAX_MATCHES = 120;
const COMPARED_CHARS = 300;
/** A place in two versions is the same if it has the same lines but for numbers, or shares this much of its phrases. */
const SHARED_PHRASES = 0.4;
/** One new line shifts all the numbers behind it. */
const LINE_NUMBER = /^[\s\d:|→+-]{1,20}/gm;

function placeOf(match: Match): Place {
	const text = match.document.text.slice(Math.max(0, match.from - COMPARED_CHARS), match.to + COMPARED_CHARS);
	const words = text.replace(LINE_NUMBER, " ").split(/\s+/).filter(Boolean);
	const starts = words.slice(0, Math.max(1, words.length - 2));
	const lines = passageAround(match.document.text, match.from, match.to, 0).text;
	return { ...match, lines, phrases: new Set(starts.map((_, at) => words.slice(at, at + 3).join(" "))) };
}

function isSummary({ document }: Match): boolean {
	return document.source === EARLIER_SUMMARY;
}

function isSamePlace(one: Place, other: Place): boolean {
	const isAlike = one.lines.replace(/\d+/g, "") === other.lines.replace(/\d+/g, "");
	const shared = one.phrases.intersection(other.phrases).size;
	return isAlike || shared > Math.max(one.phrases.size, other.phrases.size) * SHARED_PHRASES;
}

/** Best first. A group is one place in the versions of one text, and holds a document at most once. */
function grouped(matches: readonly Match[], staleness: Staleness): Place[][] {
	const groups: Place[][] = [];
	for (const place of matches.slice(0, MAX_MATCHES).map(placeOf)) {
		const isVersion = (other: Place): boolean =>
			other.document !== place.document &&
			staleness.areVersions(place.document, other.document) &&
			isSamePlace(place, other);
		const group = groups.find((each) => each.some(isVersion));
		if (!group) groups.push([place]);
		else if (group.every(({ document }) => document !== place.document)) group.push(place);
	}
	return groups;
}

/** Its start and its end, where an outcome tends to stand. */
function brief(text: string, chars: number, headShare: number): string {
	const head = Math.floor(chars * headShare);
	return text.length <= chars
		? text
		: endsOf(text, head, chars - head)
				.join(" […] ")
				.trim();
}

function differingVersions(others: readonly Place[], shownText: string): Related[] {
	let known = shownText;
	return others.flatMap(({ document, from, to }): Related[] => {
		const near = passageAround(document.text, from, to + COMPARED_CHARS, 0).text.split("\n");
		const differing = near.filter((line) => !known.includes(line.replace(LINE_NUMBER, "")));
		const text = brief(differing.join("\n"), COMPARED_CHARS, 1);
		if (!text) return [];
		known += `\n${text}`;
		return [{ tag: "version", document, text }];
	});
}

/** The newest of those that have the same words as the best stands for all. */
function findOf(group: Place[], room: number, staleness: Staleness): Find {
	const newestFirst = group.toSorted((a, b) => b.document.place - a.document.place);
	const shown = newestFirst.find(({ words }) => words === group[0]?.words) as Place;
	const { document, from, to } = shown;
	const isLine = room <= LINE_CHARS;
	const chars = Math.min(room, SHORT_CHARS);
	const related: Related[] = [];
	const { other } = document.pairings.findLast(({ offset }) => offset <= to) ?? {};
	if (other)
		related.push({ tag: document.isResult ? "call" : "result", document: other, text: brief(other.text, chars, 0.6) });
	const others = newestFirst.filter((each) => each !== shown);
	const versions = differingVersions(others, document.text).slice(0, MAX_VERSIONS_SHOWN);
	related.push(...versions.map((each) => (isLine ? { ...each, text: "" } : each)));
	const newest = staleness.newerVersionOf(document);
	const isRun = newest?.subject && "command" in newest.subject;
	if (newest) related.push({ tag: "newest", document: newest, text: isRun ? brief(newest.text, chars, 0) : "" });
	const passage = passageAround(document.text, from, to, document.text.length <= SHORT_CHARS ? SHORT_CHARS : room);
	return { document, ...passage, related, moreVersions: others.length };
}

/** A summary only retells, so it comes last and never crowds an original out. */
export function findsAmong(matches: readonly Match[], staleness: Staleness): Find[] {
	const worthOf = ({ document, score }: Match): number => score * (SAID[document.source] ?? 1);
	const ranked = matches.filter((match) => !isSummary(match));
	const originals = [
		...ranked.slice(0, BEST_MATCHES),
		...ranked.slice(BEST_MATCHES).sort((a, b) => worthOf(b) - worthOf(a)),
	];
	const isGood = (match: Match): boolean => worthOf(match) >= (ranked[0]?.score ?? 0) * MIN_SHARE_OF_BEST;
	const finds: Find[] = [];
	const add = (group: Place[]): void => {
		const unused = sum(ROOM.slice(0, finds.length), Number) - sum(finds, ({ text }) => text.length);
		const room = Math.min(Math.max(...ROOM), (ROOM[finds.length] ?? 0) + Math.max(0, unused));
		finds.push(findOf(group, Math.max(LINE_CHARS, room), staleness));
	};
	const isShown = ({ document, from, to, lines }: Place): boolean =>
		finds.some(
			({ offset, text, related, ...find }) =>
				(find.document === document && to >= offset && from < offset + text.length) ||
				related.some((each) => each.document.id === document.id && each.text.includes(lines)),
		);
	for (const group of grouped(originals.filter(isGood), staleness)) {
		const parts = finds.flatMap((find) => [find, ...find.related]);
		if (sum(parts, ({ text }) => text.length + FRAME_CHARS) >= ENOUGH_CHARS) break;
		if (!group.some(isShown)) add(group);
	}
	const summary = matches.find(isSummary);
	if (summary && isGood(summary)) add([placeOf(summary)]);
	return finds;
}
