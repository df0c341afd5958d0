// Finds the places that match a query best, by BM25. It scans the text itself: there is no index to build or outdate.

import { sum } from "../values.ts";
import type { Document } from "./documents.ts";
import { patternsOf } from "./query.ts";

export interface Match {
	document: Document;
	/** From the first of the words that count to the last. */
	from: number;
	to: number;
	/** Which of the query's words it has, a bit for each. */
	words: number;
	score: number;
}

interface Term {
	pattern: RegExp;
	bit: number;
	/** It is nowhere at the start of a word, so it counts within one. */
	isInfix: boolean;
	/** It has been met within a word. If not, a second scan would be in vain. */
	isMetWithin?: boolean;
	/** BM25's inverse document frequency, with a cell as the document. */
	weight: number;
}

/** A document in cells of equal length, each with a bit for every word in it. */
interface Scanned {
	document: Document;
	cells: Uint16Array;
	/** The words in its command or path, which count for all of it. */
	inOrigin: number;
}

/** BM25's usual constants. */
const K1 = 1.2;
const B = 0.75;
/** Words count together within two cells. */
const CELL_CHARS = 200;
/** A match in a long entry is shown with about this much around it, which counts as its length. */
const CONTEXT_CHARS = 300;
/** A model's words often come from several lines. One within this many cells of a match counts for this share. */
const NEARBY = { cells: 5, share: 0.35 };
/** A match on a line this long, as in a source map or a bundle, counts for this share. Its source reads better. */
const LONG_LINE = { chars: 2000, share: 0.6 };
/** These two bound the time that common words take. */
const MAX_PLACES = 500;
const MAX_HITS_OF_A_WORD = 6;
const LETTER = /[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}]/u;

/** It may be the start of a longer word, or a part of a camelCase name, but no part of a longer number. */
function standsAlone(text: string, start: number, end: number): boolean {
	const [before = "", first = "", last = "", after = ""] = [text[start - 1], text[start], text[end - 1], text[end]];
	const isHump = first !== first.toLowerCase() && before !== before.toUpperCase();
	const isInWord = LETTER.test(before) && LETTER.test(first) && !isHump;
	return !isInWord && !/^\d\d$/.test(before + first) && !/^\d\d$/.test(last + after);
}

/** Where the term is next, or -1. */
function nextHit(term: Term, text: string, from: number): number {
	const { pattern, isInfix } = term;
	pattern.lastIndex = from;
	for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
		// A search that starts within a surrogate pair steps back to its first half.
		if (match.index < from) continue;
		if (isInfix || standsAlone(text, match.index, pattern.lastIndex)) return match.index;
		term.isMetWithin = true;
	}
	return -1;
}

/** Marks the cells that hold the term, and returns how many there are. */
function mark(term: Term, all: readonly Scanned[]): number {
	let count = 0;
	for (const scanned of all) {
		const { document, cells } = scanned;
		if (nextHit(term, document.origin, 0) >= 0) {
			scanned.inOrigin |= term.bit;
			count++;
		}
		for (let at = nextHit(term, document.text, 0); at >= 0; count++) {
			const cell = Math.floor(at / CELL_CHARS);
			cells[cell] = (cells[cell] ?? 0) | term.bit;
			at = nextHit(term, document.text, (cell + 1) * CELL_CHARS);
		}
	}
	return count;
}

/** The run of hits in this cell and the next that scores best. */
function bestRun({ document, cells, inOrigin }: Scanned, cell: number, terms: readonly Term[]): Match {
	const start = Math.max(0, cell * CELL_CHARS - 1);
	// A word that begins in the second cell may end behind it.
	const text = document.text.slice(start, start + 3 * CELL_CHARS);
	const hits: { term: Term; at: number; end: number }[] = [];
	for (const term of terms) {
		let at = nextHit(term, text, Math.min(cell, 1));
		for (let left = MAX_HITS_OF_A_WORD; left > 0 && at >= 0 && at <= 2 * CELL_CHARS; left--) {
			hits.push({ term, at: start + at, end: start + term.pattern.lastIndex });
			at = nextHit(term, text, term.pattern.lastIndex);
		}
	}
	hits.sort((a, b) => a.at - b.at);
	const nearby = cells.subarray(Math.max(0, cell - NEARBY.cells), cell + 2 + NEARBY.cells).reduce((a, b) => a | b, 0);
	const around = document.text.slice(Math.max(0, start - LONG_LINE.chars / 2)).slice(0, LONG_LINE.chars);
	const share = around.length === LONG_LINE.chars && !around.includes("\n") ? LONG_LINE.share : 1;
	const matchOf = (run: typeof hits): Match => {
		const [from, to] = [run[0]?.at ?? 0, run.at(-1)?.end ?? 0];
		const length = Math.min(document.text.length, to - from + CONTEXT_CHARS);
		const damping = K1 * (1 - B + (B * length) / (CELL_CHARS + CONTEXT_CHARS));
		const words = run.reduce((bits, { term }) => bits | term.bit, inOrigin);
		// Each word counts once. Code repeats a name without being more about it.
		const score = (weightOf(words, terms) * (K1 + 1)) / (1 + damping);
		return { document, from, to, words, score: share * (score + NEARBY.share * weightOf(nearby & ~words, terms)) };
	};
	let best = matchOf([]);
	for (const first of hits.keys()) {
		let words = 0;
		for (let last = first; last < hits.length; last++) {
			const bit = hits[last]?.term.bit ?? 0;
			const match = words & bit ? best : matchOf(hits.slice(first, last + 1));
			words |= bit;
			if (match.score > best.score) best = match;
		}
	}
	return best;
}

function weightOf(words: number, terms: readonly Term[]): number {
	return sum(terms, ({ bit, weight }) => (words & bit ? weight : 0));
}

/** Best first, and among equals the newest. Places in one document may overlap. */
export function search(documents: readonly Document[], query: string): Match[] {
	const all = documents.toReversed().map((document) => ({
		document,
		cells: new Uint16Array(Math.ceil(document.text.length / CELL_CHARS)),
		inOrigin: 0,
	}));
	const total = sum(all, ({ cells }) => cells.length);
	const terms: Term[] = patternsOf(query).map((pattern, at) => ({ pattern, bit: 1 << at, isInfix: false, weight: 0 }));
	for (const term of terms) {
		let count = mark(term, all);
		term.isInfix = count === 0 && term.isMetWithin === true;
		if (term.isInfix) count = mark(term, all);
		term.weight = Math.log(1 + (Math.max(0, total - count) + 0.5) / (count + 0.5));
	}
	// The words' weights alone pick the places that are worth a close look.
	const weights = Array.from({ length: 1 << terms.length }, (_, words) => weightOf(words, terms));
	const places: { scanned: Scanned; cell: number; weight: number }[] = [];
	for (const scanned of all) {
		const { cells, inOrigin } = scanned;
		for (let cell = 0; cell < cells.length; cell++) {
			const words = (cells[cell] ?? 0) | (cells[cell + 1] ?? 0) | inOrigin;
			if (cells[cell] || (cell === 0 && inOrigin)) places.push({ scanned, cell, weight: weights[words] ?? 0 });
		}
	}
	return places
		.sort((a, b) => b.weight - a.weight || Math.min(a.scanned.cells.length, 3) - Math.min(b.scanned.cells.length, 3))
		.slice(0, MAX_PLACES)
		.map(({ scanned, cell }) => bestRun(scanned, cell, terms))
		.sort((a, b) => b.score - a.score);
}
