// Whether an answer may replace history.

import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import { withoutSections } from "../log/tags.ts";
import { toolCallsOf } from "../messages.ts";
import { SummaryError } from "../providers/errors.ts";
import { oneLine } from "../text.ts";
import { askedChars, instructionFor, type SummaryOptions } from "./notes.ts";

/** How templates open and close reasoning, for servers that leave it in the text. */
const REASONING_MARKS: readonly [open: string, close: string][] = [
	["<think>", "</think>"],
	["<thinking>", "</thinking>"],
	["<thought>", "</thought>"],
	["<reasoning>", "</reasoning>"],
	["<analysis>", "</analysis>"],
	["<seed:think>", "</seed:think>"],
	["[THINK]", "[/THINK]"],
	["◁think▷", "◁/think▷"],
	["<|channel>thought", "<channel|>"],
	["<|channel|>analysis", "<|channel|>final<|message|>"],
];

const FENCE = /^ {0,3}(?:```|~~~)/;
const HEADING = /^(?:#{1,6} |\*\*[^*]{1,40}\*\*:?$|[\p{L}][\p{L}\p{N} &]{1,30}[:：]$)/u;
const LIST_ITEM = /^(?:[-*•]|\d{1,3}[.)]) /;
const TOOL_CALL =
	/^(?:<[|｜]?\/?(?:\w{1,12}:)?(?:tool[_▁ ]?(?:calls?|use|code)|function(?:=|_calls?|>)|invoke\b|python_tag|DSML)|\[TOOL_CALLS\]|\[?\{\s?"(?:name|tool|function|tool_calls?)"|<\|(?:start|channel)\|>)/i;
const TRANSCRIPT_LINE = /^\[(?:User|Extension|Assistant|Assistant tool calls|Assistant thinking|Tool result)\]:/;
const OUR_REQUEST =
	/^(?:<\/?(?:conversation|previous-summary)>|Pause the task\. This|Write (?:the notes|a summary) from which)/;
/** What a model leaves where it has filled nothing in. */
const PLACEHOLDER = /^[-*\d. ]{0,6}(?:\[[ x]\] )?(?:\[[^\]]*\]|\(?none\)?\.?|n\/a|tbd)$/i;
const REFUSAL =
	/^\W{0,20}(?:(?:I(?:'|’| a)m )?sorry|I apologi[sz]e|unfortunately|as an AI|I(?: can(?:'|’|no)t| won['’]t| will not| must decline|(?:'|’| a)m (?:unable|not able|afraid)))\b/i;
/** An answer with neither headings nor a list must have this share of the length that was asked for. */
const MIN_PROSE_SHARE = 1 / 8;
const MIN_PROSE_CHARS = 200;
/** Fewer than Pi's nine headings, since a small model may write one sentence under each. */
const MIN_LOOP_SENTENCES = 6;
/** Of that many sentences or more, this share at least must differ. */
const MIN_DISTINCT_SHARE = 1 / 3;

export class CutShortError extends SummaryError {
	/** Thinking took more of the output than the notes got. */
	readonly hasThoughtTooLong: boolean;

	constructor({ content, usage }: AssistantMessage) {
		super("it was cut short at the output limit", "badAnswer");
		const hasThought = content.some(({ type }) => type === "thinking") || Boolean(usage.reasoning);
		const text = contentText(content);
		this.hasThoughtTooLong = text === "" || (hasThought && text.length < usage.output);
	}
}

export function badAnswer(cause: string): SummaryError {
	return new SummaryError(cause, "badAnswer");
}

/** The text of a complete reply. Throws on anything else. */
export function answerIn(reply: AssistantMessage): string {
	const { stopReason, errorMessage } = reply;
	if (stopReason === "length") throw new CutShortError(reply);
	if (stopReason !== "stop" && stopReason !== "toolUse")
		throw new SummaryError(errorMessage || `the request ended as "${stopReason}"`);
	if (toolCallsOf(reply).length > 0) throw badAnswer("the model called a tool instead");
	return contentText(reply.content);
}

/** Only reasoning at the start goes. A summary may well mention these marks further down. */
function withoutReasoning(answer: string): string {
	for (const [open, close] of REASONING_MARKS) {
		if (answer.startsWith(open)) {
			const end = answer.indexOf(close);
			if (end < 0) throw badAnswer("the model never finished its reasoning");
			return answer.slice(end + close.length).trim();
		}
		// Some templates write the opening mark themselves, so the answer holds only the closing one.
		const end = answer.indexOf(`${close}\n`);
		const before = answer.slice(0, Math.max(0, end));
		if (end >= 0 && !before.includes(open) && !HEADING.test(before.split("\n", 1)[0] ?? "")) {
			return answer.slice(end + close.length).trim();
		}
	}
	return answer;
}

function unwrapped(text: string): string {
	const start = /^(?:```(?:markdown|md)?|<summary>)\n/.exec(text)?.[0];
	const end = start?.startsWith("<") ? "</summary>" : "```";
	return start && text.endsWith(end) ? text.slice(start.length, -end.length).trim() : text;
}

