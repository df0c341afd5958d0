// Compares each request with the session, and records what other extensions kept out of it. log/shown.ts has the rule.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { BranchView } from "../log/branch-view.ts";
import type { ContextItem } from "../log/context.ts";
import { PIN_MESSAGE, type Shown } from "../log/records.ts";
import { asShown, fieldsOf, quotableTexts, watchedIds, withTextsChanged } from "../log/shown.ts";
import { imagesOf, isExcludedFromContext, isFailedReply, messageKey, toolCallsOf } from "../messages.ts";
import type { SessionFile } from "../pi/session-file.ts";
import { hasSameText, SentText, stringsIn, WITHHELD } from "../providers/sent-text.ts";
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
	private markedAt: string | undefined;

	constructor(view: BranchView, file: SessionFile) {
		this.view = view;
		this.file = file;
	}

	/** The request as the handlers have left it. */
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
		this.record(versions);
		const firstEntryId = entries[0]?.id ?? "";
		const newest = items.findLast(({ message: { role } }) => role !== "assistant" && role !== "toolResult");
		const place = `${firstEntryId} ${newest?.id}`;
		if (place !== this.markedAt) this.file.append("watched", { firstEntryId });
		this.markedAt = place;
		for (const { id } of versions.keys()) this.earlier.add(id);
	}

	private record(versions: ReadonlyMap<ContextItem, AgentMessage | undefined>): void {
		for (const [{ id, message }, version] of versions) {
			const known = this.view.metadata.shown.get(id);
			if (version === message && !known) continue;
			const hasText = version !== undefined && showsText(version, message);
			const hasImages = imagesOf(message).every(
				({ data }) => version && imagesOf(version).some((each) => each.data === data),
			);
			const shown: Shown = { targetId: id, fields: hasText ? {} : version ? fieldsOf(version) : null, hasImages };
			if (known?.isPruned ? !hasText : !known && hasText && hasImages) continue;
			const change = hiddenAmount(message, shown) - hiddenAmount(message, known);
			if (change === 0) continue;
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
