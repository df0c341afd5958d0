// What a branch says about its own messages: who wrote them, how they were edited, and what requests showed of them.

import type { ContextEditEntryDraft, SessionEntry } from "@earendil-works/pi-coding-agent";
import { changesText } from "./as-sent.ts";
import { type LogRecord, type MessageChange, type NestedCall, type RecordData, recordOf } from "./records.ts";

/** Each collection goes by the id of the message's entry. */
export class MessageMetadata {
	readonly edits = new Map<string, ContextEditEntryDraft["replacement"]>();
	/** The messages that other extensions' handlers changed or left out. */
	readonly changes = new Map<string, MessageChange>();
	/** The entries of which we know what those handlers make of them. No other may be quoted. */
	readonly compared = new Set<string>();
	/** User messages that an extension sent. */
	readonly fromExtension = new Set<string>();
	/** Tool results that are the user's answer, with the dialog's title. */
	readonly dialogs = new Map<string, string>();
	readonly nestedCalls = new Map<string, NestedCall[]>();
	/** These records come just before their message. */
	private waiting: LogRecord[] = [];

	/** `branch` ends with the entry. */
	add(entry: SessionEntry, branch: readonly SessionEntry[]): void {
		const record = recordOf(entry);
		if (record && "messageTimestamp" in record) this.waiting.push(record);
		if (record?.name === "as-sent") this.addComparison(record, branch);
		if (entry.type === "context_edit") {
			this.edits.set(entry.targetId, entry.replacement);
			this.changes.delete(entry.targetId);
			// The handlers have not seen the new text.
			if (entry.replacement) this.compared.delete(entry.targetId);
		}
		if (entry.type !== "message" || this.waiting.length === 0) return;
		const { id, message } = entry;
		for (const each of this.waiting) {
			if (!("messageTimestamp" in each) || each.messageTimestamp !== message.timestamp) continue;
			if (each.name === "extension-text" && message.role === "user") this.fromExtension.add(id);
			if (each.name === "dialog" && message.role === "toolResult") this.dialogs.set(id, each.title);
			if (each.name === "calls" && message.role === "toolResult") this.nestedCalls.set(id, each.calls);
		}
		if (message.role !== "system") this.waiting = [];
	}

	private addComparison({ range, changes }: RecordData<"as-sent">, branch: readonly SessionEntry[]): void {
		for (const { id, ...change } of changes) {
			if (changesText(change) || !change.hasImages) this.changes.set(id, change);
			else this.changes.delete(id);
		}
		if (!range) return;
		const [from, to] = [range.firstEntryId, range.lastEntryId].map((id) =>
			branch.findLastIndex((each) => each.id === id),
		);
		for (const { id } of branch.slice(Math.max(0, from ?? 0), (to ?? -1) + 1)) this.compared.add(id);
	}
}
