// A finished summary, and the forms in which it takes effect.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { getCurrentSystemMessage } from "@earendil-works/pi-ai";
import type { CompactionResult, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Item } from "../context/context-window.ts";
import type { Snapshot } from "../context/snapshot.ts";
import { carry } from "../memory/carry.ts";
import type { FileTrail } from "../memory/file-trail.ts";
import { withSections } from "../memory/sections.ts";
import { charsOf } from "../messages.ts";
import { messageKey } from "../pi/live-requests.ts";
import { type CompactionDetails, FORMAT_VERSION } from "../stored.ts";
import type { Spending } from "../summary/spending.ts";
import type { Written } from "../summary/summariser.ts";
import { type Cut, keptItems } from "./cut.ts";

/** One summary, from its start until it is stored or discarded. */
export interface Attempt {
	id: string;
	plan: Cut;
	spending: Spending;
	startedAt: number;
	waitedMs: number;
	/** By `/auto-compact now`. */
	isRequested: boolean;
	isAheadOfTrigger: boolean;
}

export interface Finished extends Omit<Written, "text"> {
	attempt: Attempt;
	summary: string;
	/** The summary as the context will hold it. */
	item: Item;
	files: FileTrail;
	summaryMs: number;
}

export interface Sizes {
	before: number;
	after: number;
}

/** A summary must be smaller than this share of what it replaces. */
const MOST_OF_REPLACED = 0.9;

/** Adds the carried sections. Throws if the whole frees no room. */
export function finish(
	attempt: Attempt,
	{ text, ...written }: Written,
	branch: SessionEntry[],
	trigger: number,
): Finished {
	const { plan } = attempt;
	const { sections, files } = carry({
		branch,
		firstKeptEntryId: plan.firstKept.id,
		trigger,
		draftEdits: plan.draftEdits,
	});
	const summary = withSections(text, sections);
	const message: AgentMessage = { role: "compactionSummary", summary, tokensBefore: 0, timestamp: Date.now() };
	const item = { id: attempt.id, message, chars: charsOf(message) };
	if (plan.tracker.tokensOfItem(item) > plan.tracker.tokensOf(plan.replaced) * MOST_OF_REPLACED) {
		throw new Error("it frees no room, being about as long as what it would replace");
	}
	return { ...written, attempt, summary, item, files, summaryMs: Date.now() - attempt.startedAt };
}

export function sizesOf({ item, attempt: { plan } }: Finished, { size, tracker }: Snapshot): Sizes {
	const fixed = size.promptTokens + size.toolTokens;
	const after = fixed + tracker.tokensOf([item, ...keptItems(plan)]);
	return { before: size.tokens, after: Math.round(after) };
}

export function toCompaction(finished: Finished, sizes: Sizes): CompactionResult<CompactionDetails> {
	const { attempt, summary, files, route, model, summaryMs } = finished;
	return {
		summary,
		firstKeptEntryId: attempt.plan.firstKept.id,
		tokensBefore: sizes.before,
		usage: attempt.spending.total()?.usage,
		details: {
			readFiles: files.readFiles,
			modifiedFiles: files.modifiedFiles,
			earlyCompact: {
				version: FORMAT_VERSION,
				summaryId: attempt.id,
				route,
				model,
				tokensBefore: sizes.before,
				tokensAfter: sizes.after,
				summaryMs,
				waitedMs: attempt.waitedMs,
			},
		},
	};
}

/**
 * A request's messages as they will be once the summary is stored. Pi has no boundary before a run's
 * first request, so this is how a summary takes effect there. `undefined` if the cut cannot be found.
 */
export function compactedMessages(messages: readonly AgentMessage[], finished: Finished): AgentMessage[] | undefined {
	const [firstKept] = keptItems(finished.attempt.plan);
	const key = firstKept && messageKey(firstKept.message);
	const cut = messages.findIndex((message) => messageKey(message) === key);
	if (cut < 0) return undefined;
	const system = getCurrentSystemMessage(messages.filter((message) => message.role === "system"));
	const kept = messages.slice(cut).filter((message) => message.role !== "system");
	return [...(system ? [system] : []), finished.item.message, ...kept];
}
