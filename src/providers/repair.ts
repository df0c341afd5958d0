// Makes a request's messages keep a rule that a pin or a cut would break. The session stays as it is.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, UserMessage } from "@earendil-works/pi-ai";
import { convertToLlm } from "@earendil-works/pi-coding-agent";
import { isFailedReply } from "../messages.ts";

const FILLER_REPLY = "I have the results.";

function blocksOf({ content }: UserMessage): Exclude<UserMessage["content"], string> {
	return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** Templates run text blocks together, or take only so many. */
function merged(first: UserMessage, second: UserMessage): UserMessage {
	const [before, [start, ...rest]] = [blocksOf(first), blocksOf(second)];
	const end = before.at(-1);
	const content =
		end?.type === "text" && start?.type === "text"
			? [...before.with(-1, { type: "text", text: `${end.text}\n\n${start.text}` }), ...rest]
			: [...before, ...blocksOf(second)];
	return { role: "user", content, timestamp: Math.max(first.timestamp, second.timestamp) };
}

function fillerReplyAfter({ api, provider, model, timestamp }: AssistantMessage): AssistantMessage {
	const none = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	const usage = { ...none, totalTokens: 0, cost: { ...none, total: 0 } };
	const content = [{ type: "text" as const, text: FILLER_REPLY }];
	return { role: "assistant", api, provider, model, content, usage, stopReason: "stop", timestamp };
}

/** Pi sends neither a failed reply nor an empty one. */
function isSent(reply: AssistantMessage): boolean {
	return (
		!isFailedReply(reply) &&
		reply.content.some((block) => block.type === "toolCall" || (block.type === "text" && block.text.trim()))
	);
}

/** User messages in a row become one, and a short reply stands between a tool result and a user message. */
export function withAlternatingRoles(messages: readonly AgentMessage[]): AgentMessage[] {
	const result: AgentMessage[] = [];
	let lastReply: AssistantMessage | undefined;
	let user: { at: number; message: UserMessage } | undefined;
	for (const message of messages) {
		const [sent] = convertToLlm([message]);
		if (sent?.role === "assistant") {
			if (!isSent(sent)) continue;
			[lastReply, user] = [sent, undefined];
		} else if (sent?.role === "user" && user) {
			user.message = merged(user.message, sent);
			result[user.at] = user.message;
			continue;
		} else if (sent?.role === "user") {
			if (lastReply?.content.some((block) => block.type === "toolCall")) result.push(fillerReplyAfter(lastReply));
			user = { at: result.length, message: sent };
		}
		result.push(message);
	}
	return result;
}

/**
 * Thinking may be left out from the front, so that from before `time` goes. Each reply goes by its own model,
 * since a router picks the next one only later.
 */
export function withoutStaleThinking(
	messages: readonly AgentMessage[],
	time: number,
	isBound: (reply: AssistantMessage) => boolean,
): AgentMessage[] {
	return messages.map((message) => {
		if (message.role !== "assistant" || message.timestamp >= time || !isBound(message)) return message;
		const content = message.content
			.filter((block) => block.type !== "thinking")
			// Gateways that speak OpenAI's protocol return the signature with the call.
			.map((block) => (block.type === "toolCall" ? { ...block, thoughtSignature: undefined } : block));
		return { ...message, content };
	});
}
