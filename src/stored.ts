// Everything that this extension writes into a session file. docs/reference/stored-format.md describes it.
import type { TextContent, ToolCall, Usage } from "@earendil-works/pi-ai";
import type { CompactionEntry, CompactionResult, SessionEntry } from "@earendil-works/pi-coding-agent";
import { isRecord } from "./values.ts";

export const NAME = "pi-early-compact";
export const FORMAT_VERSION = 4;

export const PIN_MESSAGE = `${NAME}:pin`;
export const EXTENSION_TEXT_ENTRY = `${NAME}:extension-text`;
export const WATCHED_ENTRY = `${NAME}:watched`;
export const SHOWN_ENTRY = `${NAME}:shown`;
const REDACTION_ENTRY = `${NAME}:redaction`;
export const CARRY_ENTRY = `${NAME}:carry`;
export const SUMMARY_ENTRY = `${NAME}:summary`;
export const LESSON_ENTRY = `${NAME}:lesson`;
export const CUT_ENTRY = `${NAME}:cut`;
const WITHHELD_ENTRY = `${NAME}:withheld`;
export const DIALOG_ENTRY = `${NAME}:dialog`;
export const READY_ENTRY = `${NAME}:ready`;
export const DROPPED_ENTRY = `${NAME}:dropped`;
/** Kinds of Pi's usage entries: for a summary that failed or was stopped, and for one that was written. */
export const DISCARDED_USAGE = `${NAME}:discarded`;
export const KEPT_USAGE = `${NAME}:kept`;

/** A digest is written by code, where no model writes a summary. */
export type Route = "cached" | "transcript" | "digest";

/** One of an entry's images. */
export interface ImageRef {
	id: string;
	index: number;
}

export interface CompactionRecord {
	version: number;
	summaryId: string;
	route: Route;
	model: string;
	tokensBefore: number;
	tokensAfter: number;
	summaryMs: number;
	/** How long the agent had stood still when Pi got the summary. */
	waitedMs: number;
	/** When that began, within a run. Other extensions' handlers may then have kept it waiting longer. */
	waitingSince?: number;
	/** What the summary cost, if a usage entry has counted that in Pi's totals already. */
	recordedUsage?: Usage;
	/** Shown behind the summary. Absent in version 1. */
	images?: ImageRef[];
	/** The user corrected the summary in force, or went back to the one before it. No model wrote this one. */
	revision?: "edit" | "undo";
	/** The least trigger that leaves what an undo brought back alone. */
	trigger?: number;
}

/** `details` of our compaction entries. The file lists have Pi's shape, for other extensions that read them. */
export interface CompactionDetails {
	readFiles: string[];
	modifiedFiles: string[];
	earlyCompact: CompactionRecord;
}

/** `details` of a pin message. */
export interface PinChange {
	version: number;
	action: "pin" | "unpin";
	id: string;
	text: string;
}

/** Marks the next user message, the one with this timestamp, as written by an extension. */
export interface ExtensionTextMark {
	version: number;
	messageTimestamp: number;
}

/** The requests of this run, which hold all from `firstEntryId` on, are compared with the session. */
export interface Watched {
	firstEntryId: string;
}

export interface ShownFields {
	content?: (TextContent | ToolCall)[];
	summary?: string;
	command?: string;
	output?: string;
}

/** What a request showed of a message. The last for an entry holds. */
export interface Shown {
	targetId: string;
	/** Those that differ from the message's. `null` if none of it was shown, and absent if that is not known. */
	fields?: ShownFields | null;
	hasImages: boolean;
	/** It was shown before, and has been removed to save room. */
	isPruned?: boolean;
	/** Words that were shown before, and now are nowhere in the request. */
	words?: string[];
}

/** Marks the result with this call id and timestamp as the user's answer in a dialog. */
export interface Dialog {
	version: number;
	toolCallId: string;
	messageTimestamp: number;
	title: string;
}

/** The sections that requests add to a summary that is not ours, or put in place of those made for a larger window. */
export interface CarriedSections {
	version: number;
	compactionId: string;
	sections: string;
	/** The window that they were made for. Absent in version 1. */
	window?: number;
	images?: ImageRef[];
}

