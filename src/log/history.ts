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
import { isRecord } from "../values.ts";
import type { BranchView } from "./branch-view.ts";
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

interface HistoryOptions {
	/** Edits that other extensions have drafted, which the branch may not hold yet. */
	draftEdits?: readonly ContextEditEntryDraft[];
	/** Messages are as they were before a pruner came. */
	ignoresPruning?: boolean;
}

/** The only way to old text that goes to a model. */
export class History {
	private readonly view: BranchView;
	private readonly watched: Set<string>;
	private readonly shown: ReadonlyMap<string, Shown>;
	private readonly drafted: Map<string, ContextEditEntryDraft["replacement"]>;

	constructor(view: BranchView, { draftEdits = [], ignoresPruning }: HistoryOptions = {}) {
		this.view = view;
		this.watched = watchedIds(view.entries);
		this.shown = ignoresPruning ? view.marks.shownUnpruned : view.marks.shown;
		this.drafted = new Map(draftEdits.map(({ targetId, replacement }) => [targetId, replacement]));
	}

	isWatched({ id }: SessionEntry): boolean {
		return this.watched.has(id);
	}

	/** Those of the entries in this range of the branch. `!!` output and what an edit or a handler removed are left out. */
	messages(from: number, to?: number): HistoryMessage[] {
		return this.view.entries.slice(from, to).flatMap((entry) => (this.isWatched(entry) && this.messageOf(entry)) || []);
	}

	/** The same, also where no request has been watched. It is for what will not be quoted. */
	allMessages(from: number, to?: number): HistoryMessage[] {
		return this.view.entries.slice(from, to).flatMap((entry) => this.messageOf(entry) ?? []);
	}

	summaryOf({ id, summary }: CompactionEntry): string {
		const fields = this.shown.get(id)?.fields;
		return fields === null ? "" : this.view.marks.withoutSecrets(fields?.summary ?? summary);
	}

	private messageOf(entry: SessionEntry): HistoryMessage | undefined {
		const { id } = entry;
		const { marks } = this.view;
		const [original] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
		if (!original || original.role === "system" || isExcludedFromContext(original)) return undefined;
		const replacement = (this.drafted.has(id) ? this.drafted : marks.edits).get(id);
		const stored = replacement === undefined ? original : edited(original, replacement);
		const shown = this.drafted.has(id) ? undefined : this.shown.get(id);
		const version = stored && asShown(stored, shown);
		if (!version) return undefined;
		// No request holds a reply that failed, but that it failed is worth knowing.
		const sent = isFailedReply(version) ? ({ ...version, content: [] } as AgentMessage) : version;
		const isWithheld = shown !== undefined && hidesText(shown);
		return {
			id,
			message: marks.secrets.size > 0 ? withTextsChanged(sent, (text) => marks.withoutSecrets(text)) : sent,
			isFromExtension: marks.fromExtension.has(id),
			isWithheld,
			isPruned: isWithheld && (shown.isPruned === true || !shown.fields),
			dialogTitle: marks.dialogs.get(id),
		};
	}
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

/** What a shell tool was given to run. Some editors take a command too, such as `view`. */
export function commandOf({ args }: Pick<HistoryCall, "args">): string | undefined {
	return [args.command, args.cmd].find((value) => typeof value === "string");
}
