import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, ToolCall, Usage } from "@earendil-works/pi-ai";
import { estimateTokens } from "@earendil-works/pi-coding-agent";

/** Pi's estimate is characters over four, and knows every kind of message. */
export const PI_CHARS_PER_TOKEN = 4;

/** Providers are never sent a reply that failed or was aborted. */
export function isBroken(message: AgentMessage): boolean {
	return message.role === "assistant" && (message.stopReason === "error" || message.stopReason === "aborted");
}

/** The output of a `!!` command, which the model must never see. */
export function isPrivate(message: AgentMessage): boolean {
	return message.role === "bashExecution" && Boolean(message.excludeFromContext);
}

export function toolCallsOf(message: AgentMessage): ToolCall[] {
	return message.role === "assistant" ? message.content.filter((block) => block.type === "toolCall") : [];
}

/** How many characters the message adds to a request. */
export function charsOf(message: AgentMessage): number {
	// Pi 1.0.3 counts `!!` output, which is never sent.
	return isPrivate(message) || isBroken(message) ? 0 : estimateTokens(message) * PI_CHARS_PER_TOKEN;
}

export function promptTokens(usage: Usage | undefined): number {
	return usage ? usage.input + usage.cacheRead + usage.cacheWrite : 0;
}

export function modelOfReply(reply: AssistantMessage): string {
	return `${reply.provider}/${reply.model}`;
}
