import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { SessionEntry, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { ContextItem, ContextWindow } from "../context/context-window.ts";
import type { Snapshot } from "../context/snapshot.ts";
import type { ContextTracker } from "../context/tracker.ts";
import {
	changesIn,
	cutIndex,
	editsIn,
	type HistoryMessage,
	historyMessages,
	summaryAsShown,
} from "../memory/history.ts";
import { correctionsIn, isDigest, summariesNotUndone } from "../memory/undone.ts";
import { modelOfReply } from "../messages.ts";
import type { LiveRequest, LiveRequests } from "../pi/live-requests.ts";
import { nameOf } from "../pi/models.ts";
import type { CachedRequest } from "../summary/cached-route.ts";
import { charsWithin, notesCharsAt } from "../summary/notes.ts";
import type { SummaryRequest } from "../summary/summariser.ts";
import type { Transcript } from "../summary/transcript-route.ts";
import { isRedactionOf, isRedo, splitAt, tokensReplacedBy } from "./cut.ts";
import type { Writing } from "./state.ts";

/** The part of a turn's end that other extensions may already have drafted entries into. */
export type Boundary = Pick<TurnEndEvent, "entries" | "context">;

export interface RequestSources {
	live: LiveRequests;
	branch: readonly SessionEntry[];
	boundary: Boundary | undefined;
}

/** The request, if the context is still what it showed plus messages at the end. */
function ifCurrent(
	request: LiveRequest | undefined,
	{ entries }: ContextWindow,
	boundary: Boundary | undefined,
): LiveRequest | undefined {
	const sentAt = entries.findIndex((entry) => entry.id === request?.leafId);
	const since = [...entries.slice(sentAt + 1), ...(boundary?.entries ?? [])];
	const repliedAt = entries.findIndex((entry) => entry.type === "message" && entry.message === request?.reply);
	// A later request has hidden something that this one held.
	const sent = new Set(entries.slice(0, repliedAt).map(({ id }) => id));
	const isRedacted = entries.slice(repliedAt).some((entry) => isRedactionOf(entry, (id) => sent.has(id)));
	const isEdited = since.some(({ type }) => type === "context_edit" || type === "compaction");
	return sentAt < 0 || isEdited || isRedacted ? undefined : request;
}

function underAuthor({ message, isFromExtension }: HistoryMessage): AgentMessage {
	return message.role === "user" && isFromExtension
		? { ...message, role: "custom", customType: "", display: true }
		: message;
}

/** What the summary replaces, as requests showed it. A digest in force gives way to what it was made from. */
function transcriptFor(
	job: Writing,
	{ context }: ContextTracker,
	{ branch, boundary }: RequestSources,
	goesBehindDigest: boolean,
): Omit<Transcript, "tokensPerChar"> {
	const standing = summariesNotUndone(branch);
	// Behind a damaged line, the oldest digest is all that is left of what it replaced.
	const notes = goesBehindDigest
		? (standing.findLast((each) => !isDigest(each)) ?? (branch[0]?.parentId ? standing[0] : undefined))
		: standing.at(-1) && context.compaction;
	const from = notes ? cutIndex(branch, notes.firstKeptEntryId) : 0;
	const changes = changesIn(branch, editsIn(boundary?.entries ?? []));
	const entries = branch.slice(from, branch.findIndex(({ id }) => id === job.lastEntryId) + 1);
	return {
		messages: historyMessages(entries, changes).map(underAuthor),
		previousSummary: notes && summaryAsShown(notes, changes),
		corrections: correctionsIn(branch),
	};
}

function cachedRequestOf(live: LiveRequest, { tracker, cache }: Snapshot): CachedRequest {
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
	job: Writing,
	instructions: string | undefined,
	snapshot: Snapshot,
	sources: RequestSources,
): SummaryRequest {
	const { tracker, settings, model, size } = snapshot;
	if (!model) throw new Error("no model is selected");
	const { kept } = splitAt(job, tracker.context);
	const live = ifCurrent(sources.live.answered, tracker.context, sources.boundary);
	// A request holds only what came before its reply. A summary of it must not replace more than that.
	const holdsAllReplaced = kept.some((item) => item.message === live?.reply);
	const isSameModel = live && modelOfReply(live.reply) === nameOf(model);
	const goesBehindDigest =
		isDigest(tracker.context.compaction) && (job.route === "digest" || isRedo(job, tracker.context));
	const mayRepeat = live && holdsAllReplaced && isSameModel && tracker.readsCache && !goesBehindDigest;
	return {
		transcript: {
			...transcriptFor(job, tracker, sources, goesBehindDigest),
			tokensPerChar: tracker.rate.tokensPerChar,
		},
		model: { ...model, contextWindow: size.window },
		summaryModel: settings.summaryModel,
		focus: focusOf(snapshot, instructions),
		notesChars: notesCharsAt(job.trigger),
		maxChars: charsWithin(Infinity, tokensReplacedBy(job, tracker), tracker.rate.tokensPerChar),
		cachedRequest: mayRepeat ? cachedRequestOf(live, snapshot) : undefined,
		facts: tracker.facts,
	};
}
