// The compacted part of a branch as searchable text.
import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { compactionOf } from "../../stored.ts";
import { changesIn, entriesBefore, type PastMessage, pastMessages } from "../history.ts";
import { RECALL_TOOL } from "./activation.ts";

export interface Document {
	id: string;
	/** Who or what produced it. */
	source: string;
	text: string;
}

/** Strings stay as they are, since JSON's escapes would glue a word to the `\n` before it. */
function plainText(value: unknown): string {
	if (typeof value !== "object" || value === null) return String(value);
	return Object.entries(value)
		.map(([key, inner]) => `${key}: ${plainText(inner)}`)
		.join("\n");
}

function describe({ message, isFromExtension }: PastMessage): Omit<Document, "id"> | undefined {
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
export function compactedDocuments(branch: SessionEntry[]): Document[] {
	const compaction = branch.flatMap((entry) => compactionOf(entry) ?? []).at(-1);
	if (!compaction) return [];
	const documents: Document[] = [];
	for (const past of pastMessages(entriesBefore(branch, compaction.firstKeptEntryId), changesIn(branch))) {
		const described = describe(past);
		if (described?.text) documents.push({ id: past.id, ...described });
	}
	return documents;
}
