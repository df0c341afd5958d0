// Compares each request with the session, and records what other extensions kept out of it. log/shown.ts has the rule.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { BranchView } from "../log/branch-view.ts";
import type { ContextItem } from "../log/context.ts";
import { PIN_MESSAGE, type Shown } from "../log/records.ts";
import { asShown, fieldsOf, quotableTexts, watchedIds, withTextsChanged } from "../log/shown.ts";
import { imagesOf, isExcludedFromContext, isFailedReply, messageKey, textsOf, toolCallsOf } from "../messages.ts";
import type { SessionFile } from "../pi/session-file.ts";
import { textOfPayload } from "../providers/payload.ts";
import { hasSameText, SentText, stringsIn, textAdded, WITHHELD } from "../providers/sent-text.ts";
import { sum } from "../values.ts";

/** A redactor takes out less than this, or less than half. A pruner takes more. */
const MAX_REDACTED_CHARS = 500;
/** Two texts that agree this far at one end are versions of each other. */
const SHARED_END_CHARS = 4;
/** Shorter words are no secrets, and a handler that hides more than this many is rewriting the text. */
const SECRET_WORD = /[\p{L}\p{N}]{6,}/gu;
const MAX_SECRET_WORDS = 200;

function showsText(version: AgentMessage, stored: AgentMessage): boolean {
	const texts = quotableTexts(version);
	// Text that was only added to is no redaction.
	return quotableTexts(stored).every((text, at) => texts[at] === text || texts.some((each) => each.includes(text)));
}

function wordsLost(stored: AgentMessage, version: AgentMessage | undefined): Set<string> {
	const wordsOf = (message: AgentMessage): Set<string> => new Set(quotableTexts(message).join("\n").match(SECRET_WORD));
	return version ? wordsOf(stored).difference(wordsOf(version)) : wordsOf(stored);
}

function isCopy(copy: AgentMessage | undefined, stored: AgentMessage): boolean {
	if (copy?.role !== stored.role) return false;
	return "content" in copy && "content" in stored
		? hasSameText(copy.content, stored.content)
		: hasSameText(copy, stored);
}

function isWholeIn(sent: SentText, message: AgentMessage): boolean {
	return [...quotableTexts(message), ...imagesOf(message).map(({ data }) => data)].every((text) => sent.has(text));
}

