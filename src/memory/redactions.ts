// A `context` handler redacts requests but not the session. Carrying the session's text would undo that.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { imagesOf, isExcludedFromContext, isFailedReply, messageKey, toolCallsOf } from "../messages.ts";
import {
	FORMAT_VERSION,
	REDACTION_ENTRY,
	type Redaction,
	redactionOf,
	WITHHELD_ENTRY,
	type Withheld,
	withheldOf,
} from "../stored.ts";

const WITHHELD = [{ type: "text" as const, text: "[withheld]" }];

type Item = { id: string; message: AgentMessage };
type Finding = [type: string, data: Redaction | Withheld];

function partsOf(message: AgentMessage): string[] {
	if (message.role === "bashExecution") return [message.command, message.output];
	if (!("content" in message)) return [];
	return [contentText(message.content), ...toolCallsOf(message).map((call) => JSON.stringify(call.arguments))];
}

/** Text that was only added to is no redaction. */
function showsAll(sent: AgentMessage, stored: AgentMessage): boolean {
	const parts = partsOf(sent);
	const hasText = partsOf(stored).every((part, at) => parts[at]?.includes(part));
	return hasText && imagesOf(sent).length >= imagesOf(stored).length;
}

/** The time of an extension's message differs between the session and the request. */
function keyOf(message: AgentMessage): string {
	if (message.role === "compactionSummary") return message.role;
	return message.role === "custom" ? message.customType : messageKey(message);
}

/** Gives, for a message of the session, what this request showed of it: all, a changed copy, or nothing. */
export function versionsIn(shown: readonly AgentMessage[]): (message: AgentMessage) => AgentMessage | undefined {
	const byKey = Map.groupBy(shown, keyOf);
	return (message) => {
		const copies = byKey.get(keyOf(message));
		if (copies) return copies.find((copy) => showsAll(copy, message)) ?? copies[0];
		// A handler may have rebuilt it with another time, or merged it into its neighbour.
		return shown.some((other) => other.role === message.role && showsAll(other, message)) ? message : undefined;
	};
}

function blanked(message: AgentMessage): AgentMessage {
	if (message.role === "bashExecution") return { ...message, command: "[withheld]", output: "" };
	if (message.role !== "assistant") return "content" in message ? { ...message, content: WITHHELD } : message;
	return { ...message, content: [...WITHHELD, ...toolCallsOf(message).map((call) => ({ ...call, arguments: {} }))] };
}

/** For messages that reach a model without passing `context` handlers: what those took out earlier stays out. */
export function redactorFor(entries: readonly SessionEntry[]): (item: Item) => AgentMessage | [] {
	const withheld = new Map(entries.flatMap((entry) => withheldOf(entry) ?? []).map((each) => [each.targetId, each]));
	const texts = new Map(entries.flatMap((entry) => redactionOf(entry) ?? []).map((each) => [each.targetId, each.text]));
	return ({ id, message }) => {
		const text = texts.get(id);
		if (text !== undefined && message.role === "user") return { ...message, content: text };
		const mark = withheld.get(id);
		return mark?.isDropped ? [] : mark ? blanked(message) : message;
	};
}

export class Redactions {
	private readonly compared = new WeakSet<Item>();

	/** Compares each message with the first request that shows it. Returns the entries to store. */
	findNew(
		context: { items: readonly Item[]; restored: readonly Item[]; entries: readonly SessionEntry[] },
		shown: readonly AgentMessage[],
	): Finding[] {
		// Pi does not know yet of what an undo has brought back, so no handler has left that out.
		const restored = new Set(context.restored);
		const items = context.items.filter((item) => !this.compared.has(item) && !restored.has(item));
		const versionOf = versionsIn(shown);
		const findings = items.flatMap((item): Finding[] => {
			this.compared.add(item);
			const { id: targetId, message } = item;
			const isNeverSent = isFailedReply(message) || isExcludedFromContext(message);
			const version = isNeverSent || message.role === "compactionSummary" ? message : versionOf(message);
			const mark = { version: FORMAT_VERSION, targetId };
			if (!version) return [[WITHHELD_ENTRY, { ...mark, isDropped: true }]];
			if (showsAll(version, message)) return [];
			if (version.role !== "user") return [[WITHHELD_ENTRY, mark]];
			return [[REDACTION_ENTRY, { ...mark, text: contentText(version.content) }]];
		});
		if (findings.length === 0) return [];
		const known = new Set(context.entries.map((entry) => (redactionOf(entry) ?? withheldOf(entry))?.targetId));
		return findings.filter(([, { targetId }]) => !known.has(targetId));
	}
}
