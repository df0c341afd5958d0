// The messages of a branch as the model was last meant to see them, compacted or not.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import {
	type ContextEditEntryDraft,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { isPrivate } from "../messages.ts";
import { extensionTextMarkOf, redactionOf } from "../stored.ts";

export interface PastMessage {
	id: string;
	message: AgentMessage;
	/** A user message that an extension sent. */
	isFromExtension: boolean;
}

/** The entries that a compaction keeping from `firstKeptEntryId` replaces: all, if there is nothing to keep. */
export function entriesBefore(branch: readonly SessionEntry[], firstKeptEntryId: string | undefined): SessionEntry[] {
	if (firstKeptEntryId === undefined) return [...branch];
	const cut = branch.findIndex((entry) => entry.id === firstKeptEntryId);
	// With an unknown id Pi keeps nothing from before the compaction.
	return branch.slice(0, cut >= 0 ? cut : branch.findLastIndex((entry) => entry.type === "compaction") + 1);
}

export function editsIn(entries: readonly { type: string }[]): ContextEditEntryDraft[] {
	return entries.filter((entry): entry is ContextEditEntryDraft => entry.type === "context_edit");
}

/** The branch's edits and redactions, in order. Of several to one entry the last holds. */
export function changesIn(branch: readonly SessionEntry[]): ContextEditEntryDraft[] {
	return branch.flatMap((entry): ContextEditEntryDraft | [] => {
		if (entry.type === "context_edit") return entry;
		const redaction = redactionOf(entry);
		return redaction
			? { type: "context_edit", targetId: redaction.targetId, replacement: { content: redaction.text } }
			: [];
	});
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

/** Leaves out what the model never saw or must not see again: `!!` output and whatever an edit removed. */
export function pastMessages(entries: readonly SessionEntry[], edits: readonly ContextEditEntryDraft[]): PastMessage[] {
	const replacements = new Map(edits.map((edit) => [edit.targetId, edit.replacement]));
	const past: PastMessage[] = [];
	let markedTimestamp: number | undefined;
	for (const entry of entries) {
		markedTimestamp = extensionTextMarkOf(entry)?.messageTimestamp ?? markedTimestamp;
		const [original] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
		if (!original || original.role === "system" || isPrivate(original)) continue;
		const isFromExtension = original.role === "user" && original.timestamp === markedTimestamp;
		if (original.role === "user") markedTimestamp = undefined;
		const replacement = replacements.get(entry.id);
		const message = replacement === undefined ? original : edited(original, replacement);
		if (message) past.push({ id: entry.id, message, isFromExtension });
	}
	return past;
}
