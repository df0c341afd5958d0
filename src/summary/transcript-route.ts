// A new prompt that holds the history as text, for when the agent's own request cannot be repeated.
import { randomUUID } from "node:crypto";
import type { AgentMessage, ThinkingLevel } from "@earendil-works/pi-agent-core";
import type { Api, Context, Model } from "@earendil-works/pi-ai";
import { withoutSections } from "../log/tags.ts";
import { SummaryError, windowNamedIn } from "../providers/errors.ts";
import { requestLimitsFor } from "../providers/hosts.ts";
import { escapeClosingTags } from "../quoting.ts";
import { slice, unbreakableAround } from "../text.ts";
import { notesIn } from "./answer.ts";
import type { SummaryClient } from "./client.ts";
import { instructionFor, type SummaryOptions } from "./notes.ts";
import { MIN_RESULT_CHARS, transcriptText, transcriptWithin } from "./transcript.ts";

export interface Writer {
	model: Model<Api>;
	thinkingLevel: ThinkingLevel | undefined;
}

export interface Transcript {
	messages: AgentMessage[];
	previousSummary: string | undefined;
	/** The lines that the user has added to it, or to the summaries before it. */
	corrections: string[];
	tokensPerChar: number;
}

/** The parts of a long transcript that are summarised already, kept in case a later part fails. */
export interface Progress {
	done?: { basis: string; history: string; summary: string };
}

const TAGS = ["conversation", "previous-summary"];
/** The rest of the window is for the summary so far, the new one and the estimate's error. */
const USABLE_WINDOW_SHARE = 0.65;
const PROMPT_TOKENS = 700;
const MIN_PART_TOKENS = 500;
/** Each overflow at least halves the parts. */
const MAX_OVERFLOWS = 3;
/** For a model without prices, whose cost is time: it reads at least this much faster than it writes. */
const READING_SPEED_FACTOR = 5;
const SYSTEM_PROMPT =
	"You are a context summarization assistant. Write only what the last lines ask for, and do not continue the conversation.";
const OPENING = `You are the assistant in the conversation above, which is about to be shortened. What you write now will stand in for it. Text marked [Extension] came from a program, and not from the user.`;

/** With results cut as Pi cuts them. */
export function minTranscriptTokens({ messages, previousSummary = "", tokensPerChar }: Transcript): number {
	return (transcriptText(messages, MIN_RESULT_CHARS).length + previousSummary.length) * tokensPerChar;
}

export function fits(tokens: number, model: Model<Api>): boolean {
	return model.contextWindow <= 0 || tokens <= model.contextWindow * USABLE_WINDOW_SHARE;
}

/** How much history one request may hold beside the summary so far, and still leave room for the new one. */
function partChars(window: number, summary: string, order: SummaryOptions, tokensPerChar: number): number {
	if (window <= 0) return Infinity;
	const reserved = PROMPT_TOKENS + summary.length * tokensPerChar + Math.max(order.chars * tokensPerChar, window / 16);
	const left = requestLimitsFor(window, window).comfortableRequestTokens - reserved;
	return Math.max(MIN_PART_TOKENS, Math.min(left, window * USABLE_WINDOW_SHARE)) / tokensPerChar;
}

/** Longer results may cost as much as the session's model would charge for the notes, but never one more request. */
export function historyFor(
	transcript: Transcript,
	order: SummaryOptions,
	writer: Model<Api>,
	session: Model<Api>,
): string {
	const { messages, previousSummary = "", tokensPerChar } = transcript;
	const factor =
		writer.cost.input > 0
			? Math.max(session.cost.output, writer.cost.output) / writer.cost.input
			: READING_SPEED_FACTOR;
	const affordable = transcriptText(messages, MIN_RESULT_CHARS).length + order.chars * factor;
	const room = partChars(writer.contextWindow, withoutSections(previousSummary), order, tokensPerChar);
	return transcriptWithin(messages, Math.min(affordable, room));
}

/** As much of the text as fits, ending with a whole message unless that would waste half the room. */
function firstPart(text: string, maxChars: number): string {
	if (text.length <= maxChars) return text;
	const boundary = text.lastIndexOf("\n\n[", maxChars);
	return slice(
		text,
		0,
		boundary > maxChars / 2 ? boundary : unbreakableAround(text, Math.floor(maxChars)).start || Math.floor(maxChars),
	);
}

function requestFor(part: string, summary: string, order: SummaryOptions): Context {
	const earlier = summary && `<previous-summary>\n${escapeClosingTags(summary, TAGS)}\n</previous-summary>\n\n`;
	const text = `${earlier}<conversation>\n${escapeClosingTags(part, TAGS)}\n</conversation>\n\n${OPENING}\n\n${instructionFor(order)}`;
	return {
		systemPrompt: SYSTEM_PROMPT,
		messages: [{ role: "user", content: [{ type: "text", text }], timestamp: Date.now() }],
	};
}

/** After a switch to a smaller model the history may not fit one request, so each part extends the summary so far. */
export async function summariseTranscript(
	client: SummaryClient,
	history: string,
	{ previousSummary = "", tokensPerChar }: Transcript,
	writer: Writer,
	order: SummaryOptions,
	progress: Progress,
): Promise<string> {
	const basis = order.focus + previousSummary;
	const kept = progress.done?.basis === basis && history.startsWith(progress.done.history) ? progress.done : undefined;
	let summary = kept?.summary ?? withoutSections(previousSummary);
	let from = kept?.history.length ?? 0;
	let { contextWindow } = writer.model;
	let maxChars = Infinity;
	for (let overflows = 0; from < history.length; ) {
		const part = firstPart(
			history.slice(from),
			Math.min(maxChars, partChars(contextWindow, summary, order, tokensPerChar)),
		);
		try {
			const reply = await client.ask({ ...writer.model, contextWindow }, requestFor(part, summary, order), {
				reasoning: writer.model.reasoning && writer.thinkingLevel !== "off" ? writer.thinkingLevel : undefined,
				// Nothing will read this prompt again, so it need not be cached.
				cacheRetention: "none",
				sessionId: randomUUID(),
			});
			summary = notesIn(reply, order, part.length + summary.length);
			from += part.length;
			progress.done = from < history.length ? { basis, history: history.slice(0, from), summary } : undefined;
		} catch (error) {
			if (!(error instanceof SummaryError && error.kind === "overflow") || ++overflows > MAX_OVERFLOWS) throw error;
			contextWindow = Math.min(contextWindow, windowNamedIn(error.message) ?? Infinity);
			maxChars = Math.max(MIN_PART_TOKENS, part.length / 2);
		}
	}
	return summary;
}
