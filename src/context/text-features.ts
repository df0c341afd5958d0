// What each character typically costs in tokens, going by the ones before it. No vocabulary is needed.

/** Tokens for each occurrence, fitted to o200k and Qwen3 on other text than the benchmark's. */
const TOKENS_PER = {
	word: 0.87,
	/** After a mark or a digit, or a hump of camelCase. */
	joinedWord: 0.63,
	letterOfLongWord: 0.22,
	furtherCapital: 0.26,
	/** These two are rare in words, and common in hashes and base64. */
	fourthConsonant: 0.52,
	lowerAfterCapitals: 3.4,
	mark: 1.1,
	furtherMark: 0.33,
	repeatedMark: 0.02,
	indent: 0.52,
	lineBreak: 1.3,
	han: 0.73,
	kana: 0.58,
	hangul: 0.7,
	accent: 2,
	otherLetter: 0.28,
	symbol: 0.9,
};

/** The parts on which tokenizers disagree are kept apart, so that each can be learned. */
export interface TextFeatures {
	/** Typical tokens of ASCII text, with numbers in groups of three digits. */
	plain: number;
	/** What numbers cost more where every digit is a token. */
	digits: number;
	/** Typical tokens of Chinese characters. */
	han: number;
	/** Typical tokens of every other script, and of symbols. */
	foreign: number;
}

type Kind = "lower" | "upper" | "digit" | "space" | "break" | "mark" | "other";

interface Char {
	kind: Kind;
	pattern?: RegExp;
	isConsonant?: boolean;
	isRepeat?: boolean;
}

/** All that the next character's cost depends on. */
interface ScanState {
	kind: Kind;
	/** How many of that kind in a row, counted only as far as it matters. */
	run: number;
	consonants: number;
}

const CHARS: readonly Char[] = [
	{ kind: "lower", pattern: /[aeiouy]/ },
	{ kind: "lower", pattern: /[a-z]/, isConsonant: true },
	{ kind: "upper", pattern: /[AEIOUY]/ },
	{ kind: "upper", pattern: /[A-Z]/, isConsonant: true },
	{ kind: "digit", pattern: /\d/ },
	{ kind: "space", pattern: /[ \t]/ },
	{ kind: "break", pattern: /[\r\n]/ },
	{ kind: "mark", pattern: /./ },
	{ kind: "mark", isRepeat: true },
	{ kind: "other" },
];
const MARK = 7;
const REPEATED_MARK = 8;
const OTHER = 9;
const LONG_WORD_LETTERS = 7;
const DIGITS_PER_GROUP = 3;

function after(before: ScanState, { kind, isConsonant }: Char): ScanState {
	const run = kind === before.kind ? before.run + 1 : 1;
	return {
		kind,
		run: kind === "digit" ? run % DIGITS_PER_GROUP : Math.min(run, kind === "lower" ? LONG_WORD_LETTERS + 1 : 3),
		consonants: isConsonant ? Math.min(before.consonants + 1, 4) : 0,
	};
}

function letterCost(before: ScanState, { kind, run }: ScanState): number {
	if (before.kind === "upper") {
		if (kind === "upper") return TOKENS_PER.furtherCapital;
		return before.run > 1 ? TOKENS_PER.lowerAfterCapitals : 0;
	}
	if (run > 1) return run > LONG_WORD_LETTERS ? TOKENS_PER.letterOfLongWord : 0;
	return before.kind === "space" || before.kind === "break" ? TOKENS_PER.word : TOKENS_PER.joinedWord;
}

function plainCost(before: ScanState, place: ScanState, { isRepeat }: Char): number {
	switch (place.kind) {
		case "lower":
		case "upper":
			return letterCost(before, place) + (place.consonants === 4 ? TOKENS_PER.fourthConsonant : 0);
		case "digit":
			// A space joins the word after it, but never a number.
			return place.run !== 1 ? 0 : before.kind === "space" ? 2 : 1;
		case "space":
			return place.run === 2 ? TOKENS_PER.indent : 0;
		case "break":
			return place.run === 1 && before.kind !== "mark" ? TOKENS_PER.lineBreak : 0;
		case "mark":
			return place.run === 1 ? TOKENS_PER.mark : isRepeat ? TOKENS_PER.repeatedMark : TOKENS_PER.furtherMark;
		default:
			return 0;
	}
}

function foreignCost(code: number): number {
	if (code < 0x250) return TOKENS_PER.accent;
	if (code < 0x2000) return TOKENS_PER.otherLetter;
	if (code >= 0x3000 && code < 0x3100) return TOKENS_PER.kana;
	return code >= 0xac00 && code < 0xd800 ? TOKENS_PER.hangul : TOKENS_PER.symbol;
}

/** Opening a session reads all its text, so the rules are worked out once for every place and character. */
function tabulate(): { next: Uint16Array; plain: Float64Array; digits: Uint8Array } {
	const places: ScanState[] = [{ kind: "break", run: 1, consonants: 0 }];
	const rows = new Map<string, number>();
	const steps: { next: number; plain: number; digits: number }[] = [];
	for (const before of places) {
		for (const char of CHARS) {
			const place = after(before, char);
			const key = `${place.kind} ${place.run} ${place.consonants}`;
			if (!rows.has(key)) rows.set(key, (places.push(place) - 1) * CHARS.length);
			const digits = Number(place.kind === "digit" && place.run !== 1);
			steps.push({ next: rows.get(key) ?? 0, plain: plainCost(before, place, char), digits });
		}
	}
	return {
		next: Uint16Array.from(steps, (step) => step.next),
		plain: Float64Array.from(steps, (step) => step.plain),
		digits: Uint8Array.from(steps, (step) => step.digits),
	};
}

const STEPS = tabulate();
/** By ASCII code, and from 128 on for a character that repeats the one before. */
const COLUMNS = Uint8Array.from({ length: 256 }, (_, code) => {
	const column = CHARS.findIndex(({ pattern }) => pattern?.test(String.fromCharCode(code % 128)));
	return code >= 128 && column === MARK ? REPEATED_MARK : column;
});
/** V8 has many forms of string, and looking the method up on each is most of the work. */
const { charCodeAt } = String.prototype;

export function textFeaturesOf(text: string): TextFeatures {
	const { next, plain: plainCosts, digits: digitCosts } = STEPS;
	let plain = 0;
	let digits = 0;
	let han = 0;
	let foreign = 0;
	let row = 0;
	let previous = 0;
	for (let at = 0, end = text.length; at < end; at++) {
		const code = charCodeAt.call(text, at);
		let step = row + OTHER;
		if (code < 128) step = row + (COLUMNS[code + Number(code === previous) * 128] as number);
		else if (code >= 0x3400 && code < 0xa000) han += TOKENS_PER.han;
		else foreign += foreignCost(code);
		plain += plainCosts[step] as number;
		digits += digitCosts[step] as number;
		row = next[step] as number;
		previous = code;
	}
	return { plain, digits, han, foreign };
}
