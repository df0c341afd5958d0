// The rule for all old text that we bring back, in sections, images, transcripts, the digest and recall:
// it is what a request last showed, and where we saw no request, nothing.
// Other extensions redact requests and leave the session as it is, so each request is compared with the session.
// Two kinds of record hold the result: `watched` for the messages that were compared, `shown` for each that differed.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type SessionEntry, sessionEntryToContextMessages } from "@earendil-works/pi-coding-agent";
import { imagesOf, isExcludedFromContext, isFailedReply, messageKey, toolCallsOf } from "../messages.ts";
import { mapStrings, SentText, stringsIn, WITHHELD } from "../providers/sent-text.ts";
import {
	isOfUnwatchedFormat,
	PIN_MESSAGE,
	SHOWN_ENTRY,
	type Shown,
	type ShownFields,
	WATCHED_ENTRY,
	watchedOf,
} from "../stored.ts";
import { sum } from "../values.ts";

interface Item {
	id: string;
	message: AgentMessage;
}

interface WatchedContext {
	items: readonly Item[];
	entries: readonly SessionEntry[];
	shown: ReadonlyMap<string, Shown>;
}

/** A redactor takes out less than this, or less than half. A pruner takes more. */
const MAX_REDACTED_CHARS = 500;
/** Two texts that agree this far at one end are versions of each other. */
const SHARED_END_CHARS = 4;
/** Shorter words are no secrets, and a handler that hides more than this many is rewriting the text. */
const SECRET_WORD = /[\p{L}\p{N}]{6,}/gu;
const MAX_SECRET_WORDS = 200;

