import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { Item } from "../context/context-window.ts";
import type { Snapshot } from "../context/snapshot.ts";
import { asSent, modelOfReply } from "../messages.ts";
import type { LiveRequest, LiveRequests } from "../pi/live-requests.ts";
import { nameOf } from "../pi/models.ts";
import type { Repeatable } from "../summary/cached-route.ts";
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

function replacedMessages({ replaced }: Cut, boundary: Boundary | undefined): AgentMessage[] {
	if (!boundary) return replaced.map((item) => item.message);
	// The boundary's preview has the drafted edits applied.
	const ids = new Set(replaced.map((item) => item.id));
	return boundary.context.contextEntries.flatMap(({ sourceEntry, messages }) =>
		ids.has(sourceEntry.id) ? messages : [],
	);
}

function repeatableOf(live: LiveRequest, { tracker, cache }: Snapshot): Repeatable {
	const { items } = tracker.context;
	const sent = items.slice(
		0,
		items.findIndex((item) => item.message === live.reply),
	);
	const isOfTurn = ({ message: { role }, chars }: Item): boolean =>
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
	return {
		transcript: {
			messages: messages.filter(({ role }) => role !== "system" && role !== "compactionSummary"),
			previousSummary: messages.find((message) => message.role === "compactionSummary")?.summary,
			tokensPerChar: tracker.rate.tokensPerChar,
		},
		model: { ...model, contextWindow: size.window },
		summaryModel: settings.summaryModel,
		focus: focusOf(snapshot, instructions),
		repeatable:
			live && holdsAllReplaced && isSameModel && tracker.readsCache ? repeatableOf(live, snapshot) : undefined,
		lessons: tracker.lessons,
	};
}
