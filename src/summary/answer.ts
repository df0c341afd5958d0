// Whether an answer may replace history.
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import { withoutSections } from "../memory/sections.ts";
import { toolCallsOf } from "../messages.ts";
import { ProviderError } from "../providers/errors.ts";
import { oneLine } from "../text.ts";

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
const HEADING = /^(?:#{1,4} |\*\*[^*]{1,40}\*\*:?$|[A-Z][\w &]{2,30}:$)/;
const ASKED_HEADING =
	/^[#*\d. ]{0,10}(?:goals?|constraints(?: (?:&|and) preferences)?|progress|done|in progress|blocked|key decisions|next steps|critical context)(?:[* ]{0,3}:|[* ]{0,3}$)/i;
const TOOL_CALL =
	/^(?:<[|｜]?\/?(?:\w{1,12}:)?(?:tool[_▁ ]?(?:calls?|use|code)|function(?:=|_calls?|>)|invoke\b|python_tag|DSML)|\[TOOL_CALLS\]|\[?\{\s?"(?:name|tool|function|tool_calls?)"|<\|(?:start|channel)\|>)/i;
const TRANSCRIPT = /^(?:\[(?:User|Assistant|Assistant tool calls|Assistant thinking|Tool result)\]:|<\/?conversation>)/;
const INSTRUCTION = /^(?:Pause the task\.|The messages above are|Use this EXACT format)/;
/** What Pi's prompt has in the place of content, and what stands for none. */
const PLACEHOLDER = /^[-*\d. ]{0,6}(?:\[[ x]\] )?(?:\*\*\[Decision\]\*\*: )?(?:\[[^\]]*\]|\(?none\)?\.?|n\/a|tbd)$/i;
const REFUSAL =
	/^\W{0,20}(?:(?:I(?:'|’| a)m )?sorry|I apologi[sz]e|unfortunately|as an AI|I(?: can(?:'|’|no)t| won['’]t| will not| must decline|(?:'|’| a)m (?:unable|not able|afraid)))\b/i;
const ENGLISH = /\b(?:the|and|with|that|this|will)\b/i;
const NARRATION = /\b(?:the user|the assistant|th(?:e|is) conversation)\b/i;
const NEXT_STEP = /\b(?:let me|let['’]s|I(?: will|['’]ll| need to| should))\b/i;
const MIN_PROSE_CHARS = 400;
/** Of a dozen sentences or more, this share at least must differ. */
const MIN_DISTINCT_SHARE = 1 / 3;

/** The text of a complete reply. Throws on anything else. */
export function textOf(reply: AssistantMessage): string {
	const { stopReason, errorMessage } = reply;
	if (stopReason === "length") throw new Error("it was cut short at the output limit");
	if (stopReason !== "stop" && stopReason !== "toolUse")
		throw new ProviderError(errorMessage || `the request ended as "${stopReason}"`);
	if (toolCallsOf(reply).length > 0) throw new Error("the model called a tool instead");
	return contentText(reply.content);
}

/** Only reasoning at the start goes. A summary may well mention these marks further down. */
function withoutReasoning(answer: string): string {
	for (const [open, close] of REASONING_MARKS) {
		if (answer.startsWith(open)) {
			const end = answer.indexOf(close);
			if (end < 0) throw new Error("the model never finished its reasoning");
			return answer.slice(end + close.length).trim();
		}
		// Some templates write the opening mark themselves, so the answer holds only the closing one.
		const end = answer.indexOf(`${close}\n`);
		const before = answer.slice(0, Math.max(0, end));
		if (end >= 0 && !before.includes(open) && !ASKED_HEADING.test(before.split("\n", 1)[0] ?? "")) {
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
	return sentences.length >= 12 && new Set(sentences).size < sentences.length * MIN_DISTINCT_SHARE;
}

/**
 * Returns the summary, or throws. A summary has two of the headings that were asked for, or two headings in another
 * language. With `allowProse`, for small models that ignore the format, so does a long account of the conversation.
 */
export function checkedSummary(answer: string, allowProse: boolean): string {
	const text = withoutSections(unwrapped(withoutReasoning(answer.trim())));
	const lines = proseLines(text);
	const headings = lines.filter((line) => HEADING.test(line));
	const content = lines.filter((line) => !HEADING.test(line) && !PLACEHOLDER.test(line));
	const body = content.join("\n");
	const fail = (cause: string): never => {
		throw new Error(`${cause} ("${oneLine(body || text, 80)}")`);
	};
	if (lines.some((line) => TOOL_CALL.test(line))) fail("the model wrote out a tool call instead");
	if (lines.some((line) => TRANSCRIPT.test(line) || INSTRUCTION.test(line))) fail("the model repeated the request");
	if (!/[\p{L}\p{N}]/u.test(body) && !text.includes("```")) throw new Error("it came back empty");
	if (isLoop(content)) fail("the model kept repeating itself");

	const asked = new Set(lines.flatMap((line) => ASKED_HEADING.exec(line)?.[0] ?? [])).size;
	if (asked < 2 && REFUSAL.test(body)) fail("the model refused");
	const isTranslated = headings.filter((line) => /^(?:##|\*\*)/.test(line)).length >= 2 && !ENGLISH.test(body);
	const isAccount = body.length >= MIN_PROSE_CHARS && NARRATION.test(body) && !NEXT_STEP.test(body);
	return body && (asked >= 2 || isTranslated || (allowProse && isAccount)) ? text : fail("the answer is no summary");
}

/** A small model may read out the message that holds the last summary, sections and all. Nothing since would be in it. */
export function rejectCopy(answer: string, previous = ""): void {
	const lines = answer.split("\n").map((line) => line.trim());
	const known = new Set(["", ...previous.split("\n").map((line) => line.trim())]);
	const hasSections = withoutSections(answer) !== answer.trim();
	if (hasSections && lines.every((line) => known.has(line))) throw new Error("the model copied the last summary");
}
