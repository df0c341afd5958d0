// Repeats the live request with one instruction appended, so the provider reads it from its cache.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import { promptTokens } from "../messages.ts";
import type { LiveRequest } from "../pi/live-requests.ts";
import { withInstruction } from "../providers/payload.ts";
import { ask, type SummaryClient } from "./client.ts";

/** Providers keep a prefix for about five minutes. */
const CACHE_LIFE_MS = 4.5 * 60_000;
const ROOM_FOR_SUMMARY = 8000;
/** The cached route shows the summariser everything, which is worth a somewhat higher price. */
const CLEARLY_DEARER = 1.5;

/** The headings are Pi's, so that Pi can carry on from our summary and we from Pi's. */
const INSTRUCTION = `Pause the task. This conversation is about to be shortened, and what you write now will stand in for it. Call no tool, and answer no earlier message.

Write a summary from which you could carry on with nothing else. If the conversation opens with an earlier summary, bring forward all of it that still holds. Give paths, names, commands, numbers and error messages exactly. Be brief. Leave out the tagged sections for the user's earlier messages, pins and file lists: they are kept separately.

Use these headings, and write nothing before the first:

## Goal
## Constraints & Preferences
## Progress
### Done
### In Progress
### Blocked
## Key Decisions
## Next Steps
## Critical Context`;

/** Whether the request can be repeated, is likely still cached, and is not clearly dearer than a transcript. */
export function isWorthRepeating(live: LiveRequest, model: Model<Api>, transcriptTokens: number, now: number): boolean {
	const tokens = promptTokens(live.reply.usage);
	return (
		withInstruction(model.api, live.payload, "") !== undefined &&
		now - live.sentAt < CACHE_LIFE_MS &&
		tokens + ROOM_FOR_SUMMARY <= model.contextWindow &&
		tokens * model.cost.cacheRead <= CLEARLY_DEARER * transcriptTokens * model.cost.input
	);
}

export function missedCache(reply: AssistantMessage): boolean {
	return reply.usage.cacheRead < promptTokens(reply.usage) / 2;
}

export function askFromCache(
	client: SummaryClient,
	live: LiveRequest,
	model: Model<Api>,
	sessionId: string,
	focus: string,
): Promise<AssistantMessage> {
	const text = focus ? `${INSTRUCTION}\n\nAlso: ${focus}` : INSTRUCTION;
	const { thinkingLevel } = live.reply;
	// The payload built from this context is thrown away, so nothing withheld from the live request can slip in.
	const context = { messages: [{ role: "user" as const, content: text, timestamp: Date.now() }] };
	return ask(client, model, context, {
		onPayload: () => withInstruction(model.api, live.payload, text),
		sessionId,
		reasoning: thinkingLevel === "off" ? undefined : thinkingLevel,
		// Without these the summary would use up the live Anthropic thread, or take the live Codex WebSocket.
		disableContinuation: true,
		transport: "sse",
	});
}
