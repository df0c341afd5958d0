import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { notesCharsAt } from "../costs/model.ts";
import type { Context, ContextItem } from "../log/context.ts";
import { History, type HistoryMessage } from "../log/history.ts";
import { isDigest } from "../log/summaries.ts";
import { modelOfReply, nameOf } from "../messages.ts";
import type { LiveRequest } from "../pi/live-requests.ts";
import type { CachedRequest } from "../summary/cached-route.ts";
import { charsWithin, focusOf } from "../summary/notes.ts";
import type { SummaryRequest } from "../summary/summariser.ts";
import type { Transcript } from "../summary/transcript-route.ts";
import { isRedo, splitAt, tokensReplacedBy } from "./cut.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Writing } from "./state.ts";

/** The request, if the context is still what it showed plus messages at the end. */
function ifCurrent(request: LiveRequest | undefined, { entries }: Context): LiveRequest | undefined {
	const sentAt = entries.findIndex((entry) => entry.id === request?.leafId);
	const since = entries.slice(sentAt + 1);
	const isEdited = since.some(({ type }) => type === "context_edit" || type === "compaction");
	return sentAt < 0 || isEdited ? undefined : request;
}

function underAuthor({ message, isFromExtension }: HistoryMessage): AgentMessage {
	return message.role === "user" && isFromExtension
		? { ...message, role: "custom", customType: "", display: true }
		: message;
}

/** What the summary replaces, as requests showed it. A digest in force gives way to what it was made from. */
function transcriptFor(job: Writing, { view, meter }: Snapshot, goesBehindDigest: boolean): Transcript {
	const { active, corrections } = view.summaries;
	// Behind a damaged line, the oldest digest is all that is left of what it replaced.
	const notes = goesBehindDigest
		? (active.findLast((each) => !isDigest(each)) ?? (view.entries[0]?.parentId ? active[0] : undefined))
		: active.at(-1);
	const history = new History(view);
	const [from, to] = [
		notes ? view.indexOfCut(notes.entry.firstKeptEntryId) : 0,
		view.entries.findLastIndex(({ id }) => id === job.lastEntryId) + 1,
	];
	return {
		messages: history.messages(from, to).map(underAuthor),
		previousSummary: notes && history.summaryOf(notes.entry),
		corrections: [...corrections],
		tokensPerChar: meter.tokensPerChar,
	};
}

function cachedRequestOf(live: LiveRequest, { view, meter, cache }: Snapshot): CachedRequest {
	const { items } = view.context;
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
			tokens: meter.tokensOf(turn),
			hasReasoning: turn.some(
				({ message }) => message.role === "assistant" && message.content.some(({ type }) => type === "thinking"),
			),
		},
	};
}

/** Gathers what the summariser needs, so that nothing it reads can change under it. */
export function summaryRequestFor(
	job: Writing,
	instructions: string | undefined,
	snapshot: Snapshot,
	answered: LiveRequest | undefined,
): Omit<SummaryRequest, "hasRecall"> {
	const { view, meter, settings, model, size } = snapshot;
	if (!model) throw new Error("no model is selected");
	const { kept } = splitAt(job, view.context);
	const live = ifCurrent(answered, view.context);
	// A request holds only what came before its reply. A summary of it must not replace more than that.
	const holdsAllReplaced = kept.some((item) => item.message === live?.reply);
	const isSameModel = live && modelOfReply(live.reply) === nameOf(model);
	const goesBehindDigest = isDigest(view.context.compaction) && (job.method === "digest" || isRedo(job, view.context));
	const mayRepeat = live && holdsAllReplaced && isSameModel && view.readsCache && !goesBehindDigest;
	return {
		transcript: transcriptFor(job, snapshot, goesBehindDigest),
		model: { ...model, contextWindow: size.window },
		summaryModel: settings.summaryModel,
		focus: focusOf(settings, instructions),
		notesChars: notesCharsAt(job.trigger),
		maxChars: charsWithin(Infinity, tokensReplacedBy(job, meter), meter.tokensPerChar),
		cachedRequest: mayRepeat ? cachedRequestOf(live, snapshot) : undefined,
		quirks: view.quirks,
	};
}
