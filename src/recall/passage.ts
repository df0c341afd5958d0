// The text around a match, in whole lines where those are not too long.
import { slice, unbreakableAround } from "../text.ts";

export interface Passage {
	offset: number;
	text: string;
}

/** A fact tends to follow the words that name it. */
const SHARE_BEFORE = 0.3;
/** How far the end of a line is looked for. */
const LINE_REACH = 120;

/** About `chars` characters. What one side of the match cannot use goes to the other. */
export function passageAround(text: string, from: number, to: number, chars: number): Passage {
	const spare = Math.max(0, chars - (to - from));
	const roughStart = Math.max(0, Math.min(from - Math.floor(spare * SHARE_BEFORE), text.length - chars));
	const roughEnd = Math.min(text.length, Math.max(to, roughStart + chars));
	const before = text.slice(Math.max(0, roughStart - LINE_REACH), roughStart);
	const lineStart = roughStart - before.length + before.lastIndexOf("\n") + 1;
	const lineEnd = roughEnd + `${text.slice(roughEnd, roughEnd + LINE_REACH)}\n`.indexOf("\n");
	const offset = unbreakableAround(text, lineStart).start;
	return { offset, text: slice(text, offset, unbreakableAround(text, lineEnd).end).trimEnd() };
}
