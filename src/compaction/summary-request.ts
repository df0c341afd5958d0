import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { ContextItem } from "../context/context-window.ts";
import type { Snapshot } from "../context/snapshot.ts";
import { withRedactions } from "../memory/redactions.ts";
import { NO_SUMMARY } from "../memory/undone.ts";
import { asSent, modelOfReply } from "../messages.ts";
import type { LiveRequest, LiveRequests } from "../pi/live-requests.ts";
import { nameOf } from "../pi/models.ts";
import type { CachedRequest } from "../summary/cached-route.ts";
import type { SummaryRequest } from "../summary/summariser.ts";
import { type Cut, keptItems } from "./cut.ts";

/** The part of a turn's end that other extensions may already have drafted entries into. */
export type Boundary = Pick<TurnEndEvent, "entries" | "context">;

/** The request, if the context is still what it showed plus messages at the end. */
function ifCurrent<T extends { leafId: string | null }>(request: T | undefined, cut: Cut): T | undefined {
	const { entries } = cut.tracker.context;
	const sentAt = entries.findIndex((entry) => entry.id === request?.leafId);
	const since = [...entries.slice(sentAt + 1), ...cut.draftEdits];
	return sentAt < 0 || since.some(({ type }) => type === "context_edit" || type === "compaction") ? undefined : request;
}

/** The boundary's preview has the drafted edits applied. It lacks a summary that is in use, and what an undo brings back. */
function replacedMessages({ replaced, tracker }: Cut, boundary: Boundary | undefined): AgentMessage[] {
	const { restored, entries } = tracker.context;
	const previewed = new Map(
		boundary?.context.contextEntries.map(({ sourceEntry, messages }) => [sourceEntry.id, messages]),
	);
	for (const [at, message] of withRedactions(restored, entries).entries())
		previewed.set(restored[at]?.id ?? "", [message]);
	return replaced.flatMap(({ id, message }) => (message.role !== "compactionSummary" && previewed.get(id)) || message);
}

function repeatableOf(live: LiveRequest, { tracker, cache }: Snapshot): CachedRequest {
	const { items } = tracker.context;
	const sent = items.slice(
		0,
		items.findIndex((item) => item.message === live.reply),
	);
	const isOfTurn = ({ message: { role }, chars }: ContextItem): boolean =>
		role === "assistant" || role === "toolResult" || chars === 0;
	const turn = sent.slice(sent.findLastIndex((item) => !isOfTurn(item)) + 1);
	return {
		...live,
		cache,
		turn: {
			tokens: tracker.tokensOf(turn),
			lastMessageTokens: tracker.tokensOf(sent.slice(-1)),
			hasReasoning: turn.some(
				({ message }) => message.role === "assistant" && message.content.some(({ type }) => type === "thinking"),
			),
		},
	};
}

/** The standing instructions, then those of an `/auto-compact now`. */
export function focusOf({ settings }: Snapshot, requested: string | undefined): string {
	return [settings.compactionInstructions, requested].filter(Boolean).join("\n");
}

/** Gathers what the summariser needs, so that nothing it reads can change under it. */
export function summaryRequestFor(
	{ cut, instructions }: { cut: Cut; instructions?: string },
	snapshot: Snapshot,
	requests: LiveRequests,
	boundary: Boundary | undefined,
): SummaryRequest {
	const { tracker, settings, model, size } = snapshot;
	if (!model) throw new Error("no model is selected");
	const live = ifCurrent(requests.answered, cut);
	// A request holds only what came before its reply. A summary of it must not replace more than that.
	const holdsAllReplaced = keptItems(cut).some((item) => item.message === live?.reply);
	const isSameModel = live && modelOfReply(live.reply) === nameOf(model);
	const messages = asSent(replacedMessages(cut, boundary), ifCurrent(requests.shown, cut)?.messages);
	const previousSummary = messages.find((message) => message.role === "compactionSummary")?.summary;
	return {
		transcript: {
			messages: messages.filter(({ role }) => role !== "system" && role !== "compactionSummary"),
			previousSummary: previousSummary === NO_SUMMARY ? undefined : previousSummary,
			tokensPerChar: tracker.rate.tokensPerChar,
		},
		model: { ...model, contextWindow: size.window },
		summaryModel: settings.summaryModel,
		focus: focusOf(snapshot, instructions),
		cachedRequest:
			live && holdsAllReplaced && isSameModel && tracker.readsCache ? repeatableOf(live, snapshot) : undefined,
		lessons: tracker.lessons,
	};
}
