// A query's words as patterns that ignore case and accents.
import { literalPattern } from "../text.ts";

const MAX_QUERY_WORDS = 12;
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const MARKS = /[\u0300-\u036f]/g;
/** Unicode does not decompose these. */
const STROKED_LETTERS: Record<string, string> = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i" };
const WORD = /[\p{L}\p{N}\p{M}_]+|\p{Extended_Pictographic}/gu;

function partsOf(word: string): string[] {
	if (!UNSPACED_SCRIPT.test(word)) return word.split(/(?<=[a-z])(?=[A-Z])|_/);
	return Array.from(new Intl.Segmenter(undefined, { granularity: "word" }).segment(word), ({ segment }) => segment);
}

/** A path, a name in camelCase or a run of Chinese counts whole, which ranks an exact match first, and in its parts. */
function wordsOf(query: string): string[] {
	const wholes = query.split(/\s+/).map((token) => token.replace(/^\p{P}{1,9}|\p{P}{1,9}$/gu, "") || token);
	const parts = wholes.flatMap((whole) => (whole.match(WORD) ?? []).flatMap(partsOf));
	const unique = new Map([...wholes, ...parts].filter(Boolean).map((word) => [word.toLowerCase(), word]));
	// Of too many words the short ones go, as they tend to be the common ones.
	return [...unique.values()].sort((a, b) => Buffer.byteLength(b) - Buffer.byteLength(a)).slice(0, MAX_QUERY_WORDS);
}

/** The `i` flag folds one character to one, so ß and the Turkish i need their other spellings named. */
function spellings(word: string): string[] {
	const lower = word.toLowerCase();
	const forms = [word, word.toUpperCase(), lower.replaceAll("ss", "ß"), word.replaceAll("İ", "i")];
	const all = forms.flatMap((form) => [form.normalize("NFC"), form.normalize("NFD")]);
	return [...new Map(all.reverse().map((form) => [form.toLowerCase(), form])).values()];
}

function withoutAccents(text: string): string {
	return text.replace(
		/[\u00c0-\u052f\u1e00-\u1fff]/g,
		(letter) => STROKED_LETTERS[letter.toLowerCase()] ?? letter.normalize("NFD").replace(MARKS, ""),
	);
}

/** For each bare letter of the Latin, Greek and Cyrillic scripts, its accented forms. */
const ACCENTED = Map.groupBy(
	[...Array(0x2000).keys()]
		.map((code) => String.fromCharCode(code))
		.filter((letter) => withoutAccents(letter) !== letter),
	(letter) => withoutAccents(letter).toLowerCase(),
);

/** The history is searched as it is stored, so the pattern has to allow every accent. */
function withAnyAccents(word: string): string {
	const letters = Array.from(withoutAccents(word).replace(MARKS, ""), (letter) => {
		const forms = /\p{L}/u.test(letter) && ACCENTED.get(letter.toLowerCase());
		return forms ? `[${letter}${forms.join("")}][\\u0300-\\u036f]{0,2}` : literalPattern(letter);
	});
	return letters.join("") || literalPattern(word);
}

export function patternsOf(query: string): RegExp[] {
	return wordsOf(query).map((word) => {
		const literals = new Set(spellings(word).map(withAnyAccents));
		// Unicode mode is several times slower, and only letters beyond the basic plane need it.
		return new RegExp([...literals].join("|"), /[\u{10000}-\u{10ffff}]/u.test(word) ? "giu" : "gi");
	});
}
