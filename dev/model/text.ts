const WORDS = (
	"const return value index await import export function string number buffer stream parse token branch " +
	"result error config render update handler module queue cursor offset length widget schema"
).split(" ");

/** A seeded generator of numbers in [0, 1). */
export function seededRandom(seed: number): () => number {
	let state = Math.imul(seed + 1, 2654435761) >>> 0 || 1;
	return () => {
		state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
		return state / 2 ** 32;
	};
}

/** Exactly `chars` characters of code-like lines, the same for the same seed. */
export function filler(chars: number, seed = 0): string {
	const random = seededRandom(seed);
	let text = "";
	for (let word = 1; text.length < chars; word++) {
		text += WORDS[Math.floor(random() * WORDS.length)] + (word % 12 === 0 ? "\n" : " ");
	}
	return text.slice(0, chars);
}

/** A well-formed summary that remembers nothing of the conversation. */
export function blankSummary(chars = 400, seed = 0): string {
	const head = `## Goal\nScripted summary ${seed}.\n\n## Progress\n- Some.\n\n## Next Steps\n1. Go on.\n\n## Critical Context\n`;
	return head + filler(Math.max(0, chars - head.length), seed);
}
