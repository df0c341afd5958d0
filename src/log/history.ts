// The messages of a branch, compacted or not, as requests last showed them (as-sent.ts).

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import {
	type CompactionEntry,
	type ContextEditEntryDraft,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { isExcludedFromContext, isFailedReply, toolCallsOf } from "../messages.ts";
import { asSent, changesText } from "./as-sent.ts";
import type { BranchView } from "./branch-view.ts";
import { type AnsweredCall, callsBehind } from "./calls.ts";

export interface HistoryMessage {
	id: string;
	message: AgentMessage;
	/** A user message that an extension sent. */
	isFromExtension: boolean;
	/** Another extension has changed its text. What is stored beside the text may then repeat what was taken out. */
	isChanged: boolean;
	/** On the result of a call that asked the user something. */
	dialogTitle?: string;
}

export interface HistoryCall extends AnsweredCall, Pick<HistoryMessage, "isChanged"> {
	/** The entry of the result. */
	id: string;
}

/** Which messages are read as they are stored, whatever other extensions have made of them. */
export type Originals = "none" | "toolResults" | "all";

export function editsIn(entries: readonly { type: string }[]): ContextEditEntryDraft[] {
	return entries.filter((entry): entry is ContextEditEntryDraft => entry.type === "context_edit");
}

function edited(
	message: AgentMessage,
	replacement: ContextEditEntryDraft["replacement"] | undefined,
): AgentMessage | undefined {
	if (replacement === null) return undefined;
	if (!replacement || !("content" in message)) return message;
	const { content } = replacement;
	return {
		...message,
		content: typeof content === "string" ? [{ type: "text", text: content }] : content,
	} as AgentMessage;
}

/** The message of this entry, if it is one that a request could hold. */
function storedMessageOf(entry: SessionEntry): AgentMessage | undefined {
	const [message] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
	return message?.role === "system" || (message && isExcludedFromContext(message)) ? undefined : message;
}

/** The only way to old text that goes to a model. */
export class History {
	private readonly view: BranchView;
	private readonly originals: Originals;

	constructor(view: BranchView, originals: Originals = "none") {
		this.view = view;
		this.originals = originals;
	}

	/** Those of the entries in this range of the branch that may be quoted. */
	messages(from: number, to?: number): HistoryMessage[] {
		return withoutUnsafeCalls(this.allMessages(from, to).filter(({ id, message }) => this.mayQuote(id, message)));
	}

	/** The same, with those that have not been compared with a request. It is for what will not be quoted. */
	allMessages(from: number, to?: number): HistoryMessage[] {
		return this.view.entries.slice(from, to).flatMap((entry) => this.messageOf(entry) ?? []);
	}

	/** Of the messages before this place: how many there are, and how many of them cannot be quoted as they are stored. */
	count(to: number): { all: number; changed: number; uncompared: number } {
		const { entries, metadata } = this.view;
		const count = { all: 0, changed: 0, uncompared: 0 };
		for (const entry of entries.slice(0, to)) {
			const message = storedMessageOf(entry);
			if (!message || isFailedReply(message)) continue;
			count.all++;
			if (!this.mayQuote(entry.id, message)) count.uncompared++;
			else if (!this.isOriginal(message) && (metadata.edits.has(entry.id) || metadata.changes.has(entry.id)))
				count.changed++;
		}
		return count;
	}

	summaryOf({ id, summary }: CompactionEntry): string {
		const fields = this.originals === "all" ? undefined : this.view.metadata.changes.get(id)?.fields;
		return fields === null ? "" : (fields?.summary ?? summary);
	}

	private isOriginal({ role }: AgentMessage): boolean {
		return this.originals === "all" || (this.originals === "toolResults" && role === "toolResult");
	}

	private mayQuote(id: string, message: AgentMessage): boolean {
		return this.view.metadata.compared.has(id) || this.isOriginal(message);
	}

	private messageOf(entry: SessionEntry): HistoryMessage | undefined {
		const { id } = entry;
		const { metadata } = this.view;
		const stored = storedMessageOf(entry);
		if (!stored) return undefined;
		const [edit, change] = this.isOriginal(stored) ? [] : [metadata.edits.get(id), metadata.changes.get(id)];
		const inContext = edited(stored, edit);
		const version = inContext && asSent(inContext, change);
		if (!version) return undefined;
		// No request holds a reply that failed, but that it failed is worth knowing.
		const sent = isFailedReply(version) ? ({ ...version, content: [] } as AgentMessage) : version;
		const calls = metadata.nestedCalls.get(id);
		return {
			id,
			message: calls ? ({ ...sent, nestedCalls: { calls } } as AgentMessage) : sent,
			isFromExtension: metadata.fromExtension.has(id),
			isChanged: edit !== undefined || (change !== undefined && changesText(change)),
			dialogTitle: metadata.dialogs.get(id),
		};
	}
}

/** No request shows a script's calls, so they count only if the script itself was shown whole. */
function withoutUnsafeCalls(past: HistoryMessage[]): HistoryMessage[] {
	let reply: HistoryMessage | undefined;
	for (const each of past) {
		const { message } = each;
		if (message.role === "assistant") reply = each;
		if (message.role !== "toolResult" || !message.nestedCalls) continue;
		const script = reply && toolCallsOf(reply.message).find(({ id }) => id === message.toolCallId);
		if (!script || reply?.isChanged) each.message = { ...message, nestedCalls: undefined };
	}
	return past;
}

/** Oldest first. A call that was never answered did nothing, and is left out. */
export function callsIn(past: readonly HistoryMessage[]): HistoryCall[] {
	let reply: HistoryMessage | undefined;
	return past.flatMap((each): HistoryCall[] => {
		const { id, message, isChanged } = each;
		if (message.role === "assistant") reply = each;
		if (message.role !== "toolResult") return [];
		return callsBehind(message, reply?.message).map((call) => ({ ...call, id, isChanged }));
	});
}
