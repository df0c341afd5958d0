// A query's words as patterns that ignore case and Unicode composition.
import { literalPattern } from "../../text.ts";

const MOST_WORDS = 12;
const MOST_QUERY_CHARS = 400;
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const WORD = /[\p{L}\p{N}\p{M}_]+|\p{Extended_Pictographic}/gu;

function partsOf(word: string): string[] {
	if (!UNSPACED_SCRIPT.test(word)) return [word];
	return Array.from(new Intl.Segmenter(undefined, { granularity: "word" }).segment(word), ({ segment }) => segment);
}

/** A path or a run of Chinese counts whole, which ranks an exact match first, and in its parts. */
function wordsOf(query: string): string[] {
	const wholes = query
		.slice(0, MOST_QUERY_CHARS)
		.split(/\s+/)
		.map((token) => token.replace(/^\p{P}+|\p{P}+$/gu, "") || token);
	const parts = wholes.flatMap((whole) => (whole.match(WORD) ?? []).flatMap(partsOf));
	const unique = new Map([...wholes, ...parts].filter(Boolean).map((word) => [word.toLowerCase(), word]));
	// Of too many words the short ones go, as they tend to be the common ones.
	return [...unique.values()].sort((a, b) => Buffer.byteLength(b) - Buffer.byteLength(a)).slice(0, MOST_WORDS);
}

/** The `i` flag folds one character to one, so ß and the Turkish i need their other spellings named. */
function spellings(word: string): string[] {
	const lower = word.toLowerCase();
	const forms = [word, word.toUpperCase(), lower.replaceAll("ss", "ß"), word.replaceAll("İ", "i")];
	const all = forms.flatMap((form) => [form.normalize("NFC"), form.normalize("NFD")]);
	return [...new Map(all.reverse().map((form) => [form.toLowerCase(), form])).values()];
}

export function patternsOf(query: string): RegExp[] {
	return wordsOf(query).map((word) => {
		const literals = spellings(word).map(literalPattern);
		// Unicode mode is several times slower, and only letters beyond the basic plane need it.
		return new RegExp(literals.join("|"), /[\u{10000}-\u{10ffff}]/u.test(word) ? "giu" : "gi");
	});
}
