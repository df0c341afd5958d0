// The rule for all old text that we bring back, in sections, images, transcripts, the digest and recall:
// it is what a request last showed, and where we saw no request, nothing.
// Other extensions redact requests and leave the session as it is, so requests/watcher.ts compares the two.
// Two kinds of record hold the result: `watched` for the messages that were compared, `shown` for each that differed.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type SessionEntry, sessionEntryToContextMessages } from "@earendil-works/pi-coding-agent";
import { imagesOf } from "../messages.ts";
import { mapStrings, stringsIn, WITHHELD } from "../providers/sent-text.ts";
import { recordOf, type Shown, type ShownFields } from "./records.ts";

export function fieldsOf(message: AgentMessage): ShownFields {
	if (message.role === "bashExecution") return { command: message.command, output: message.output };
	if ("summary" in message) return { summary: message.summary };
	if (typeof message.content === "string") return { content: [{ type: "text", text: message.content }] };
	const content = message.content.flatMap((block): NonNullable<ShownFields["content"]> => {
		if (block.type === "text") return [{ type: "text", text: block.text }];
		return block.type === "toolCall"
			? [{ type: "toolCall", id: block.id, name: block.name, arguments: block.arguments }]
			: [];
	});
	return { content };
}

/** All that can be quoted of it. Thinking never is. */
export function quotableTexts(message: AgentMessage): string[] {
	const { content, ...texts } = fieldsOf(message);
	return stringsIn(content?.map((block) => (block.type === "text" ? block.text : block.arguments)) ?? texts);
}

export function withTextsChanged(message: AgentMessage, change: (text: string) => string): AgentMessage {
	const { content, ...texts } = fieldsOf(message);
	if (!content) return { ...message, ...mapStrings(texts, change) } as AgentMessage;
	const blocks = content.map((block) =>
		block.type === "text"
			? { ...block, text: change(block.text) }
			: { ...block, arguments: mapStrings(block.arguments, change) },
	);
	return { ...message, content: [...blocks, ...imagesOf(message)] } as AgentMessage;
}

/** The message as the record says that a request showed it. */
export function asShown(message: AgentMessage, shown: Shown | undefined): AgentMessage | undefined {
	if (!shown) return message;
	if (shown.fields === null) return undefined;
	const fields = { ...fieldsOf(shown.fields ? message : withTextsChanged(message, () => WITHHELD)), ...shown.fields };
	const content = fields.content && { content: [...fields.content, ...(shown.hasImages ? imagesOf(message) : [])] };
	return { ...message, ...fields, ...content } as AgentMessage;
}

/** Images do not count, since Pi itself leaves them out for a model that takes none. */
export function hidesText({ fields }: Shown): boolean {
	return !fields || Object.keys(fields).length > 0;
}

/** The ids of the entries that a request of ours has been compared with. */
export function watchedIds(branch: readonly SessionEntry[]): Set<string> {
	const indexOf = new Map(branch.map(({ id }, at) => [id, at]));
	const ids = new Set<string>();
	/** Where the part begins that the next request of a watched run will show. */
	let from: number | undefined;
	let oldFormatUpTo = 0;
	const add = (start: number, end: number): number => {
		for (const { id } of branch.slice(start, end)) ids.add(id);
		return end;
	};
	for (const [at, entry] of branch.entries()) {
		const role = entry.type === "message" ? entry.message.role : entry.type;
		const record = recordOf(entry);
		if (record?.name === "watched") from = add(indexOf.get(record.firstEntryId) ?? 0, at);
		else if (role === "assistant" && from !== undefined) from = add(from, at);
		// The next run may be that of a Pi without us.
		else if (role === "user" || role === "custom_message" || role === "bashExecution") from = undefined;
		// Before version 4 requests were compared too, but only the differences were recorded.
		if (record && record.version < 4) oldFormatUpTo = add(oldFormatUpTo, at + 1);
	}
	if (from !== undefined) add(from, branch.length);
	return ids;
}

/** The data of the images that requests lack. One that is hidden in one message is hidden in all. */
export function hiddenImages(records: Iterable<Shown>, lookup: (id: string) => SessionEntry | undefined): Set<string> {
	const entries = [...records].flatMap(({ targetId, hasImages, isPruned }) =>
		hasImages || isPruned ? [] : (lookup(targetId) ?? []),
	);
	return new Set(
		entries
			.flatMap(sessionEntryToContextMessages)
			.flatMap(imagesOf)
			.map(({ data }) => data),
	);
}
