// The messages of a branch as the model was last meant to see them, compacted or not.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ToolResultMessage } from "@earendil-works/pi-ai";
import {
	type ContextEditEntryDraft,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { isExcludedFromContext, toolCallsOf } from "../messages.ts";
import { type Dialog, dialogOf, extensionTextMarkOf, redactionOf, withheldOf } from "../stored.ts";
import { isRecord } from "../values.ts";

export interface HistoryMessage {
	id: string;
	message: AgentMessage;
	/** A user message that an extension sent. */
	isFromExtension: boolean;
	/** Requests showed less of it than the session holds, so what it holds must not be carried. */
	isWithheld: boolean;
	/** On the result of a call that asked the user something. */
	dialog?: Dialog;
}

/** A call that has a result. */
export interface HistoryCall {
	/** The entry of the result. */
	id: string;
	name: string;
	args: Record<string, unknown>;
	isOk: boolean;
	isWithheld: boolean;
	/** Absent for a call that a script made. */
	result?: ToolResultMessage;
}

/** How many entries a compaction keeping from `firstKeptEntryId` replaces: all, if there is nothing to keep. */
export function cutIndex(branch: readonly SessionEntry[], firstKeptEntryId: string | undefined): number {
	if (firstKeptEntryId === undefined) return branch.length;
	const cut = branch.findIndex((entry) => entry.id === firstKeptEntryId);
	// With an unknown id Pi keeps nothing from before the compaction.
	return cut >= 0 ? cut : branch.findLastIndex((entry) => entry.type === "compaction") + 1;
}

export function editsIn(entries: readonly { type: string }[]): ContextEditEntryDraft[] {
	return entries.filter((entry): entry is ContextEditEntryDraft => entry.type === "context_edit");
}

/** What the branch says about its own messages. Of several replacements for one entry the last holds. */
export function changesIn(branch: readonly SessionEntry[], draftEdits: readonly ContextEditEntryDraft[] = []): Changes {
	const changes: Changes = { replacements: new Map(), withheld: new Set(), dialogs: new Map() };
	for (const entry of branch) {
		const [redaction, withheld, dialog] = [redactionOf(entry), withheldOf(entry), dialogOf(entry)];
		if (entry.type === "context_edit") changes.replacements.set(entry.targetId, entry.replacement);
		if (redaction) changes.replacements.set(redaction.targetId, { content: redaction.text });
		if (withheld) changes.withheld.add(withheld.targetId);
		if (withheld?.isDropped) changes.replacements.set(withheld.targetId, null);
		if (dialog) changes.dialogs.set(dialog.toolCallId, dialog);
	}
	for (const { targetId, replacement } of draftEdits) changes.replacements.set(targetId, replacement);
	return changes;
}

interface Changes {
	replacements: Map<string, ContextEditEntryDraft["replacement"]>;
	withheld: Set<string>;
	dialogs: Map<string, Dialog>;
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
export function historyMessages(entries: readonly SessionEntry[], changes: Changes): HistoryMessage[] {
	const past: HistoryMessage[] = [];
	let markedTimestamp: number | undefined;
	for (const entry of entries) {
		const { id } = entry;
		markedTimestamp = extensionTextMarkOf(entry)?.messageTimestamp ?? markedTimestamp;
		const [original] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
		if (!original || original.role === "system" || isExcludedFromContext(original)) continue;
		const isFromExtension = original.role === "user" && original.timestamp === markedTimestamp;
		if (original.role === "user") markedTimestamp = undefined;
		const replacement = changes.replacements.get(id);
		const message = replacement === undefined ? original : edited(original, replacement);
		const dialog = original.role === "toolResult" ? changes.dialogs.get(original.toolCallId) : undefined;
		// Some servers give every call the same id, so the mark must also have the result's time.
		const isAnswer = dialog?.messageTimestamp === original.timestamp;
		const isWithheld = changes.withheld.has(id);
		if (message) past.push({ id, message, isFromExtension, isWithheld, dialog: isAnswer ? dialog : undefined });
	}
	return past;
}

/** Oldest first. A call that was never answered did nothing, and is left out. */
export function callsIn(past: readonly HistoryMessage[]): HistoryCall[] {
	const argsOf = (call: { arguments?: unknown }): HistoryCall["args"] =>
		isRecord(call.arguments) ? call.arguments : {};
	let reply: HistoryMessage | undefined;
	return past.flatMap((each): HistoryCall[] => {
		const { id, message: result } = each;
		if (result.role === "assistant") reply = each;
		if (result.role !== "toolResult") return [];
		const isWithheld = each.isWithheld || Boolean(reply?.isWithheld);
		const call = reply && toolCallsOf(reply.message).find((made) => made.id === result.toolCallId);
		const nested = (result.nestedCalls?.calls ?? []).map((made) => {
			return { id, name: made.name, args: argsOf(made), isOk: made.status === "ok", isWithheld };
		});
		return call
			? [...nested, { id, name: call.name, args: argsOf(call), isOk: !result.isError, isWithheld, result }]
			: nested;
	});
}

/** Strings stay as they are, since JSON's escapes would glue a word to the `\n` before it. */
export function plainText(value: unknown): string {
	if (typeof value !== "object" || value === null) return String(value);
	return Object.entries(value)
		.map(([key, inner]) => (Array.isArray(value) ? plainText(inner) : `${key}: ${plainText(inner)}`))
		.join("\n");
}

/** What a shell tool was given to run. */
export function commandOf({ args }: Pick<HistoryCall, "args">): string | undefined {
	return [args.command, args.cmd].find((value) => typeof value === "string");
}
