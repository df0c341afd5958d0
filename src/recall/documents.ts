// The compacted part of a branch as searchable text.

import { contentText, type ImageContent } from "@earendil-works/pi-ai";
import type { CompactionEntry } from "@earendil-works/pi-coding-agent";
import type { BranchView } from "../log/branch-view.ts";
import { callInWords, callOf, callsInWords, pathsOf, plainText } from "../log/calls.ts";
import { callsIn, History, type HistoryMessage, type Originals } from "../log/history.ts";
import { RECALL_TOOL } from "../log/records.ts";
import { withoutSections } from "../log/tags.ts";
import { imagesOf, toolCallsOf } from "../messages.ts";
import { plural, quotedLine } from "../text.ts";

export const EARLIER_SUMMARY = "earlier summary";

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
	/** The file of which it is a whole version. */
	draftOf?: string;
	/** Its text is what another extension made of it. */
	isChanged?: boolean;
	/** Its entry's index on the branch. */
	place: number;
}

const MAX_ORIGIN_CHARS = 200;

function describe({ message, isFromExtension }: HistoryMessage): Pick<Document, "source" | "text"> | undefined {
	switch (message.role) {
		case "user":
			return { source: isFromExtension ? "extension message" : "user", text: contentText(message.content) };
		case "assistant": {
			const parts = message.content.flatMap((block) => {
				if (block.type === "text") return block.text;
				return block.type === "toolCall" && block.name !== RECALL_TOOL
					? `${block.name} ${plainText(block.arguments)}`
					: [];
			});
			return { source: "assistant", text: parts.join("\n") };
		}
		case "toolResult":
			if (message.toolName === RECALL_TOOL) return undefined;
			return { source: `${message.toolName} result`, text: contentText(message.content) };
		case "bashExecution":
			return { source: "user's shell command", text: `$ ${message.command}\n${message.output}` };
		case "custom":
			return { source: "extension message", text: contentText(message.content) };
		case "branchSummary":
			return { source: "branch summary", text: message.summary };
		default:
			return undefined;
	}
}

/** Oldest first. */
export function compactedDocuments(view: BranchView, originals: Originals): Document[] {
	const compactions = view.summaries.active.map(({ entry }) => entry);
	const inForce = compactions.at(-1);
	if (!inForce) return [];
	const history = new History(view, originals);
	const past = history.messages(0, view.indexOfCut(inForce.firstKeptEntryId));
	const notesOf = (each: CompactionEntry): string => withoutSections(history.summaryOf(each));
	const texts = new Map(compactions.map((each) => [notesOf(each), each.id]));
	texts.delete(notesOf(inForce));
	const placeOf = new Map(view.entries.map(({ id }, at) => [id, at]));
	const documents: Document[] = [...texts].map(([text, id]) => {
		return { id, source: EARLIER_SUMMARY, text, images: [], origin: "", files: [], place: placeOf.get(id) ?? 0 };
	});
	const callsAt = Map.groupBy(callsIn(past), ({ id }) => id);
	for (const each of past) {
		const { id, message, isChanged } = each;
		const [described, images] = [describe(each), imagesOf(message)];
		if (!described || (!described.text && images.length === 0)) continue;
		const made = toolCallsOf(message).map(callOf);
		const calls = callsAt.get(id) ?? made;
		const origin = quotedLine(
			made.length > 0 ? made.map(callInWords).join(", ") : callsInWords(calls),
			MAX_ORIGIN_CHARS,
		);
		const files = [...new Set(calls.flatMap(pathsOf))];
		const [file] = files.length === 1 ? files : [];
		const draftOf = made.some(({ args }) => typeof args.content === "string") ? file : undefined;
		// The note makes an image findable by that word.
		const note = images.length > 0 ? `\n[${plural(images.length, "image")}${file ? ` of ${file}` : ""}]` : "";
		const text = described.text + note;
		documents.push({
			id,
			source: described.source,
			text,
			images,
			origin,
			files,
			draftOf,
			isChanged,
			place: placeOf.get(id) ?? 0,
		});
	}
	return documents;
}
