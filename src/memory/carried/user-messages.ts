// Messages fitted into a budget: the finished ones, and those of the running request.
import { sum } from "../../values.ts";
import { type Content, type Line, lineTokens, MARKER_TOKENS, type Quote, shortened, tokensByBytes } from "./lines.ts";
import { endsInQuestion, type UserInput } from "./user-inputs.ts";

interface Candidate extends UserInput {
	tokens: number;
	/** The first request and the newest messages get more room, and go last. */
	isFavoured: boolean;
}

/** Nothing is shortened below this while there is a message left to drop instead. */
const MIN_MESSAGE_TOKENS = 160;
const FAVOURED_SIZE_FACTOR = 3;
const FAVOURED_NEWEST_MESSAGES = 3;
/** Some extensions send a message every run. */
const MAX_EXTENSION_MESSAGES = 4;
/** For the questions that finished messages answered: each of them, and all together. */
const QUESTION_TOKENS = 350;
const QUESTIONS_SHARE = 1 / 6;
/** An approved plan is often long, and all of it is the task. */
const PROPOSAL_SHARE = 1 / 4;
const MAX_EXTENSION_SHARE = 1 / 2;
/** A question and its options come at the end of a reply. */
const QUESTION_HEAD_SHARE = 0.2;

function roomFor(candidate: Candidate, cap: number): number {
	return Math.min(candidate.tokens, candidate.isFavoured ? cap * FAVOURED_SIZE_FACTOR : cap);
}

function cost(candidates: readonly Candidate[], cap: number): number {
	return sum(
		candidates,
		(each) => roomFor(each, cap) + lineTokens({ tag: each.tag, text: "" }) + (each.stop ? lineTokens(each.stop) : 0),
	);
}

/** Repeats go first, then long pastes, then short messages, each oldest first; the first request is never dropped. */
function dropOrder(candidates: readonly Candidate[]): Candidate[] {
	const keyOf = ({ text, asked }: Candidate): string => (asked && endsInQuestion(asked.text) ? asked.id : "") + text;
	const latest = new Map(candidates.map((candidate) => [keyOf(candidate), candidate]));
	const rank = (candidate: Candidate): number => {
		if (latest.get(keyOf(candidate)) !== candidate) return 0;
		if (candidate.isFavoured) return 3;
		return candidate.tokens > MIN_MESSAGE_TOKENS ? 1 : 2;
	};
	return candidates.slice(1).sort((a, b) => rank(a) - rank(b));
}

function dropToFit(candidates: readonly Candidate[], budget: number): Candidate[] {
	const kept = new Set(candidates);
	let excess = cost(candidates, MIN_MESSAGE_TOKENS) - budget;
	for (const candidate of dropOrder(candidates)) {
		const isNewest = candidate === candidates.at(-1);
		if (excess <= 0 || (isNewest && cost([...kept], MIN_MESSAGE_TOKENS / FAVOURED_SIZE_FACTOR) <= budget)) break;
		kept.delete(candidate);
		excess -= cost([candidate], MIN_MESSAGE_TOKENS);
	}
	return [...kept];
}

/** The largest size per message at which all of them fit. */
function largestCap(candidates: readonly Candidate[], budget: number): number {
	let [fits, tooLarge] = [MARKER_TOKENS, Math.max(Math.floor(budget), MARKER_TOKENS) + 1];
	while (tooLarge - fits > 1) {
		const cap = Math.floor((fits + tooLarge) / 2);
		if (cost(candidates, cap) <= budget) fits = cap;
		else tooLarge = cap;
	}
	return fits;
}

/** The line of each message that stays, in order. One that the context keeps has none. */
function fitted(words: readonly UserInput[], budget: number): Map<UserInput, Line[]> {
	const said = words.filter(({ isKept }) => !isKept);
	const candidates = said.map((each, at): Candidate => {
		return {
			...each,
			tokens: tokensByBytes(each.text),
			isFavoured: at === 0 || at >= said.length - FAVOURED_NEWEST_MESSAGES,
		};
	});
	const staying = new Set(dropToFit(candidates, budget));
	const cap = largestCap([...staying], budget);
	const lines = new Map<UserInput, Line[]>();
	for (const [at, each] of candidates.entries()) {
		const text = shortened(each.text, roomFor(each, cap), each.id);
		if (staying.has(each))
			lines.set(said[at] as UserInput, [{ tag: each.tag, text }, ...(each.stop ? [each.stop] : [])]);
	}
	for (const each of words) if (each.isKept) lines.set(each, []);
	return lines;
}

