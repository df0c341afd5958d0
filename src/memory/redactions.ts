// A `context` handler redacts requests but not the session. Carrying the session's text would undo that.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { imagesOf, messageKey, toolCallsOf } from "../messages.ts";
import {
	FORMAT_VERSION,
	REDACTION_ENTRY,
	type Redaction,
	redactionOf,
	WITHHELD_ENTRY,
	type Withheld,
	withheldOf,
} from "../stored.ts";

import { changesIn } from "./history.ts";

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
	return message.role === "custom" ? message.customType : messageKey(message);
}

function blanked(message: AgentMessage): AgentMessage {
	if (message.role === "bashExecution") return { ...message, command: "[withheld]", output: "" };
	if (message.role !== "assistant") return "content" in message ? { ...message, content: WITHHELD } : message;
	return { ...message, content: [...WITHHELD, ...toolCallsOf(message).map((call) => ({ ...call, arguments: {} }))] };
}

/** For messages that we add to a request after `context` handlers have run: what those took out earlier stays out. */
export function withRedactions(items: readonly Item[], entries: readonly SessionEntry[]): AgentMessage[] {
	const { withheld } = changesIn(entries);
	const texts = new Map(entries.flatMap((entry) => redactionOf(entry) ?? []).map((each) => [each.targetId, each.text]));
	return items.map(({ id, message }) => {
		const text = texts.get(id);
		if (text !== undefined && message.role === "user") return { ...message, content: text };
		return withheld.has(id) ? blanked(message) : message;
	});
}

export class Redactions {
	private readonly compared = new WeakSet<Item>();

	/** Compares each message with the first request that shows it. Returns the entries to store. */
	findNew(
		context: { items: readonly Item[]; entries: readonly SessionEntry[] },
		shown: readonly AgentMessage[],
	): Finding[] {
		const items = context.items.filter((item) => !this.compared.has(item));
		const sent = Map.groupBy(shown, keyOf);
		return items.flatMap((item): Finding[] => {
			this.compared.add(item);
			const { id: targetId, message } = item;
			const versions = sent.get(keyOf(message)) ?? (message.role === "custom" ? [] : [message]);
			if (versions.some((version) => showsAll(version, message))) return [];
			if (context.entries.some((entry) => (redactionOf(entry) ?? withheldOf(entry))?.targetId === targetId)) return [];
			const mark = { version: FORMAT_VERSION, targetId };
			const [first] = versions;
			return [
				first?.role === "user"
					? [REDACTION_ENTRY, { ...mark, text: contentText(first.content) }]
					: [WITHHELD_ENTRY, mark],
			];
		});
	}
}
