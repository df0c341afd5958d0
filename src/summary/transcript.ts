// History as text. Pi's own `serializeConversation` cuts every result to 2,000 characters, and calls an extension "User".
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import { convertToLlm } from "@earendil-works/pi-coding-agent";
import { isFailedReply, toolCallsOf } from "../messages.ts";
import { endsOf, plural } from "../text.ts";

export const MIN_RESULT_CHARS = 2000;
/** The end of a command's output has its verdict. */
const HEAD_SHARE = 0.7;
const SPEAKER = /^(?=\[(?:User|Extension|Assistant|Assistant tool calls|Tool result)\]:)/gm;

function shortenedResult(text: string, maxChars: number): string {
	if (text.length <= maxChars) return text;
	const headChars = Math.floor(maxChars * HEAD_SHARE);
	const [head, tail] = endsOf(text, headChars, maxChars - headChars);
	return `${head}\n[… ${plural(text.length - head.length - tail.length, "character")} left out …]\n${tail}`;
}

function linesOf(message: AgentMessage, resultChars: number): [speaker: string, text: string][] {
	if (isFailedReply(message)) return [["Assistant", "(This reply was stopped, or failed.)"]];
	const text = convertToLlm([message])
		.map(({ content }) => contentText(content))
		.join("");
	if (message.role === "toolResult") return [["Tool result", shortenedResult(text, resultChars)]];
	if (message.role === "custom") return [["Extension", text]];
	if (message.role !== "assistant") return [["User", text]];
	const calls = toolCallsOf(message).map((call) => `${call.name} ${JSON.stringify(call.arguments)}`);
	return [
		["Assistant", text],
		["Assistant tool calls", calls.join("; ")],
	];
}

/** A line inside a text that looks like the start of another message gets a backslash. */
export function transcriptText(messages: readonly AgentMessage[], resultChars: number): string {
	return messages
		.flatMap((message) => linesOf(message, resultChars))
		.flatMap(([speaker, text]) => (text ? `[${speaker}]: ${text.replace(SPEAKER, "\\")}` : []))
		.join("\n\n");
}

/** With the largest limit for a result at which the whole keeps to `maxChars`, or else with Pi's limit. */
export function transcriptWithin(messages: readonly AgentMessage[], maxChars: number): string {
	let text = transcriptText(messages, MIN_RESULT_CHARS);
	for (let resultChars = MIN_RESULT_CHARS * 1.25; resultChars < maxChars; resultChars *= 1.25) {
		const longer = transcriptText(messages, Math.floor(resultChars));
		if (longer.length > maxChars || longer === text) break;
		text = longer;
	}
	return text;
}
