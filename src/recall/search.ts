// Ranks passages by scanning the text itself: there is no index to build, store or outdate.
import { slice } from "../text.ts";
import { sum } from "../values.ts";
import type { Document } from "./documents.ts";
import { patternsOf } from "./query.ts";

export interface Passage {
	document: Document;
	offset: number;
	text: string;
	score: number;
}

interface Term {
	pattern: RegExp;
	/** Higher for a word that few documents hold. */
	weight: number;
}

interface Hit {
	at: number;
	end: number;
	term: Term;
	weight: number;
}

export const MOST_PASSAGES = 6;
const PASSAGE_CHARS = 700;
/** Words this close together count towards one passage. */
const NEAR_CHARS = 400;
/** A word in the same document but far from the passage, and a match inside a longer word, count for less. */
const FAR_SHARE = 0.3;
const PARTIAL_SHARE = 0.6;
/** Bounds on the close reading, for queries of nothing but common words. */
const MOST_ANCHORS = 60;
const MOST_CLOSE_READINGS = 400;
const LETTER = /[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\p{N}]/u;

function* hitsOf(term: Term, text: string): Generator<Hit> {
	for (const { index: at, 0: found } of text.matchAll(term.pattern)) {
		const end = at + found.length;
		const isPartial = LETTER.test(text[at - 1] ?? "") || LETTER.test(text[end] ?? "");
		yield { at, end, term, weight: term.weight * (isPartial ? PARTIAL_SHARE : 1) };
	}
}

/** The best hit of a term around an anchor. */
function nearest(term: Term, text: string, anchor: Hit): Hit | undefined {
	const start = Math.max(0, anchor.at - NEAR_CHARS);
	const distance = (hit: Hit): number => Math.abs(hit.at - anchor.at);
	return Array.from(hitsOf(term, text.slice(start, anchor.end + NEAR_CHARS)))
		.map((hit) => ({ ...hit, at: hit.at + start, end: hit.end + start }))
		.sort((a, b) => b.weight - a.weight || distance(a) - distance(b))[0];
}

/** The places worth a close look: the hits of whichever words are scarce in this text, rarest word first. */
function anchorsIn(text: string, terms: readonly Term[]): Hit[] {
	const perTerm = terms.map((term) => {
		const hits: Hit[] = [];
		for (const hit of hitsOf(term, text)) if (hits.push(hit) > MOST_ANCHORS) break;
		return hits;
	});
	const scarcestFirst = perTerm.slice(1).sort((a, b) => a.length - b.length);
	const rarest = perTerm[0] ?? [];
	const ordered = rarest.length > MOST_ANCHORS ? [...scarcestFirst, rarest] : [rarest, ...scarcestFirst];
	return ordered.flat().slice(0, MOST_ANCHORS);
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
	const margin = Math.max(80, Math.floor((PASSAGE_CHARS - (best.to - best.from)) / 2));
	const offset = Math.max(0, best.from - margin);
	return { document, offset, text: slice(text, offset, best.to + margin), score: best.score };
}

/** The best passage of each of the best documents. Among equals the newer comes first. */
export function search(documents: readonly Document[], query: string): Passage[] {
	const found = new Map<Document, Term[]>();
	const terms = patternsOf(query).map((pattern) => ({ pattern, weight: 0 }));
	for (let at = documents.length - 1; at >= 0; at--) {
		const document = documents[at] as Document;
		const present = terms.filter(({ pattern }) => document.text.search(pattern) >= 0);
		if (present.length > 0) found.set(document, present);
	}
	for (const term of terms) {
		const holders = sum([...found.values()], (present) => Number(present.includes(term)));
		term.weight = Math.log(1 + (documents.length - holders + 0.5) / (holders + 0.5));
	}

	// No passage can beat the sum of its document's words, so the reading stops once that bound is too low.
	const candidates = Array.from(found, ([document, present]) => {
		present.sort((a, b) => b.weight - a.weight);
		return { document, present, bound: sum(present, (term) => term.weight) };
	}).sort((a, b) => b.bound - a.bound);
	let best: Passage[] = [];
	for (const { document, present, bound } of candidates.slice(0, MOST_CLOSE_READINGS)) {
		if (bound <= (best[MOST_PASSAGES - 1]?.score ?? 0)) break;
		const passage = bestPassage(document, present);
		// A file read five times would otherwise fill the list.
		if (best.some((other) => other.text === passage.text)) continue;
		best = [...best, passage].sort((a, b) => b.score - a.score).slice(0, MOST_PASSAGES);
	}
	return best;
}