/** What a request with this text showed of the message. */
function versionIn(sent: SentText, message: AgentMessage): AgentMessage | undefined {
	if (isWholeIn(sent, message)) return message;
	const images = imagesOf(message);
	const hasImages = images.every(({ data }) => sent.has(data));
	const version = withTextsChanged(message, (text) => sent.partOf(text));
	const isGone =
		quotableTexts(message).some((text) => text.trim()) &&
		toolCallsOf(message).length === 0 &&
		quotableTexts(version).join("").replaceAll(WITHHELD, "").trim() === "";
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
	private readonly view: BranchView;
	private readonly file: SessionFile;
	/** The entries that an earlier request has shown. */
	private earlier: Set<string> | undefined;
	/** Each message of the newest request, and what our `context_with_system` handler got of it. */
	private versions = new Map<ContextItem, AgentMessage | undefined>();
	/** The entries that a request of this process has shown, in the form in which it was sent. */
	private readonly sent = new Set<string>();
	/** The last payload that could be read, and what it showed. */
	private last: { payload: unknown; versions: RequestWatcher["versions"] } | undefined;
	private markedAt: string | undefined;

	constructor(view: BranchView, file: SessionFile) {
		this.view = view;
		this.file = file;
	}

	/** Whether a request of this process has shown these. One that cannot be sent counts as our handler got it. */
	hasSent(items: readonly ContextItem[], isFull: boolean): boolean {
		return items.every((item) => this.sent.has(item.id) || (isFull && this.versions.has(item)) || !isEverSent(item));
	}

	/** Whether any request that we watched has. */
	hasWatched(items: readonly ContextItem[]): boolean {
		this.earlier ??= watchedIds(this.view.entries);
		return items.every((item) => this.earlier?.has(item.id) || this.versions.has(item) || !isEverSent(item));
	}

	/** The request as the `context` handlers have left it. Later handlers may hide more, so nothing is revealed yet. */
	compareMessages(messages: readonly AgentMessage[]): void {
		const { items, entries } = this.view.context;
		this.earlier ??= watchedIds(this.view.entries);
		const copies = messages.filter(({ role }) => role !== "system");
		const versions = new Map<ContextItem, AgentMessage | undefined>();
		let versionOf: ReturnType<typeof versionsAmong> | undefined;
		for (const [at, item] of items.entries()) {
			if (!isEverSent(item)) continue;
			// Nearly always each message stands in its place, as it is.
			const isSame = isCopy(copies[at], item.message);
			if (!isSame) versionOf ??= versionsAmong(messages);
			versions.set(item, isSame ? item.message : versionOf?.(item.message));
		}
		this.record(versions, false);
		const firstEntryId = entries[0]?.id ?? "";
		const newest = items.findLast(({ message: { role } }) => role !== "assistant" && role !== "toolResult");
		const place = `${firstEntryId} ${newest?.id}`;
		if (place !== this.markedAt) this.file.append("watched", { firstEntryId });
		this.markedAt = place;
		this.versions = versions;
	}

	/** The same request once it has been sent. Its payload shows what `context_with_system` handlers after ours did. */
	comparePayload(api: string, payload: unknown): void {
		const { context, marks } = this.view;
		const { last } = this;
		const versions = new Map(
			context.items.flatMap((item) => (this.versions.has(item) ? [[item, this.versions.get(item)]] : [])),
		);
		// A payload that only adds to the last one still shows all that was whole in that.
		const added = last && textAdded(last.payload, payload);
		const isStillWhole = (item: ContextItem, version: AgentMessage): boolean =>
			added !== undefined &&
			version === item.message &&
			!marks.shown.has(item.id) &&
			(last?.versions.get(item) === version || isWholeIn(added, version));
		const unsure = [...versions].filter(([item, version]) => version && !isStillWhole(item, version));
		const [firstText = ""] = context.items.slice(0, 1).flatMap(({ message }) => textsOf(message));
		const sent = unsure.length > 0 ? textOfPayload(api, payload, firstText) : undefined;
		for (const [item, version] of unsure) if (sent && version) versions.set(item, versionIn(sent, version));
		this.last = sent || unsure.length === 0 ? { payload, versions } : undefined;
		this.record(versions, true);
		for (const { id } of versions.keys()) {
			this.earlier?.add(id);
			this.sent.add(id);
		}
	}

	private record(versions: ReadonlyMap<ContextItem, AgentMessage | undefined>, mayReveal: boolean): void {
		for (const [{ id, message }, version] of versions) {
			const known = this.view.marks.shown.get(id);
			if (version === message && !known) continue;
			const hasText = version !== undefined && showsText(version, message);
			const hasImages = imagesOf(message).every(
				({ data }) => version && imagesOf(version).some((each) => each.data === data),
			);
			const shown: Shown = { targetId: id, fields: hasText ? {} : version ? fieldsOf(version) : null, hasImages };
			if (known?.isPruned ? !hasText : !known && hasText && hasImages) continue;
			const change = hiddenAmount(message, shown) - hiddenAmount(message, known);
			if (change === 0 || (change < 0 && !mayReveal)) continue;
			const isLate = this.earlier?.has(id) === true;
			if (!hasText && isLate && isPruned(message, version)) shown.isPruned = true;
			else if (!hasText && version) shown.words = secretWords(message, version, versions, isLate);
			this.file.append("shown", shown);
		}
	}
}

function isEverSent({ message }: ContextItem): boolean {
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
	versions: ReadonlyMap<ContextItem, AgentMessage | undefined>,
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
