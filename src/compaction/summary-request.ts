import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { Snapshot } from "../context/snapshot.ts";
import { asSent, type LiveRequests } from "../pi/live-requests.ts";
import type { SummaryRequest } from "../summary/summariser.ts";
import { type Cut, keptItems } from "./cut.ts";

/** The part of a turn's end that other extensions may already have drafted entries into. */
export type Boundary = Pick<TurnEndEvent, "entries" | "context">;

/** The request, if the context is still what it showed plus messages at the end. */
function ifCurrent<T extends { leafId: string | null }>(request: T | undefined, plan: Cut): T | undefined {
	const { entries } = plan.tracker.context;
	const sentAt = entries.findIndex((entry) => entry.id === request?.leafId);
	const since = [...entries.slice(sentAt + 1), ...plan.draftEdits];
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

/** The standing instructions, then those of an `/auto-compact now`. */
export function focusOf({ settings }: Snapshot, requested: string | undefined): string {
	return [settings.compactionInstructions, requested].filter(Boolean).join("\n");
}

/** Gathers what the summariser needs, so that nothing it reads can change under it. */
export function summaryRequestFor(
	plan: Cut,
	snapshot: Snapshot & { model: Model<Api> },
	options: { live: LiveRequests; boundary?: Boundary; instructions?: string },
): SummaryRequest {
	const { tracker, settings } = snapshot;
	const live = ifCurrent(options.live.answered, plan);
	const holdsAllReplaced = keptItems(plan).some((item) => item.message === live?.reply);
	const messages = asSent(replacedMessages(plan, options.boundary), ifCurrent(options.live.shown, plan)?.messages);
	return {
		transcript: {
			messages: messages.filter(({ role }) => role !== "system" && role !== "compactionSummary"),
			previousSummary: messages.find((message) => message.role === "compactionSummary")?.summary,
			tokensPerChar: tracker.rate.tokensPerChar,
		},
		model: snapshot.model,
		summaryModel: settings.summaryModel,
		focus: focusOf(snapshot, options.instructions),
		repeatable: holdsAllReplaced && tracker.readsCache ? live : undefined,
	};
}
