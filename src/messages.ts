import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, ImageContent, ToolCall, Usage } from "@earendil-works/pi-ai";
import { convertToLlm, estimateTokens, serializeConversation } from "@earendil-works/pi-coding-agent";

/** Pi's estimate is characters over four, and knows every kind of message. */
export const PI_CHARS_PER_TOKEN = 4;

/** For text that no provider has counted. Code and notes are about this dense. */
export const CHARS_PER_TOKEN = 3.2;

/** Providers are never sent a reply that failed or was aborted. */
export function isFailedReply(message: AgentMessage): boolean {
	return message.role === "assistant" && (message.stopReason === "error" || message.stopReason === "aborted");
}

/** A reply that the model brought to its end. */
export function isCompleteReply(message: AgentMessage): boolean {
	return message.role === "assistant" && (message.stopReason === "stop" || message.stopReason === "toolUse");
}

/** The output of a `!!` command, which the model must never see. */
export function isExcludedFromContext(message: AgentMessage): boolean {
	return message.role === "bashExecution" && Boolean(message.excludeFromContext);
}

export function toolCallsOf(message: AgentMessage): ToolCall[] {
	return message.role === "assistant" ? message.content.filter((block) => block.type === "toolCall") : [];
}

export function imagesOf(message: AgentMessage): ImageContent[] {
	const blocks = "content" in message && typeof message.content !== "string" ? message.content : [];
	return blocks.flatMap((block) => (block.type === "image" ? block : []));
}

/** How many characters the message adds to a request. */
export function charsOf(message: AgentMessage): number {
	return isExcludedFromContext(message) || isFailedReply(message) ? 0 : estimateTokens(message) * PI_CHARS_PER_TOKEN;
}

/** The texts that `charsOf` counts, which is all but images. */
export function textsOf(message: AgentMessage): string[] {
	if (message.role === "bashExecution") return [message.command, message.output];
	if ("summary" in message) return [message.summary];
	if (typeof message.content === "string") return [message.content];
	return message.content.map((block) => {
		if (block.type === "toolCall") return block.name + JSON.stringify(block.arguments);
		return (block.type === "thinking" ? block.thinking : block.type === "text" && block.text) || "";
	});
}

/** The messages as the text that Pi's summary request holds. */
export function transcriptOf(messages: AgentMessage[]): string {
	return serializeConversation(convertToLlm(messages));
}

export function emptyUsage(): Usage {
	const none = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	return { ...none, totalTokens: 0, cost: { ...none, total: 0 } };
}

export function promptTokens(usage: Usage | undefined): number {
	return usage ? usage.input + usage.cacheRead + usage.cacheWrite : 0;
}

export function nameOf(model: { provider: string; id: string }): string {
	return `${model.provider}/${model.id}`;
}

export function modelOfReply(reply: AssistantMessage): string {
	return `${reply.provider}/${reply.model}`;
}

/** Hooks receive copies of the session's messages, so a message is known by what copying preserves. */
export function messageKey(message: AgentMessage): string {
	return `${message.role} ${message.timestamp} ${message.role === "toolResult" ? message.toolCallId : ""}`;
}
