// Ranks passages by scanning the text itself: there is no index to build, store or outdate.

import { slice, unbreakableAround } from "../text.ts";
import { sum } from "../values.ts";
import { candidatesFor, type Term } from "./candidates.ts";
import { type Document, EARLIER_SUMMARY } from "./documents.ts";
import { patternsOf } from "./query.ts";

export interface Passage {
	document: Document;
	offset: number;
	text: string;
	score: number;
}

interface Hit {
	at: number;
	end: number;
	term: Term;
	weight: number;
}

const MAX_PASSAGES = 6;
/** A fact tends to follow the words that name it, so a passage has more after its matches than before. */
const LEAD_CHARS = 150;
const TRAIL_CHARS = 550;
/** A passage grows by at most this much at each end to take in a whole line. */
const MAX_LINE_CHARS = 400;
/** A summary only retells, so the original is the better find. */
const SUMMARY_SHARE = 0.5;
/** Words this close together count towards one passage. */
const NEAR_CHARS = 400;
/** A word in the same document but far from the passage, and a match inside a longer word, count for less. */
const FAR_SHARE = 0.3;
const PARTIAL_SHARE = 0.6;
/** A passage that has only the common words would cost the model tokens for nothing. */
const MIN_SHARE_OF_BEST = 0.2;
/** These two bound the time spent on a query that has only common words. */
const MAX_ANCHORS = 60;
const MAX_WORD_SCANS = 1000;
const MAX_PASSAGES_PER_FILE = 2;
/** A passage is a near-copy of another that holds this share of its runs of three words. */
const COPIED_SHARE = 0.75;
const LINE_NUMBER = /^[\s\d:|→+-]{1,20}/gm;
const LETTER = /[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\p{N}]/u;

function hitsOf(term: Term, text: string, from = 0, to = text.length): Hit[] {
	const { pattern } = term;
	const part = text.slice(from, to);
	const hits: Hit[] = [];
	pattern.lastIndex = 0;
	for (let match = pattern.exec(part); match && hits.length <= MAX_ANCHORS; match = pattern.exec(part)) {
		const [at, end] = [from + match.index, from + pattern.lastIndex];
		const isPartial = LETTER.test(text[at - 1] ?? "") || LETTER.test(text[end] ?? "");
		hits.push({ at, end, term, weight: term.weight * (isPartial ? PARTIAL_SHARE : 1) });
	}
	return hits;
}

/** The best hit of a term around an anchor. */
function nearest(term: Term, text: string, anchor: Hit): Hit | undefined {
	const distance = (hit: Hit): number => Math.abs(hit.at - anchor.at);
	const hits = hitsOf(term, text, Math.max(0, anchor.at - NEAR_CHARS), anchor.end + NEAR_CHARS);
	return hits.sort((a, b) => b.weight - a.weight || distance(a) - distance(b))[0];
}

/** The places worth a close look: the hits of whichever words are scarce in this text, rarest word first. */
function anchorsIn(text: string, terms: readonly Term[]): Hit[] {
	const perTerm = terms.map((term) => hitsOf(term, text));
	const scarcestFirst = perTerm.slice(1).sort((a, b) => a.length - b.length);
	const rarest = perTerm[0] ?? [];
	const ordered = rarest.length > MAX_ANCHORS ? [...scarcestFirst, rarest] : [rarest, ...scarcestFirst];
	return ordered.flat().slice(0, MAX_ANCHORS);
}

function bestPassage(document: Document, terms: readonly Term[]): Passage {
	const { text } = document;
	const perfect = sum(terms, (term) => term.weight);
	let best = { score: 0, from: 0, to: 0 };
	for (const anchor of anchorsIn(text, terms)) {
		const near = terms.map((term) => (term === anchor.term ? anchor : nearest(term, text, anchor)));
		const score = sum([...terms.entries()], ([at, term]) => near[at]?.weight ?? term.weight * FAR_SHARE);
		if (score <= best.score) continue;
		const hits = near.filter((hit) => hit !== undefined);
		best = { score, from: Math.min(...hits.map((hit) => hit.at)), to: Math.max(...hits.map((hit) => hit.end)) };
		if (score >= perfect) break;
	}
	const start = Math.max(0, best.from - LEAD_CHARS);
	const end = best.to + TRAIL_CHARS;
	const lineStart = text.lastIndexOf("\n", start) + 1;
	const lineEnd = `${text.slice(end, end + MAX_LINE_CHARS)}\n`.indexOf("\n") + end;
	const offset = unbreakableAround(text, start - lineStart <= MAX_LINE_CHARS ? lineStart : start).start;
	const score = best.score * (document.source === EARLIER_SUMMARY ? SUMMARY_SHARE : 1);
	return { document, offset, text: slice(text, offset, unbreakableAround(text, lineEnd).end), score };
}

/** Line numbers are left out, as one new line shifts them all. */
function wordRunsOf({ text }: Passage): Set<string> {
	const words = text.replace(LINE_NUMBER, " ").split(/\s+/).filter(Boolean);
	return new Set(words.slice(0, Math.max(1, words.length - 2)).map((_, at) => words.slice(at, at + 3).join(" ")));
}

/** Words with a digit in them, line numbers aside. */
function valuesOf({ text }: Passage): Set<string> {
	return new Set(
		text
			.replace(LINE_NUMBER, " ")
			.match(/[\p{L}\p{N}]+/gu)
			?.filter((word) => /\d/.test(word)),
	);
}

function isCopy(passage: Passage, other: Passage): boolean {
	const runs = wordRunsOf(passage);
	return (
		runs.intersection(wordRunsOf(other)).size > runs.size * COPIED_SHARE &&
		valuesOf(passage).isSubsetOf(valuesOf(other))
	);
}

/**
 * Adds a passage to the best so far. Of near-copies the better match stays, and among equals the newer.
 * A file that was read five times, in versions that differ a little, would otherwise fill the list.
 */
function withPassage(best: readonly Passage[], passage: Passage): Passage[] {
	const kept: Passage[] = [];
	for (const each of [...best, passage].sort((a, b) => b.score - a.score)) {
		const { file } = each.document;
		const isCopied = kept.some((other) => other.document.source !== EARLIER_SUMMARY && isCopy(each, other));
		const ofFile = kept.filter(({ document }) => file && document.file === file);
		if (!isCopied && ofFile.length < MAX_PASSAGES_PER_FILE) kept.push(each);
	}
	return kept.slice(0, MAX_PASSAGES);
}

/** The best passage of each of the best documents. Among equals the newer comes first. */
export function search(documents: readonly Document[], query: string): Passage[] {
	const patterns = patternsOf(query);
	// No passage can beat the sum of its document's words, so the reading stops once that bound is too low.
	const candidates = candidatesFor(documents, patterns)
		.map((candidate) => ({ ...candidate, bound: sum(candidate.terms, (term) => term.weight) }))
		.sort((a, b) => b.bound - a.bound);
	let best: Passage[] = [];
	for (const { document, terms, bound } of candidates.slice(0, MAX_WORD_SCANS / patterns.length)) {
		if (bound <= (best[MAX_PASSAGES - 1]?.score ?? 0)) break;
		best = withPassage(best, bestPassage(document, terms));
	}
	const isSummary = ({ document }: Passage): number => Number(document.source === EARLIER_SUMMARY);
	const good = best.filter(({ score }) => score >= (best[0]?.score ?? 0) * MIN_SHARE_OF_BEST);
	return good.sort((a, b) => isSummary(a) - isSummary(b));
}
