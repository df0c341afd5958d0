// What a branch says about its own messages: who wrote them, how they were edited, and what requests showed of them.

import type { ContextEditEntryDraft, SessionEntry } from "@earendil-works/pi-coding-agent";
import { WITHHELD } from "../providers/sent-text.ts";
import { literalPattern } from "../text.ts";
import { type LogRecord, type NestedCall, recordOf, type Shown } from "./records.ts";

/** Each collection goes by the id of the message's entry. */
export class MessageMetadata {
	readonly edits = new Map<string, ContextEditEntryDraft["replacement"]>();
	readonly shown = new Map<string, Shown>();
	/** The same, had no pruner come. */
	readonly shownUnpruned = new Map<string, Shown>();
	/** User messages that an extension sent. */
	readonly fromExtension = new Set<string>();
	/** Tool results that are the user's answer, with the dialog's title. */
	readonly dialogs = new Map<string, string>();
	readonly nestedCalls = new Map<string, NestedCall[]>();
	/** Words that a redactor began to hide when some of the history was compacted already. */
	readonly secrets = new Set<string>();
	/** These records come just before their message. */
	private waiting: LogRecord[] = [];

	withoutSecrets(text: string): string {
		if (this.secrets.size === 0) return text;
		// One word may begin with another.
		const longestFirst = [...this.secrets].sort((a, b) => b.length - a.length);
		return text.replace(new RegExp(longestFirst.map(literalPattern).join("|"), "g"), WITHHELD);
	}

	add(entry: SessionEntry): void {
		const record = recordOf(entry);
		if (record && "messageTimestamp" in record) this.waiting.push(record);
		if (record?.name === "shown") {
			this.shown.set(record.targetId, record);
			if (!record.isPruned) this.shownUnpruned.set(record.targetId, record);
			for (const word of record.words ?? []) this.secrets.add(word);
		}
		if (entry.type === "context_edit") {
			this.edits.set(entry.targetId, entry.replacement);
			this.shown.delete(entry.targetId);
			this.shownUnpruned.delete(entry.targetId);
		}
		if (entry.type !== "message" || this.waiting.length === 0) return;
		const { id, message } = entry;
		for (const mark of this.waiting) {
			if (!("messageTimestamp" in mark) || mark.messageTimestamp !== message.timestamp) continue;
			if (mark.name === "extension-text" && message.role === "user") this.fromExtension.add(id);
			if (mark.name === "dialog" && message.role === "toolResult") this.dialogs.set(id, mark.title);
			if (mark.name === "calls" && message.role === "toolResult") this.nestedCalls.set(id, mark.calls);
		}
		if (message.role !== "system") this.waiting = [];
	}
}
