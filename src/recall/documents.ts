// The compacted part of a branch as searchable text.
import { contentText, type ImageContent } from "@earendil-works/pi-ai";
import type { CompactionEntry } from "@earendil-works/pi-coding-agent";
import { pathsOf } from "../carry/file-trail.ts";
import type { BranchView } from "../log/branch-view.ts";
import { callsIn, History, type HistoryMessage, plainText } from "../log/history.ts";
import { RECALL_TOOL } from "../log/records.ts";
import { withoutSections } from "../log/tags.ts";
import { imagesOf, toolCallsOf } from "../messages.ts";
import { plural } from "../text.ts";

export const EARLIER_SUMMARY = "earlier summary";

export interface Document {
	id: string;
	/** Who or what produced it. */
	source: string;
	text: string;
	images: ImageContent[];
	/** The file that it read or changed. */
	file?: string;
}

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
export function compactedDocuments(view: BranchView): Document[] {
	const compactions = view.summaries.standing.map(({ entry }) => entry);
	const inForce = compactions.at(-1);
	if (!inForce) return [];
	const history = new History(view, { ignoresPruning: true });
	const past = history.messages(0, view.indexOfCut(inForce.firstKeptEntryId));
	const notesOf = (each: CompactionEntry): string => withoutSections(history.summaryOf(each));
	const texts = new Map(compactions.filter((each) => history.isWatched(each)).map((each) => [notesOf(each), each.id]));
	texts.delete(notesOf(inForce));
	const documents: Document[] = [...texts].map(([text, id]) => ({ id, source: EARLIER_SUMMARY, text, images: [] }));
	const callAt = new Map(callsIn(past).map((call) => [call.id, call]));
	for (const each of past) {
		const [described, call] = [describe(each), callAt.get(each.id)];
		const images = imagesOf(each.message);
		if (!described || (!described.text && images.length === 0)) continue;
		const [firstCall] = toolCallsOf(each.message);
		const [file] = pathsOf(call ?? { args: firstCall?.arguments ?? {} });
		// The note makes an image findable, by that word and by its file's name.
		const note = images.length > 0 ? `\n[${plural(images.length, "image")}${file ? ` of ${file}` : ""}]` : "";
		documents.push({ id: each.id, source: described.source, text: described.text + note, images, file });
	}
	return documents;
}
