// A `context` handler redacts requests but not the session. Carrying the session's text would undo that.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { asSent } from "../messages.ts";
import { FORMAT_VERSION, type Redaction, redactionOf } from "../stored.ts";

type Item = { id: string; message: AgentMessage };

function userText(message: AgentMessage | undefined): string {
	return message?.role === "user" ? contentText(message.content) : "";
}

export class Redactions {
	private readonly compared = new WeakSet<Item>();

	/** Compares each user message with the first request that shows it. Text that was only added to is no redaction. */
	findNew(
		context: { items: readonly Item[]; entries: readonly SessionEntry[] },
		shown: readonly AgentMessage[],
	): Redaction[] {
		const users = context.items.filter(({ message }) => message.role === "user");
		if (users.every((item) => this.compared.has(item))) return [];
		const sent = asSent(
			users.map((item) => item.message),
			shown.filter(({ role }) => role === "user"),
		);
		const recorded = new Set(context.entries.map((entry) => redactionOf(entry)?.targetId));
		return users.flatMap((item, at) => {
			const isNew = !this.compared.has(item) && !recorded.has(item.id);
			this.compared.add(item);
			const text = userText(sent[at]);
			return isNew && !text.includes(userText(item.message))
				? { version: FORMAT_VERSION, targetId: item.id, text }
				: [];
		});
	}
}