function fieldsOf(message: AgentMessage): ShownFields {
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
function quotableTexts(message: AgentMessage): string[] {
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

/** A record that takes an earlier one back has nothing to say. */
export function hidesAnything({ fields, hasImages }: Shown): boolean {
	return !fields || Object.keys(fields).length > 0 || !hasImages;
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
		const watched = watchedOf(entry);
		if (watched) from = add(indexOf.get(watched.firstEntryId) ?? 0, at);
		else if (role === "assistant" && from !== undefined) from = add(from, at);
		// The next run may be that of a Pi without us.
		else if (role === "user" || role === "custom_message" || role === "bashExecution") from = undefined;
		if (isOfUnwatchedFormat(entry)) oldFormatUpTo = add(oldFormatUpTo, at + 1);
	}
	if (from !== undefined) add(from, branch.length);
	return ids;
}

function showsText(version: AgentMessage, stored: AgentMessage): boolean {
	const texts = quotableTexts(version);
	// Text that was only added to is no redaction.
	return quotableTexts(stored).every((text, at) => texts[at] === text || texts.some((each) => each.includes(text)));
}

function wordsLost(stored: AgentMessage, version: AgentMessage | undefined): Set<string> {
	const wordsOf = (message: AgentMessage): Set<string> => new Set(quotableTexts(message).join("\n").match(SECRET_WORD));
	return version ? wordsOf(stored).difference(wordsOf(version)) : wordsOf(stored);
}

/** What a request with this text showed of the message. */
function versionIn(sent: SentText, message: AgentMessage): AgentMessage | undefined {
	const [texts, images] = [quotableTexts(message), imagesOf(message)];
	const hasImages = images.every(({ data }) => sent.has(data));
	if (hasImages && texts.every((text) => sent.has(text))) return message;
	const version = withTextsChanged(message, (text) => sent.partOf(text));
	const isGone =
		toolCallsOf(message).length === 0 && quotableTexts(version).join("").replaceAll(WITHHELD, "").trim() === "";
	if (isGone && !(hasImages && images.length > 0)) return undefined;
	return hasImages ? version : ({ ...version, ...fieldsOf(version) } as AgentMessage);
}

/** Finds each message of the session among a request's. A handler may have rebuilt it, or merged it into another. */
function versionsAmong(messages: readonly AgentMessage[]): (message: AgentMessage) => AgentMessage | undefined {
	// The time of these two differs between the session and the request.
	const keyOf = (message: AgentMessage): string =>
		message.role === "compactionSummary" || message.role === "custom" ? message.role : messageKey(message);
	const byKey = Map.groupBy(messages, keyOf);
	let sent: SentText | undefined;
	return (message) => {
		const copies = byKey.get(keyOf(message)) ?? [];
		if (copies.length === 1 && message.role !== "custom") return copies[0];
		const whole = copies.find((copy) => showsText(copy, message));
		if (whole) return whole;
		sent ??= new SentText(
			stringsIn(messages.filter(({ role }) => role === message.role).map((each) => [fieldsOf(each), imagesOf(each)])),
		);
		return versionIn(sent, message);
	};
}

/**
 * Whether a message that was once shown has since been removed to save room, and not edited to hide something.
 * Recall still serves what was pruned: its answer is a tool result, so a redactor sees it again.
 */
function isPruned(stored: AgentMessage, version: AgentMessage | undefined): boolean {
	const isUsers = stored.role === "user" || (stored.role === "custom" && stored.customType === PIN_MESSAGE);
	if (isUsers || stored.role === "compactionSummary") return false;
	const [before, after] = [quotableTexts(stored).join("\n"), version ? quotableTexts(version).join("\n") : ""];
	const sharesAnEnd =
		after.startsWith(before.slice(0, SHARED_END_CHARS)) || after.endsWith(before.slice(-SHARED_END_CHARS));
	return !sharesAnEnd || before.length - after.length > Math.max(MAX_REDACTED_CHARS, before.length / 2);
}

/** Compares the requests of one branch with its messages. */
export class RequestWatcher {
	private readonly context: WatchedContext;
	private readonly append: (type: string, data: object) => void;
	private readonly watchedEarlier: () => Set<string>;
	/** The entries that an earlier request has shown. */
	private earlier: Set<string> | undefined;
	/** Each message of the newest request, and what our `context_with_system` handler got of it. */
	private versions = new Map<Item, AgentMessage | undefined>();
	/** The entries that a request of this process has shown, in the form in which it was sent. */
	private readonly sent = new Set<string>();
	private markedAt: string | undefined;

	constructor(context: WatchedContext, branch: () => SessionEntry[], append: RequestWatcher["append"]) {
		this.context = context;
		this.append = append;
		this.watchedEarlier = () => watchedIds(branch());
	}

	/** Whether a request of this process has shown these. One that cannot be sent counts as our handler got it. */
	hasSent(items: readonly Item[], isFull: boolean): boolean {
		return items.every((item) => this.sent.has(item.id) || (isFull && this.versions.has(item)) || !isSent(item));
	}

	/** Whether any request that we watched has. */
	hasWatched(items: readonly Item[]): boolean {
		this.earlier ??= this.watchedEarlier();
		return items.every((item) => this.earlier?.has(item.id) || this.versions.has(item) || !isSent(item));
	}

	/** The request as the `context` handlers have left it. Later handlers may hide more, so nothing is revealed yet. */
	compareMessages(messages: readonly AgentMessage[]): void {
		const { items, entries } = this.context;
		this.earlier ??= this.watchedEarlier();
		const versionOf = versionsAmong(messages);
		const versions = new Map(items.filter(isSent).map((item) => [item, versionOf(item.message)]));
		this.record(versions, false);
		const firstEntryId = entries[0]?.id;
		const newest = items.findLast(({ message: { role } }) => role !== "assistant" && role !== "toolResult");
		const place = `${firstEntryId} ${newest?.id}`;
		if (place !== this.markedAt) this.append(WATCHED_ENTRY, { firstEntryId });
		this.markedAt = place;
		this.versions = versions;
	}

	/** The same request once it has been sent. Its payload shows what `context_with_system` handlers after ours did. */
	comparePayload(sent: SentText | undefined): void {
		const inContext = new Set(this.context.items);
		const versions = new Map([...this.versions].filter(([item]) => inContext.has(item)));
		for (const [item, version] of versions) if (sent && version) versions.set(item, versionIn(sent, version));
		this.record(versions, true);
		for (const { id } of versions.keys()) {
			this.earlier?.add(id);
			this.sent.add(id);
		}
	}

	private record(versions: ReadonlyMap<Item, AgentMessage | undefined>, mayReveal: boolean): void {
		for (const [{ id, message }, version] of versions) {
			const known = this.context.shown.get(id);
			const hasText = version !== undefined && showsText(version, message);
			const hasImages = imagesOf(message).every(
				({ data }) => version && imagesOf(version).some((each) => each.data === data),
			);
			const shown: Shown = { targetId: id, fields: hasText ? {} : version ? fieldsOf(version) : null, hasImages };
			if (known?.isPruned ? !hasText : !known && !hidesAnything(shown)) continue;
			const change = hiddenAmount(message, shown) - hiddenAmount(message, known);
			if (change === 0 || (change < 0 && !mayReveal)) continue;
			const isLate = this.earlier?.has(id) === true;
			if (!hasText && isLate && isPruned(message, version)) shown.isPruned = true;
			else if (!hasText && version) shown.words = secretWords(message, version, versions, isLate);
			this.append(SHOWN_ENTRY, shown);
		}
	}
}

function isSent({ message }: Item): boolean {
	return !isFailedReply(message) && !isExcludedFromContext(message);
}

/** By this a redactor's new placeholder for the same secret is no news. */
function hiddenAmount(message: AgentMessage, shown: Shown | undefined): number {
	if (!shown) return 0;
	const version = asShown(message, shown);
	const signs = [!version, !version || !showsText(version, message), !shown.hasImages];
	return wordsLost(message, version).size + sum(signs, Number);
}

/** What a redactor has begun to hide. Compacted history may hold it too, and no handler will see that again. */
function secretWords(
	message: AgentMessage,
	version: AgentMessage,
	versions: ReadonlyMap<Item, AgentMessage | undefined>,
	isLate: boolean,
): string[] | undefined {
	const lost = wordsLost(message, version);
	if (lost.size > MAX_SECRET_WORDS) return undefined;
	const { summary = [], rest = [] } = Object.groupBy(versions.values(), (each) =>
		each?.role === "compactionSummary" ? "summary" : "rest",
	);
	const [inSummary, inRest] = [summary, rest].map(
		(each) => new SentText(each.flatMap((one) => (one ? quotableTexts(one) : []))),
	);
	const words = [...lost].filter((word) => !inRest?.has(word) && (isLate || inSummary?.has(word)));
	return words.length > 0 ? words : undefined;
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