/** The lines outside code blocks, where a summary may quote anything. */
function proseLines(text: string): string[] {
	let isCode = false;
	return text.split("\n").flatMap((line) => {
		const isFence = FENCE.test(line);
		if (isFence) isCode = !isCode;
		return isCode || isFence || line.trim() === "" ? [] : line.trim();
	});
}

function isLoop(lines: readonly string[]): boolean {
	const sentences = lines.flatMap((line) => line.split(/[.。] ?/)).filter((sentence) => sentence.length > 8);
	return sentences.length >= MIN_LOOP_SENTENCES && new Set(sentences).size < sentences.length * MIN_DISTINCT_SHARE;
}

/** Returns the summary, or throws with what is wrong with it. Its headings and its language are the model's business. */
export function checkedSummary(answer: string, askedChars: number, instruction = ""): string {
	const text = withoutSections(unwrapped(withoutReasoning(answer.trim())));
	const lines = proseLines(text);
	const isCopied = (line: string): boolean => instruction.includes(line.replace(LIST_ITEM, ""));
	const content = lines.filter((line) => !HEADING.test(line) && !PLACEHOLDER.test(line) && !isCopied(line));
	const body = content.join("\n");
	const count = (pattern: RegExp): number => lines.filter((line) => pattern.test(line)).length;
	const hasStructure = count(HEADING) >= 2 || count(LIST_ITEM) >= 3;
	const isLongEnough = text.length >= Math.max(MIN_PROSE_CHARS, askedChars * MIN_PROSE_SHARE);
	// Good notes may quote a line of any kind.
	const consistsOf = (pattern: RegExp): boolean =>
		count(pattern) > 0 && (!hasStructure || count(pattern) >= content.length / 2);
	const faults = {
		"the model wrote out a tool call instead": consistsOf(TOOL_CALL),
		"the model repeated the request": consistsOf(TRANSCRIPT_LINE) || count(OUR_REQUEST) > 0,
		"it came back empty": !/[\p{L}\p{N}]/u.test(body) && !text.includes("```"),
		"the model kept repeating itself": isLoop(content),
		"the model refused": !hasStructure && REFUSAL.test(body),
		"the answer is no summary": !hasStructure && !isLongEnough,
	};
	const [fault] = Object.entries(faults).find(([, isFound]) => isFound) ?? [];
	if (fault) throw badAnswer(text ? `${fault} ("${oneLine(body || text, 80)}")` : fault);
	return text;
}

/** `sourceChars`: how much there was to summarise. */
export function notesIn(reply: AssistantMessage, order: SummaryOptions, sourceChars = Infinity): string {
	return checkedSummary(answerIn(reply), Math.min(askedChars(order), sourceChars), instructionFor(order));
}

/** A summary without one new line holds nothing of the work since the last. */
export function rejectCopy(text: string, previous: string | undefined): void {
	const known = new Set(["", ...(previous ?? "").split("\n").map((line) => line.trim())]);
	if (text.split("\n").every((line) => known.has(line.trim()))) throw badAnswer("the model copied the last summary");
}
