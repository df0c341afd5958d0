// What we change in each request of the agent's.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { getCurrentSystemMessage } from "@earendil-works/pi-ai";
import { recallHint } from "../memory/recall/activation.ts";
import { redactorFor } from "../memory/redactions.ts";
import { withSections } from "../memory/sections.ts";
import { messageKey } from "../messages.ts";
import type { ContextWindow } from "./context-window.ts";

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
export function withSummary(shown: AgentMessage[], context: ContextWindow): AgentMessage[] {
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