/** A compaction that requests already show, at a moment when Pi could not be made to store one. */
export interface SummaryInUse extends CompactionResult<CompactionDetails> {
	version: number;
}

/** A summary that is written and not used yet. The next process takes it up. */
export interface ReadySummary {
	version: number;
	id: string;
	cause: "size" | "user" | "break";
	text: string;
	files: Pick<CompactionDetails, "readFiles" | "modifiedFiles">;
	images: ImageRef[];
	route: Route;
	model: string;
	/** Its cost is in one of these: the first if Pi's totals lack it so far, the second if they have it. */
	usage?: Usage;
	recordedUsage?: Usage;
	startedAt: number;
	summaryMs: number;
	retention: string;
	/** The context and the trigger at the start. */
	tokens: number;
	trigger: number;
	/** It replaces all up to this entry, having seen this many edits to that. */
	lastEntryId: string;
	edits: number;
	/** The summariser saw the branch up to here, which on the cached route is later than `lastEntryId`. */
	lastSeenEntryId?: string;
	/** Other extensions' hooks took text out of the request for it. */
	wasRedacted?: boolean;
}

/** How an attempt ended that compacted nothing. Any summary that was ready is gone. Before version 3 this had no fields. */
export interface Ending {
	version: number;
	/** `dropped`: the summary was no longer wanted, or no longer held. */
	outcome: "failed" | "cancelled" | "dropped";
	cause: string;
	/** The kind of failure. */
	failure?: string;
}

/** One piece of evidence about a model. context/facts.ts has the names. */
export interface Lesson {
	version: number;
	model: string;
	lesson: string;
	/** An error named it, so it needs no second piece. */
	isCertain?: boolean;
	/** This speaks against it. */
	isDisproved?: boolean;
	tokens?: number;
}

/** Each version has only added to the one before. */
function isKnownVersion(version: unknown): boolean {
	return typeof version === "number" && version >= 1 && version <= FORMAT_VERSION;
}

/** Session files are not validated on load, so each reader checks the fields that it relies on. */
function checked<T>(data: unknown, fields: Partial<Record<keyof T, "string" | "number">>): T | undefined {
	if (!isRecord(data) || !isKnownVersion(data.version)) return undefined;
	return Object.entries(fields).every(([name, type]) => typeof data[name] === type) ? (data as T) : undefined;
}

function customData(entry: SessionEntry, customType: string): unknown {
	return entry.type === "custom" && entry.customType === customType ? entry.data : undefined;
}

export function compactionRecordOf(entry: { type: string; details?: unknown }): CompactionRecord | undefined {
	if (entry.type !== "compaction" || !isRecord(entry.details)) return undefined;
	return checked<CompactionRecord>(entry.details.earlyCompact, {
		summaryId: "string",
		route: "string",
		model: "string",
		tokensBefore: "number",
		tokensAfter: "number",
		summaryMs: "number",
		waitedMs: "number",
	});
}

export function revisionOf(entry: SessionEntry | undefined): CompactionRecord["revision"] {
	return entry && compactionRecordOf(entry)?.revision;
}

/** What it cost to write this summary. */
export function summaryUsageOf(entry: CompactionEntry): Usage | undefined {
	return entry.usage ?? compactionRecordOf(entry)?.recordedUsage;
}

export function pinChangeOf(entry: SessionEntry): PinChange | undefined {
	if (entry.type !== "custom_message" || entry.customType !== PIN_MESSAGE) return undefined;
	return checked<PinChange>(entry.details, { action: "string", id: "string", text: "string" });
}

export function extensionTextMarkOf(entry: SessionEntry): ExtensionTextMark | undefined {
	return checked<ExtensionTextMark>(customData(entry, EXTENSION_TEXT_ENTRY), { messageTimestamp: "number" });
}

export function watchedOf(entry: SessionEntry): Watched | undefined {
	return checked<Watched>(customData(entry, WATCHED_ENTRY), { firstEntryId: "string" });
}

