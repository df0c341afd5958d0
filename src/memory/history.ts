// The messages of a branch as requests last showed them (shown.ts), compacted or not.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ToolResultMessage } from "@earendil-works/pi-ai";
import {
	type CompactionEntry,
	type ContextEditEntryDraft,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { isExcludedFromContext, isFailedReply, toolCallsOf } from "../messages.ts";
import { WITHHELD } from "../providers/sent-text.ts";
import { type Dialog, dialogOf, extensionTextMarkOf, type Shown, shownOf } from "../stored.ts";
import { literalPattern } from "../text.ts";
import { isRecord } from "../values.ts";
import { asShown, hidesAnything, watchedIds, withTextsChanged } from "./shown.ts";

export interface HistoryMessage {
	id: string;
	message: AgentMessage;
	/** A user message that an extension sent. */
	isFromExtension: boolean;
	/** Requests showed less of it than the session holds, so what is stored beside its text must not be carried. */
	isWithheld: boolean;
	/** `message` is only what a pruner left. */
	isPruned: boolean;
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
	isPruned: boolean;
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

/** What the branch says about its own messages. With `ignoresPruning`, they are as they were before a pruner came. */
export function changesIn(
	branch: readonly SessionEntry[],
	draftEdits: readonly ContextEditEntryDraft[] = [],
	ignoresPruning = false,
): Changes {
	const replacements: Changes["replacements"] = new Map();
	const shownById = new Map<string, Shown>();
	const dialogs = new Map<string, Dialog>();
	const words: string[] = [];
	const edit = ({ targetId, replacement }: ContextEditEntryDraft): void => {
		replacements.set(targetId, replacement);
		shownById.delete(targetId);
	};
	for (const entry of branch) {
		const [shown, dialog] = [shownOf(entry), dialogOf(entry)];
		if (entry.type === "context_edit") edit(entry);
		if (shown && !(shown.isPruned && ignoresPruning)) shownById.set(shown.targetId, shown);
		if (dialog) dialogs.set(dialog.toolCallId, dialog);
		words.push(...(shown?.words ?? []));
	}
	draftEdits.forEach(edit);
	const secrets = words.length > 0 ? new RegExp(words.map(literalPattern).join("|"), "g") : undefined;
	return { watched: watchedIds(branch), replacements, shown: shownById, dialogs, secrets };
}

export interface Changes {
	watched: Set<string>;
	replacements: Map<string, ContextEditEntryDraft["replacement"]>;
	shown: Map<string, Shown>;
	dialogs: Map<string, Dialog>;
	/** The words that a redactor began to hide when some of the history was compacted already. */
	secrets: RegExp | undefined;
}

export function withoutSecrets(text: string, { secrets }: Changes): string {
	return secrets ? text.replace(secrets, WITHHELD) : text;
}

/** A summary's text as it may be quoted. */
export function summaryAsShown({ id, summary }: CompactionEntry, changes: Changes): string {
	const fields = changes.shown.get(id)?.fields;
	return fields === null ? "" : withoutSecrets(fields?.summary ?? summary, changes);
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

/** Leaves out what the model never saw or must not see again: `!!` output, and whatever an edit or a handler removed. */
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
		const stored = replacement === undefined ? original : edited(original, replacement);
		const shown = changes.shown.get(id);
		const version = stored && changes.watched.has(id) && asShown(stored, shown);
		if (!version) continue;
		// No request holds a reply that failed, but that it failed is worth knowing.
		const sent = isFailedReply(version) ? ({ ...version, content: [] } as AgentMessage) : version;
		const message = changes.secrets ? withTextsChanged(sent, (text) => withoutSecrets(text, changes)) : sent;
		const dialog = original.role === "toolResult" ? changes.dialogs.get(original.toolCallId) : undefined;
		// Some servers give every call the same id, so the mark must also have the result's time.
		const isAnswer = dialog?.messageTimestamp === original.timestamp;
		const isWithheld = shown !== undefined && hidesAnything(shown);
		const isPruned = isWithheld && (shown.isPruned === true || !shown.fields);
		past.push({ id, message, isFromExtension, isWithheld, isPruned, dialog: isAnswer ? dialog : undefined });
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
		const common = { id, isWithheld, isPruned: each.isPruned || Boolean(reply?.isPruned) };
		const call = reply && toolCallsOf(reply.message).find((made) => made.id === result.toolCallId);
		// No request shows a script's calls, so they count only if all of the script and its output was shown.
		const nested = (isWithheld ? [] : (result.nestedCalls?.calls ?? [])).map((made) => {
			return { ...common, name: made.name, args: argsOf(made), isOk: made.status === "ok" };
		});
		return call
			? [...nested, { ...common, name: call.name, args: argsOf(call), isOk: !result.isError, result }]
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
