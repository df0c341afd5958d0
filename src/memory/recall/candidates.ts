// Which documents hold which of a query's words, and how much each word counts.
import { sum } from "../../values.ts";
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

/** A history up to this size is read in full for every word. */
const SAMPLE_CHARS = 2_000_000;
const RARE_SHARE = 0.1;

function holds({ text }: Document, pattern: RegExp): boolean {
	return text.search(pattern) >= 0;
}

/**
 * Newest first. Reading a long history once for each word would be slow, so a sample tells which words
 * are rare, and a single pass for those finds the documents that can rank high.
 */
export function candidatesFor(documents: readonly Document[], patterns: readonly RegExp[]): Candidate[] {
	const stride = Math.ceil(sum(documents, ({ text }) => text.length) / SAMPLE_CHARS);
	// A multiplicative hash, because a plain stride would fall in step with the call-and-result rhythm.
	const sample = new Set(documents.filter((_, at) => ((at * 0.618_033_988_75) % 1) * stride < 1));
	const terms = patterns
		.map((pattern) => ({
			pattern,
			weight: 0,
			share: sum([...sample], (each) => Number(holds(each, pattern))) / sample.size,
		}))
		.sort((a, b) => a.share - b.share);
	const rare = terms.filter(({ share }, at) => share < RARE_SHARE || at === 0);
	const flags = rare.some(({ pattern }) => pattern.unicode) ? "iu" : "i";
	const anyRare = new RegExp(rare.map(({ pattern }) => pattern.source).join("|"), flags);

	const candidates = documents
		.filter((document) => sample.has(document) || holds(document, anyRare))
		.map((document) => ({ document, terms: terms.filter(({ pattern }) => holds(document, pattern)) }))
		.filter((candidate) => candidate.terms.length > 0);
	for (const term of terms) {
		const holders = rare.includes(term)
			? sum(candidates, (candidate) => Number(candidate.terms.includes(term)))
			: term.share * documents.length;
		term.weight = Math.log(1 + (documents.length - holders + 0.5) / (holders + 0.5));
	}
	for (const candidate of candidates) candidate.terms.sort((a, b) => b.weight - a.weight);
	return candidates.reverse();
}