export function shownOf(entry: SessionEntry): Shown | undefined {
	if (entry.type !== "custom") return undefined;
	const data = checked<Shown & { text: string; isDropped?: boolean }>(entry.data, { targetId: "string" });
	if (!data || entry.customType === SHOWN_ENTRY) return data;
	const old = { targetId: data.targetId, hasImages: false };
	if (entry.customType === REDACTION_ENTRY) return { ...old, fields: { content: [{ type: "text", text: data.text }] } };
	return entry.customType === WITHHELD_ENTRY ? { ...old, fields: data.isDropped ? null : undefined } : undefined;
}

/** Before version 4 requests were compared too, but only the differences were recorded. */
export function isOfUnwatchedFormat(entry: SessionEntry): boolean {
	const isOurs = entry.type === "custom" && String(entry.customType).startsWith(`${NAME}:`);
	const data = isOurs ? entry.data : (compactionRecordOf(entry) ?? pinChangeOf(entry));
	return isRecord(data) && Number(data.version) < 4;
}

export function dialogOf(entry: SessionEntry): Dialog | undefined {
	return checked<Dialog>(customData(entry, DIALOG_ENTRY), { toolCallId: "string", title: "string" });
}

export function imageRefsIn({ images }: Pick<CarriedSections, "images"> = {}): ImageRef[] {
	return Array.isArray(images) ? images.filter(isRecord) : [];
}

export function carriedSectionsOf(entry: SessionEntry): CarriedSections | undefined {
	return checked<CarriedSections>(customData(entry, CARRY_ENTRY), { compactionId: "string", sections: "string" });
}

export function readySummaryOf(entry: SessionEntry): ReadySummary | undefined {
	const texts = { id: "string", text: "string", route: "string", model: "string", lastEntryId: "string" } as const;
	const numbers = {
		startedAt: "number",
		summaryMs: "number",
		tokens: "number",
		trigger: "number",
		edits: "number",
	} as const;
	const ready = checked<ReadySummary>(customData(entry, READY_ENTRY), { ...texts, ...numbers });
	return ready && isRecord(ready.files) ? { ...ready, images: imageRefsIn(ready) } : undefined;
}

/** The summary that is ready once this entry has been added. */
export function readyAfter(entry: SessionEntry, before: ReadySummary | undefined): ReadySummary | undefined {
	if (!before) return readySummaryOf(entry);
	if (compactionOf(entry) || customData(entry, DROPPED_ENTRY)) return undefined;
	return entry.type === "usage" && entry.kind === KEPT_USAGE
		? { ...before, usage: undefined, recordedUsage: before.recordedUsage ?? before.usage }
		: (readySummaryOf(entry) ?? before);
}

export function endingOf(entry: SessionEntry): Ending | undefined {
	return checked<Ending>(customData(entry, DROPPED_ENTRY), { outcome: "string", cause: "string" });
}

export function lessonOf(entry: SessionEntry): Lesson | undefined {
	return checked<Lesson>(customData(entry, LESSON_ENTRY), { model: "string", lesson: "string" });
}

/** The compaction that the entry is, or that it puts in use. */
export function compactionOf(entry: SessionEntry): CompactionEntry | undefined {
	if (entry.type === "compaction") return entry;
	const inUse = checked<SummaryInUse>(customData(entry, SUMMARY_ENTRY), {
		summary: "string",
		firstKeptEntryId: "string",
	});
	if (!inUse) return undefined;
	const { id, parentId, timestamp } = entry;
	const compaction: CompactionEntry = { ...inUse, type: "compaction", id, parentId, timestamp, fromHook: true };
	return compactionRecordOf(compaction) && compaction;
}

/** A record of ours that a later release wrote, or that is damaged. */
export function isUnreadable(entry: SessionEntry): boolean {
	if (entry.type === "compaction")
		return isRecord(entry.details) && "earlyCompact" in entry.details && !compactionRecordOf(entry);
	if (entry.type === "custom_message") return entry.customType === PIN_MESSAGE && !pinChangeOf(entry);
	return entry.type === "custom" && String(entry.customType).startsWith(`${NAME}:`) && !checked(entry.data, {});
}
