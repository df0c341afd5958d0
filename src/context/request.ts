// What we change in each request of the agent's.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type Api, getCurrentSystemMessage, type Model } from "@earendil-works/pi-ai";
import { recallHint } from "../memory/recall/activation.ts";
import { redactorFor } from "../memory/redactions.ts";
import { withSections } from "../memory/sections.ts";
import { isFailedReply, messageKey, promptTokens } from "../messages.ts";
import { withAlternatingRoles, withoutThinkingBefore } from "../providers/repair.ts";
import { requestLimitsFor } from "../providers/window.ts";
import type { ContextWindow } from "./context-window.ts";
import type { ContextTracker } from "./tracker.ts";

/** Pi does not know of a pending compaction, so the cut is made here. */
function withPendingCut(messages: AgentMessage[], { items, restored, entries }: ContextWindow): AgentMessage[] {
	const [summary, ...kept] = items;
	const keys = new Set(kept.map((item) => messageKey(item.message)));
	const first = messages.findIndex((message) => keys.has(messageKey(message)));
	const system = getCurrentSystemMessage(messages.filter(({ role }) => role === "system"));
	const tail = first < 0 ? [] : messages.slice(first).filter(({ role }) => role !== "system");
	return [
		...(system ? [system] : []),
		...(summary ? [summary.message] : []),
		...restored.flatMap(redactorFor(entries)),
		...tail,
	];
}

/** A request's messages with the summary in force, its carried sections and images, and the cue for recall. */
function withSummary(shown: AgentMessage[], context: ContextWindow): AgentMessage[] {
	const { pendingCompaction, carried, images } = context;
	const messages = pendingCompaction ? withPendingCut(shown, context) : shown;
	const at = messages.findIndex((message) => message.role === "compactionSummary");
	const message = messages[at];
	if (message?.role !== "compactionSummary") return messages;
	const summary = carried ? withSections(message.summary, carried.sections) : message.summary;
	// Pi sizes `max_tokens` by the last reply's usage, unless an earlier message is newer than that reply.
	const timestamp = Math.max(message.timestamp, carried?.timestamp ?? 0);
	const whole = { ...message, summary: summary + recallHint(messages, context.hidden), timestamp };
	return messages.toSpliced(at, 1, whole, ...(images ? [images] : []));
}

/**
 * Pi limits the next reply by the last one's usage, which may hold a jump that we doubt, or reasoning that is not sent.
 * Near the window that would leave the reply no room, so the request's copy gets our figure.
 */
function withTrueUsage(messages: AgentMessage[], tracker: ContextTracker, model: Model<Api>): AgentMessage[] {
	const at = messages.findLastIndex((message) => message.role === "assistant" && !isFailedReply(message));
	const reply = messages[at];
	if (reply?.role !== "assistant") return messages;
	const [reported, since] = [promptTokens(reply.usage) + reply.usage.output, tracker.tokensSinceReply];
	const { comfortableRequestTokens } = requestLimitsFor(model.contextWindow, model.contextWindow);
	if (reported + since <= Math.max(comfortableRequestTokens, tracker.tokens)) return messages;
	return messages.with(at, { ...reply, usage: { ...reply.usage, totalTokens: Math.round(tracker.tokens - since) } });
}

/** A request's messages as `withSummary` gives them, in a form that this model takes. */
export function requestMessages(
	shown: AgentMessage[],
	tracker: ContextTracker,
	model: Model<Api> | undefined,
): AgentMessage[] {
	const { context, facts, prefixChangedAt } = tracker;
	const messages = withSummary(model ? withTrueUsage(shown, tracker, model) : shown, context);
	if (!model) return messages;
	const signed = facts.applies(model, "boundThinking") ? withoutThinkingBefore(messages, prefixChangedAt) : messages;
	return facts.applies(model, "alternatingRoles") ? withAlternatingRoles(signed) : signed;
}