/** Adds the replies that short messages answer, as far as `room` goes: questions before proposals, new before old. */
function addQuestions(lines: Map<UserInput, Line[]>, room: number, maxEach: number): void {
	const isQuestion = ({ tag, asked }: UserInput): number => Number(tag !== "said" || endsInQuestion(asked?.text ?? ""));
	let left = room;
	for (const words of [...lines.keys()].reverse().sort((a, b) => isQuestion(b) - isQuestion(a))) {
		if (!words.asked) continue;
		const most = words.tag === "extension-said" ? room : maxEach;
		const tokens = Math.min(most, left - lineTokens({ tag: "assistant-said", text: "" }));
		if (tokens < Math.min(3 * MARKER_TOKENS, tokensByBytes(words.asked.text))) continue;
		const line: Quote = {
			tag: "assistant-said",
			text: shortened(words.asked.text, tokens, words.asked.id, QUESTION_HEAD_SHARE),
		};
		lines.get(words)?.unshift(line);
		left -= lineTokens(line);
	}
}

function tokensIn(lines: Map<UserInput, Line[]>): number {
	return sum([...lines.values()].flat(), lineTokens);
}

function contentOf(words: readonly UserInput[], lines: Map<UserInput, Line[]>): Content {
	return {
		lines: words.flatMap((each) => lines.get(each) ?? []),
		leftOut: sum(words, (each) => Number(!lines.has(each))),
	};
}

function withFewFromExtensions(inputs: readonly UserInput[]): UserInput[] {
	const stale = new Set(inputs.filter(({ tag }) => tag === "extension-said").slice(0, -MAX_EXTENSION_MESSAGES));
	return inputs.filter((each) => !stale.has(each));
}

export function earlierMessageLines(all: readonly UserInput[], budget: number): Content {
	const words = withFewFromExtensions(all.filter(({ phase }) => !phase));
	const wanted = sum(words, ({ asked }) =>
		asked ? Math.min(QUESTION_TOKENS, lineTokens({ tag: "assistant-said", ...asked })) : 0,
	);
	const lines = fitted(words, budget - Math.min(wanted, budget * QUESTIONS_SHARE));
	// A small budget that the messages leave unused may as well hold one whole question.
	const room = Math.min(budget - tokensIn(lines), Math.max(budget * QUESTIONS_SHARE, 2 * QUESTION_TOKENS));
	addQuestions(lines, room, QUESTION_TOKENS);
	return contentOf(words, lines);
}

/** The user's words come first, then those of extensions, the proposal that they answer, and the attached files. */
export function openRequestLines(all: readonly UserInput[], budget: number): Record<"stopped" | "running", Content> {
	const words = withFewFromExtensions(all.filter(({ phase }) => phase));
	const { user = [], extension = [] } = Object.groupBy(words, ({ tag }) =>
		tag === "extension-said" ? "extension" : "user",
	);
	// An extension's message is why the agent is running, so even beside the longest request it keeps a few lines.
	const lines = fitted(user, budget - Math.min(extension.length * MIN_MESSAGE_TOKENS, budget * PROPOSAL_SHARE));
	const left = Math.min(budget - tokensIn(lines), user.length > 0 ? budget * MAX_EXTENSION_SHARE : budget);
	for (const [input, own] of fitted(extension, left)) lines.set(input, own);
	addQuestions(lines, Math.min(budget - tokensIn(lines), budget * PROPOSAL_SHARE), budget);
	const files = [...lines].flatMap(([{ id, attachments, isKept }, own]) =>
		isKept ? [] : attachments.map((text) => ({ id, text, own })),
	);
	let room = budget - tokensIn(lines);
	for (const [at, { id, text, own }] of files.sort((a, b) => a.text.length - b.text.length).entries()) {
		const share = room / (files.length - at) - lineTokens({ tag: "attached-file", text: "" });
		const line: Quote = { tag: "attached-file", text: shortened(text, share, id) };
		if (share < Math.min(MIN_MESSAGE_TOKENS, tokensByBytes(text))) continue;
		own.splice(typeof own.at(-1) === "string" ? -1 : own.length, 0, line);
		room -= lineTokens(line);
	}
	const { stopped = [], running = [] } = Object.groupBy(words, ({ phase }) => phase ?? "running");
	return { stopped: contentOf(stopped, lines), running: contentOf(running, lines) };
}
