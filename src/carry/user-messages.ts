// The user's messages, fitted into one budget.

import { sum } from "../values.ts";
import { type Content, type Line, lineTokens, type Quote, shortened } from "./lines.ts";
import type { UserInput } from "./user-inputs.ts";

export type UserMessages = Record<"earlier" | "stopped" | "running", Content>;

/** One text that asks for room, and the tokens that it has got. */
interface Piece extends Quote {
	id: string;
	tokens: number;
}

interface Pieces {
	input: UserInput;
	reply: Piece[];
	/** Empty where the context keeps the message. */
	message: Piece[];
	files: Piece[];
	answer: Piece[];
}

/** Less of a long text is not worth its place. */
const MIN_TOKENS = 160;
/** Some extensions send a message every run. */
const MAX_EXTENSION_MESSAGES = 4;
/** An earlier message says less on its own the shorter it is, so this many of the shortest come with the reply's end. */
const EARLIER_REPLIES = 6;
const EARLIER_REPLY_TOKENS = 250;
/** A question and its options come at the end of a reply, and what the agent did about a message at the start of the next. */
const HEAD_SHARES: Partial<Record<Quote["tag"], number>> = { "assistant-said": 0.2, "assistant-answered": 1 };

function piecesOf(input: UserInput): Pieces {
	const { id, tag, text, asked, attachments, isKept, phase, isRecent, steering } = input;
	return {
		input,
		reply: asked ? [{ ...asked, tag: "assistant-said", tokens: 0 }] : [],
		message: isKept ? [] : [{ id, tag, text, tokens: 0 }],
		answer: steering?.answer ? [{ ...steering.answer, tag: "assistant-answered", tokens: 0 }] : [],
		files:
			isKept || !(phase || isRecent)
				? []
				: attachments.map((file) => ({ id, tag: "attached-file", text: file, tokens: 0 })),
	};
}

/** Who gets room in which order, and how much each at most. */
function rounds(all: readonly Pieces[], budget: number): [pieces: Piece[], most: number][] {
	const first = all[0]?.message ?? [];
	const open = all.filter(({ input }) => input.phase);
	const { own = [], others = [] } = Object.groupBy(open, ({ input }) =>
		input.tag === "extension-said" ? "others" : "own",
	);
	const earlier = all.filter(({ input }) => !input.phase).reverse();
	const withQuestion = ({ input, message, reply }: Pieces): Piece[] =>
		input.tag === "said-in-dialog" ? [...message, ...reply] : message;
	const shortest = earlier
		.filter(({ reply }) => reply.length > 0)
		.sort((a, b) => a.input.text.length - b.input.text.length);
	const recent = earlier.filter(({ input }) => input.isRecent);
	const longRecent = recent.flatMap(({ message }) => message).filter((piece) => lineTokens(piece) > MIN_TOKENS);
	return [
		[[...first, ...open.toReversed().flatMap(({ message, reply }) => [...message, ...reply])], MIN_TOKENS],
		[own.flatMap(({ reply }) => reply), budget / 8],
		[own.flatMap(({ message }) => message), budget],
		[longRecent, budget / 2 / longRecent.length],
		[earlier.flatMap(withQuestion), MIN_TOKENS],
		[open.toReversed().flatMap(({ answer }) => answer), MIN_TOKENS],
		[longRecent, budget],
		[[...open.flatMap(({ reply }) => reply), ...others.toReversed().flatMap(({ message }) => message)], budget / 4],
		[[...open, ...recent].flatMap(({ files }) => files), budget / 2],
		[shortest.slice(0, EARLIER_REPLIES).flatMap(({ reply }) => reply), EARLIER_REPLY_TOKENS],
		[first, budget],
		[earlier.flatMap(({ message }) => message), budget / 8],
	];
}

function lineOf({ tag, text, id, tokens }: Piece): Line {
	const room = tokens - lineTokens({ tag, text: "" });
	return { tag, text: shortened(text, room, id, HEAD_SHARES[tag]) };
}

function contentOf(all: readonly Pieces[]): Content {
	const staying = all.filter(({ message }) => message.every(({ tokens }) => tokens > 0));
	const lines = staying.flatMap(({ input: { stop, isKept, steering }, reply, message, files, answer }) => [
		...[...reply, ...message, ...files].filter(({ tokens }) => tokens > 0).map(lineOf),
		...(steering ? [steering.age] : []),
		...answer.filter(({ tokens }) => tokens > 0).map(lineOf),
		...(stop && !isKept ? [stop] : []),
	]);
	return { lines, leftOut: all.length - staying.length };
}

export function userMessagesWithin(inputs: readonly UserInput[], budget: number): UserMessages {
	const stale = new Set(inputs.filter(({ tag }) => tag === "extension-said").slice(0, -MAX_EXTENSION_MESSAGES));
	const all = inputs.filter((input) => !stale.has(input)).map(piecesOf);
	let room =
		budget -
		Math.min(
			budget / 8,
			sum(inputs, ({ stop, steering }) => sum([stop, steering?.age], (note) => (note ? lineTokens(note) : 0))),
		);
	for (const [pieces, most] of rounds(all, budget)) {
		for (const piece of pieces) {
			const whole = lineTokens(piece);
			const tokens = Math.floor(Math.min(whole, most, piece.tokens + room));
			if (tokens <= piece.tokens || tokens < Math.min(whole, MIN_TOKENS)) continue;
			room -= tokens - piece.tokens;
			piece.tokens = tokens;
		}
	}
	const { earlier = [], stopped = [], running = [] } = Object.groupBy(all, ({ input }) => input.phase ?? "earlier");
	return { earlier: contentOf(earlier), stopped: contentOf(stopped), running: contentOf(running) };
}
