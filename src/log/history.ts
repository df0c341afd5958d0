// The messages of a branch as requests last showed them (shown.ts), compacted or not.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import {
	type CompactionEntry,
	type ContextEditEntryDraft,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { isExcludedFromContext, isFailedReply } from "../messages.ts";
import { mapStrings } from "../providers/sent-text.ts";
import type { BranchView } from "./branch-view.ts";
import { type AnsweredCall, callsBehind } from "./calls.ts";
import type { MessageMetadata } from "./message-metadata.ts";
import type { Shown } from "./records.ts";
import { asShown, hidesText, watchedIds, withTextsChanged } from "./shown.ts";

export interface HistoryMessage {
	id: string;
	message: AgentMessage;
	/** A user message that an extension sent. */
	isFromExtension: boolean;
	/** Requests showed less of its text than the session holds. What is stored beside the text must then not be carried. */
	isWithheld: boolean;
	/** `message` is only what a pruner left. */
	isPruned: boolean;
	/** On the result of a call that asked the user something. */
	dialogTitle?: string;
}

export interface HistoryCall extends AnsweredCall, Pick<HistoryMessage, "isWithheld" | "isPruned"> {
	/** The entry of the result. */
	id: string;
}

export function editsIn(entries: readonly { type: string }[]): ContextEditEntryDraft[] {
	return entries.filter((entry): entry is ContextEditEntryDraft => entry.type === "context_edit");
}

function edited(message: AgentMessage, replacement: ContextEditEntryDraft["replacement"]): AgentMessage | undefined {
	if (replacement === null) return undefined;
	if (!("content" in message)) return message;
	const { content } = replacement;
	return {
		...message,
		content: typeof content === "string" ? [{ type: "text", text: content }] : content,
	} as AgentMessage;
}

function withoutSecrets(message: AgentMessage, metadata: MessageMetadata): AgentMessage {
	const change = (text: string): string => metadata.withoutSecrets(text);
	const changed = withTextsChanged(message, change);
	if (changed.role !== "toolResult") return changed;
	return { ...changed, ...mapStrings({ nestedCalls: changed.nestedCalls, details: changed.details }, change) };
}

interface HistoryOptions {
	/** Messages are as they were before a pruner came. */
	ignoresPruning?: boolean;
}

/** The only way to old text that goes to a model. */
export class History {
	private readonly view: BranchView;
	private readonly watched: Set<string>;
	private readonly shown: ReadonlyMap<string, Shown>;

	constructor(view: BranchView, { ignoresPruning }: HistoryOptions = {}) {
		this.view = view;
		this.watched = watchedIds(view.entries);
		this.shown = ignoresPruning ? view.metadata.shownUnpruned : view.metadata.shown;
	}

	isWatched({ id }: SessionEntry): boolean {
		return this.watched.has(id);
	}

	/** Those of the entries in this range of the branch. `!!` output and what an edit or a handler removed are left out. */
	messages(from: number, to?: number): HistoryMessage[] {
		const watched = this.view.entries.slice(from, to).filter((entry) => this.isWatched(entry));
		return withoutUnsafeCalls(watched.flatMap((entry) => this.messageOf(entry) ?? []));
	}

	/** The same, also where no request has been watched. It is for what will not be quoted. */
	allMessages(from: number, to?: number): HistoryMessage[] {
		return this.view.entries.slice(from, to).flatMap((entry) => this.messageOf(entry) ?? []);
	}

	summaryOf({ id, summary }: CompactionEntry): string {
		const fields = this.shown.get(id)?.fields;
		return fields === null ? "" : this.view.metadata.withoutSecrets(fields?.summary ?? summary);
	}

	private messageOf(entry: SessionEntry): HistoryMessage | undefined {
		const { id } = entry;
		const { metadata } = this.view;
		const [original] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
		if (!original || original.role === "system" || isExcludedFromContext(original)) return undefined;
		const replacement = metadata.edits.get(id);
		const stored = replacement === undefined ? original : edited(original, replacement);
		const shown = this.shown.get(id);
		const version = stored && asShown(stored, shown);
		if (!version) return undefined;
		// No request holds a reply that failed, but that it failed is worth knowing.
		const sent = isFailedReply(version) ? ({ ...version, content: [] } as AgentMessage) : version;
		const calls = metadata.nestedCalls.get(id);
		const message = calls ? ({ ...sent, nestedCalls: { calls } } as AgentMessage) : sent;
		const isWithheld = shown !== undefined && hidesText(shown);
		return {
			id,
			message: metadata.secrets.size > 0 ? withoutSecrets(message, metadata) : message,
			isFromExtension: metadata.fromExtension.has(id),
			isWithheld,
			isPruned: isWithheld && (shown.isPruned === true || !shown.fields),
			dialogTitle: metadata.dialogs.get(id),
		};
	}
}

/** No request shows a script's calls, so they count only if nothing was hidden in the script or its output. */
function withoutUnsafeCalls(past: HistoryMessage[]): HistoryMessage[] {
	const isRedacted = (each: HistoryMessage | undefined): boolean => Boolean(each?.isWithheld && !each.isPruned);
	let reply: HistoryMessage | undefined;
	for (const each of past) {
		if (each.message.role === "assistant") reply = each;
		if (each.message.role === "toolResult" && (!reply || isRedacted(reply) || isRedacted(each)))
			each.message = { ...each.message, nestedCalls: undefined };
	}
	return past;
}

/** Oldest first. A call that was never answered did nothing, and is left out. */
export function callsIn(past: readonly HistoryMessage[]): HistoryCall[] {
	let reply: HistoryMessage | undefined;
	return past.flatMap((each): HistoryCall[] => {
		const { id, message } = each;
		if (message.role === "assistant") reply = each;
		if (message.role !== "toolResult") return [];
		const isWithheld = each.isWithheld || Boolean(reply?.isWithheld);
		const isPruned = each.isPruned || Boolean(reply?.isPruned);
		return callsBehind(message, reply?.message).map((call) => ({ ...call, id, isWithheld, isPruned }));
	});
}
