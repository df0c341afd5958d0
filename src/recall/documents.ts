// The compacted part of a branch as searchable text.

import { contentText, type ImageContent, type ToolCall } from "@earendil-works/pi-ai";
import type { CompactionEntry } from "@earendil-works/pi-coding-agent";
import type { BranchView } from "../log/branch-view.ts";
import { type Call, callInWords, callOf, callsInWords, commandOf, isRead, pathsOf, plainText } from "../log/calls.ts";
import { callsIn, History, type HistoryMessage, type Originals } from "../log/history.ts";
import { RECALL_TOOL } from "../log/records.ts";
import { withoutSections } from "../log/tags.ts";
import { imagesOf, toolCallsOf } from "../messages.ts";
import { plural, quotedLine } from "../text.ts";
import { stringsIn } from "../values.ts";

export const EARLIER_SUMMARY = "earlier summary";

/** A call that a reply makes, or the call behind a result. */
export interface Pairing {
	/** Where the call begins in the reply's text. */
	offset: number;
	/** The other half: the result, or the call. */
	other: Pick<Document, "id" | "text" | "isError">;
}

export interface Document {
	id: string;
	/** Who or what produced it. */
	source: string;
	text: string;
	images: ImageContent[];
	/** The command, path or search behind it. Empty for what no call made. */
	origin: string;
	/** Those that it read or changed. */
	files: string[];
	/** The command of which it is a run, or the file of which it is a version. */
	subject?: { command: string } | { file: string };
	pairings: Pairing[];
	isResult?: boolean;
	isError?: boolean;
	/** Its text is what another extension made of it. */
	isChanged?: boolean;
	/** It has not been compacted, nor compared with a request, so it may be named but not quoted. */
	isInContext?: boolean;
	/** Its entry's index on the branch. */
	place: number;
}

const MAX_ORIGIN_CHARS = 200;

function textOf({ name, args }: Call): string {
	return `${name} ${plainText(args)}`;
}

function subjectOf(call: Call): Document["subject"] {
	const [command, [file, ...others]] = [commandOf(call), pathsOf(call)];
	if (file === undefined)
		return command ? { command: textOf({ ...call, args: { ...call.args, timeout: 0 } }) } : undefined;
	return others.length === 0 && (isRead(call) || typeof call.args.content === "string") ? { file } : undefined;
}

function describe({ message, isFromExtension }: HistoryMessage): Partial<Document> | undefined {
	switch (message.role) {
		case "user":
			return { source: isFromExtension ? "extension message" : "user", text: contentText(message.content) };
		case "assistant":
			return { source: "assistant", text: contentText(message.content) };
		case "toolResult": {
			const { toolName, content, isError } = message;
			if (toolName === RECALL_TOOL) return undefined;
			return { source: `${toolName} result`, text: contentText(content), isResult: true, isError };
		}
		case "bashExecution": {
			const { command, output, exitCode } = message;
			const text = `$ ${command}\n${output}`;
			return { source: "user's shell command", text, subject: { command }, isError: exitCode !== 0 };
		}
		case "custom":
			return { source: "extension message", text: contentText(message.content) };
		case "branchSummary":
			return { source: "branch summary", text: message.summary };
		default:
			return undefined;
	}
}

function about(calls: readonly Call[], words: string): Pick<Document, "origin" | "files"> {
	return { origin: quotedLine(words, MAX_ORIGIN_CHARS), files: [...new Set(calls.flatMap(pathsOf))] };
}

/** Adds a reply's calls to its text, and ties each to its result. A call that its result's origin spells out is left to that. */
function addCalls(reply: Document, calls: readonly ToolCall[], results: ReadonlyMap<string, Document>): void {
	const listed: Call[] = [];
	for (const made of calls.filter(({ name }) => name !== RECALL_TOOL)) {
		const [call, result] = [callOf(made), results.get(made.id)];
		const isInOrigin = (value: unknown): boolean => result?.origin.includes(String(value)) === true;
		if (!Object.values(call.args).every((value) => typeof value !== "object" && isInOrigin(value)))
			result?.pairings.push({ offset: 0, other: { id: reply.id, text: textOf(call) } });
		if (result?.text && stringsIn(call.args).every(isInOrigin)) continue;
		if (result) reply.pairings.push({ offset: reply.text.length, other: result });
		reply.text += `${reply.text && "\n"}${textOf(call)}`;
		listed.push(call);
	}
	Object.assign(reply, about(listed, listed.map(callInWords).join(", ")));
	const subject = listed.length === 1 ? subjectOf(listed[0] as Call) : undefined;
	if (subject && "file" in subject) reply.subject = subject;
}

function documentsOf(past: readonly HistoryMessage[], places: ReadonlyMap<string, number>): Document[] {
	const callsAt = Map.groupBy(callsIn(past), ({ id }) => id);
	let results = new Map<string, Document>();
	// From the end, so that a reply's results are known when it is reached. Some servers use a call's id again each turn.
	const documents = past.toReversed().flatMap((each) => {
		const { id, message, isChanged } = each;
		const [described, images, calls = []] = [describe(each), imagesOf(message), callsAt.get(id)];
		if (!described) return [];
		const own = calls.at(-1);
		const document: Document = {
			...{ id, source: "", text: "", images, pairings: [], isChanged, place: places.get(id) ?? 0 },
			...about(calls, callsInWords(calls)),
			// What a file was given is in the call, and its result only says so.
			subject: own && typeof own.args.content !== "string" ? subjectOf(own) : undefined,
			...described,
		};
		const file = document.files.length === 1 ? ` of ${document.files[0]}` : "";
		// The note makes an image findable by that word.
		if (images.length > 0) document.text += `\n[${plural(images.length, "image")}${file}]`;
		if (message.role === "toolResult") results.set(message.toolCallId, document);
		if (message.role === "assistant") {
			addCalls(document, toolCallsOf(message), results);
			results = new Map();
		}
		return document;
	});
	return documents.reverse();
}

/** Oldest first. Without a compaction there are none. */
export function documentsIn(view: BranchView, originals: Originals): Document[] {
	const compactions = view.summaries.active.map(({ entry }) => entry);
	const inForce = compactions.at(-1);
	if (!inForce) return [];
	const history = new History(view, originals);
	const cut = view.indexOfCut(inForce.firstKeptEntryId);
	const notesOf = (each: CompactionEntry): string => withoutSections(history.summaryOf(each));
	const texts = new Map(compactions.map((each) => [notesOf(each), each.id]));
	texts.delete(notesOf(inForce));
	const places = new Map(view.entries.map(({ id }, at) => [id, at]));
	const summaries = [...texts].map(([text, id]) => {
		return {
			id,
			source: EARLIER_SUMMARY,
			text,
			images: [],
			pairings: [],
			...about([], ""),
			place: places.get(id) ?? 0,
		};
	});
	const inContext = documentsOf(history.allMessages(cut), places).map((each) => ({ ...each, isInContext: true }));
	return [...summaries, ...documentsOf(history.messages(0, cut), places), ...inContext];
}
