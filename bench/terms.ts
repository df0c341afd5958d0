// How many of the exact terms that the agent goes on to need the summary message holds. docs/benchmarks.md defines it.
import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { termsOf } from "../src/memory/carried/terms.ts";
import { plainText } from "../src/memory/history.ts";
import { toolCallsOf } from "../src/messages.ts";

const REPLIES_AFTER = 20;

function termsIn(entries: readonly SessionEntry[]): Set<string> {
	const texts = entries.flatMap((entry) => {
		if (entry.type !== "message" || entry.message.role === "system" || !("content" in entry.message)) return [];
		return [contentText(entry.message.content), ...toolCallsOf(entry.message).map((call) => plainText(call.arguments))];
	});
	return new Set(texts.flatMap(termsOf));
}

/** One answer for each needed term of each compaction: whether it was kept. */
export function neededTerms(
	entries: readonly SessionEntry[],
	isMadeUp: (entry: SessionEntry) => boolean = () => false,
): boolean[] {
	return entries.flatMap((compaction, at) => {
		if (compaction.type !== "compaction") return [];
		const cut = entries.findIndex((entry) => entry.id === compaction.firstKeptEntryId);
		const missing = termsIn(entries.slice(0, cut)).difference(termsIn(entries.slice(cut, at)));
		const answers: boolean[] = [];
		let replies = 0;
		for (const entry of entries.slice(at + 1)) {
			if (entry.type !== "message" || isMadeUp(entry)) continue;
			if (entry.message.role === "assistant" && ++replies > REPLIES_AFTER) break;
			if (entry.message.role === "toolResult") for (const term of termsIn([entry])) missing.delete(term);
			for (const { name, arguments: args } of toolCallsOf(entry.message)) {
				const used = name === "edit" || name === "write" ? args.path : Object.values(args);
				for (const term of termsOf(plainText(used)))
					if (missing.delete(term)) answers.push(compaction.summary.includes(term));
			}
		}
		return answers;
	});
}
