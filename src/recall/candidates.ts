// Which documents hold which of a query's words, and how much each word counts.

import { sum } from "../values.ts";
import type { Document } from "./documents.ts";

export interface Term {
	pattern: RegExp;
	/** Higher for a word that few documents hold. */
	weight: number;
}

export interface Candidate {
	document: Document;
	/** The words that it holds, rarest first. */
	terms: Term[];
}

/** Newest first. */
export function candidatesFor(documents: readonly Document[], patterns: readonly RegExp[]): Candidate[] {
	const terms = patterns.map((pattern) => ({ pattern, weight: 0 }));
	const candidates = documents
		.map((document) => ({ document, terms: terms.filter(({ pattern }) => document.text.search(pattern) >= 0) }))
		.filter((candidate) => candidate.terms.length > 0);
	for (const term of terms) {
		const holders = sum(candidates, (candidate) => Number(candidate.terms.includes(term)));
		term.weight = Math.log(1 + (documents.length - holders + 0.5) / (holders + 0.5));
	}
	for (const candidate of candidates) candidate.terms.sort((a, b) => b.weight - a.weight);
	return candidates.reverse();
}
