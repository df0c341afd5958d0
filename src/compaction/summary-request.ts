import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { SessionEntry, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { ContextItem, ContextWindow } from "../context/context-window.ts";
import type { Snapshot } from "../context/snapshot.ts";
import { changesIn, cutIndex, editsIn, historyMessages } from "../memory/history.ts";
import { redactorFor, versionsIn } from "../memory/redactions.ts";
import { isDigest, NO_SUMMARY, summariesNotUndone } from "../memory/undone.ts";
import { modelOfReply } from "../messages.ts";
import type { LiveRequest, LiveRequests } from "../pi/live-requests.ts";
import { nameOf } from "../pi/models.ts";
import type { CachedRequest } from "../summary/cached-route.ts";
import { charsWithin, notesCharsAt } from "../summary/notes.ts";
import type { SummaryRequest } from "../summary/summariser.ts";
import type { Transcript } from "../summary/transcript-route.ts";
import { isRedo, keptEntries, splitAt, tokensReplacedBy } from "./cut.ts";
import type { Writing } from "./state.ts";

/** The part of a turn's end that other extensions may already have drafted entries into. */
export type Boundary = Pick<TurnEndEvent, "entries" | "context">;

export interface RequestSources {
	live: LiveRequests;
	branch: readonly SessionEntry[];
	boundary: Boundary | undefined;
}

/** The request, if the context is still what it showed plus messages at the end. */
function ifCurrent<T extends { leafId: string | null }>(
	request: T | undefined,
	{ entries }: ContextWindow,
	boundary: Boundary | undefined,
): T | undefined {
	const sentAt = entries.findIndex((entry) => entry.id === request?.leafId);
	const since = [...entries.slice(sentAt + 1), ...(boundary?.entries ?? [])];
	return sentAt < 0 || since.some(({ type }) => type === "context_edit" || type === "compaction") ? undefined : request;
}

function underAuthor(message: AgentMessage, isFromExtension: boolean): AgentMessage {
	return message.role === "user" && isFromExtension
		? { ...message, role: "custom", customType: "", display: true }
		: message;
}

/** The messages with drafted edits applied, without what other extensions keep out of requests, and under their true author. */
function asShown(
	items: readonly ContextItem[],
	context: ContextWindow,
	{ live, branch, boundary }: RequestSources,
): AgentMessage[] {
	const edited = new Set(editsIn(boundary?.entries ?? []).map((edit) => edit.targetId));
	const previews = boundary?.context.contextEntries.filter(({ sourceEntry }) => edited.has(sourceEntry.id)) ?? [];
	const drafted = new Map(previews.map(({ sourceEntry, messages }) => [sourceEntry.id, messages]));
	const shown = ifCurrent(live.shown, context, boundary);
	const versionOf = shown && versionsIn(shown.messages);
	const unsent = [...keptEntries({ lastEntryId: shown?.leafId ?? "" }, context), ...context.restored];
	const unsentIds = new Set(unsent.map(({ id }) => id));
	const redacted = redactorFor(branch);
	const byExtension = new Set(
		historyMessages(branch, changesIn(branch)).flatMap(({ id, isFromExtension }) => (isFromExtension ? id : [])),
	);
	return items.flatMap((item) => {
		if (item.message.role === "compactionSummary") return item.message;
		const sent = versionOf && !unsentIds.has(item.id) ? (versionOf(item.message) ?? []) : redacted(item);
		return (drafted.get(item.id) ?? [sent].flat()).map((message) => underAuthor(message, byExtension.has(item.id)));
	});
}

/** What the digest in force was made from: the last notes, and the messages between those and its cut. */
function behindDigest(
	{ compaction }: ContextWindow,
	{ branch, boundary }: RequestSources,
): Omit<Transcript, "tokensPerChar"> {
	const standing = summariesNotUndone(branch);
	// Behind a damaged line, the oldest digest is all that is left of what it replaced.
	const notes = standing.findLast((each) => !isDigest(each)) ?? (branch[0]?.parentId ? standing[0] : undefined);
	const from = branch.findIndex(({ id }) => id === notes?.firstKeptEntryId);
	const entries = branch.slice(Math.max(0, from), cutIndex(branch, compaction?.firstKeptEntryId));
	const redacted = redactorFor(branch);
	const messages = historyMessages(entries, changesIn(branch, editsIn(boundary?.entries ?? []))).flatMap((item) =>
		[redacted(item)].flat().map((message) => underAuthor(message, item.isFromExtension)),
	);
	return { messages, previousSummary: notes?.summary };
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
	const { replaced, kept } = splitAt(job, tracker.context);
	const live = ifCurrent(sources.live.answered, tracker.context, sources.boundary);
	// A request holds only what came before its reply. A summary of it must not replace more than that.
	const holdsAllReplaced = kept.some((item) => item.message === live?.reply);
	const isSameModel = live && modelOfReply(live.reply) === nameOf(model);
	const messages = asShown(replaced, tracker.context, sources);
	const goesBehindDigest =
		isDigest(tracker.context.compaction) && (job.route === "digest" || isRedo(job, tracker.context));
	const earlier = goesBehindDigest
		? behindDigest(tracker.context, sources)
		: { messages: [], previousSummary: messages.find((message) => message.role === "compactionSummary")?.summary };
	const mayRepeat = live && holdsAllReplaced && isSameModel && tracker.readsCache && !goesBehindDigest;
	return {
		transcript: {
			messages: [...earlier.messages, ...messages.filter(({ role }) => role !== "compactionSummary")],
			previousSummary: earlier.previousSummary === NO_SUMMARY ? undefined : earlier.previousSummary,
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
