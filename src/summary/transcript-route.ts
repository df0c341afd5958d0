// Pi's own summary request: a new prompt that holds the history as text.
import type { AgentMessage, StreamFn, ThinkingLevel } from "@earendil-works/pi-agent-core";
import { type Api, createAssistantMessageEventStream, type Model } from "@earendil-works/pi-ai";
import { generateSummaryWithUsage } from "@earendil-works/pi-coding-agent";
import { withoutSections } from "../memory/sections.ts";
import { transcriptOf } from "../messages.ts";
import { failureKindOf, ProviderError, windowNamedIn } from "../providers/errors.ts";
import { requestLimitsFor } from "../providers/window.ts";
import { escapeClosingTags } from "../quoting.ts";
import { slice } from "../text.ts";
import { checkedSummary, textOf } from "./answer.ts";
import { ask, type SummaryClient } from "./client.ts";

export interface Writer {
	model: Model<Api>;
	thinkingLevel: ThinkingLevel | undefined;
}

export interface Transcript {
	messages: AgentMessage[];
	previousSummary: string | undefined;
	tokensPerChar: number;
}

/** The tags in which Pi wraps what we hand it. */
const PI_TAGS = ["conversation", "previous-summary"];
/** The rest of the window is for the summary so far, the new one and the estimate's error. */
const USABLE_WINDOW_SHARE = 0.65;
const PROMPT_TOKENS = 700;
const MIN_PART_TOKENS = 500;
/** Each overflow at least halves the parts. */
const MAX_OVERFLOWS = 3;

function withTagsEscaped<T>(value: T): T {
	return JSON.parse(JSON.stringify(value), (_key, inner) =>
		typeof inner === "string" ? escapeClosingTags(inner, PI_TAGS) : inner,
	);
}

export function transcriptTokens({ messages, previousSummary = "", tokensPerChar }: Transcript): number {
	return (transcriptOf(messages).length + previousSummary.length) * tokensPerChar;
}

export function fits(tokens: number, model: Model<Api>): boolean {
	return model.contextWindow <= 0 || tokens <= model.contextWindow * USABLE_WINDOW_SHARE;
}

/** How much history one request may hold beside the summary so far, and still leave room for the new one. */
function partTokens(window: number, summaryTokens: number): number {
	if (window <= 0) return Infinity;
	const left =
		requestLimitsFor(window, window).comfortableRequestTokens -
		PROMPT_TOKENS -
		summaryTokens -
		Math.max(summaryTokens, window / 16);
	return Math.max(MIN_PART_TOKENS, Math.min(left, window * USABLE_WINDOW_SHARE));
}

/** The first messages that fit, and the rest. A message that is too long by itself is split. */
function nextPart(messages: AgentMessage[], mostChars: number): [part: AgentMessage[], rest: AgentMessage[]] {
	let chars = 0;
	const end = messages.findIndex((message) => {
		chars += transcriptOf([message]).length;
		return chars > mostChars;
	});
	if (end !== 0) return end < 0 ? [messages, []] : [messages.slice(0, end), messages.slice(end)];
	const whole = transcriptOf(messages.slice(0, 1));
	const piece = (content: string): AgentMessage => ({ role: "user", content, timestamp: 0 });
	const head = piece(`(the start of a long message) ${slice(whole, 0, Math.floor(mostChars))}`);
	return [[head], [piece(`(continued) ${slice(whole, Math.floor(mostChars))}`), ...messages.slice(1)]];
}

/** Pi's function takes a stream; this one yields the reply that the client got and that we have checked. */
function streamThrough(client: SummaryClient): StreamFn {
	return async (model, context, options) => {
		const reply = await ask(client, model, context, options);
		textOf(reply);
		const stream = createAssistantMessageEventStream();
		stream.end(reply);
		return stream;
	};
}

async function summarisePart(
	client: SummaryClient,
	part: AgentMessage[],
	summary: string,
	{ model, thinkingLevel }: Writer,
	focus: string,
): Promise<string> {
	const { text } = await generateSummaryWithUsage(
		withTagsEscaped(part),
		model,
		// Pi 1.0.3 caps the summary at a share of this.
		Math.max(client.piSettings.reserveTokens, model.maxTokens),
		undefined,
		undefined,
		client.signal,
		focus,
		withTagsEscaped(summary),
		thinkingLevel,
		streamThrough(client),
	);
	return checkedSummary(text, true);
}

/** After a switch to a smaller model the history may not fit one request, so each part extends the summary so far. */
export async function summariseTranscript(
	client: SummaryClient,
	{ messages, previousSummary = "", tokensPerChar }: Transcript,
	writer: Writer,
	focus: string,
): Promise<string> {
	let summary = withoutSections(previousSummary);
	let { contextWindow } = writer.model;
	let [left, mostChars, overflows] = [messages, Infinity, 0];
	while (left.length > 0) {
		const chars = partTokens(contextWindow, summary.length * tokensPerChar) / tokensPerChar;
		const [part, rest] = nextPart(left, Math.min(chars, mostChars));
		try {
			summary = await summarisePart(
				client,
				part,
				summary,
				{ ...writer, model: { ...writer.model, contextWindow } },
				focus,
			);
			left = rest;
		} catch (error) {
			const isOverflow = error instanceof ProviderError && failureKindOf(error.message) === "overflow";
			if (!isOverflow || ++overflows > MAX_OVERFLOWS) throw error;
			contextWindow = Math.min(contextWindow, windowNamedIn(error.message) ?? Infinity);
			mostChars = Math.max(MIN_PART_TOKENS, transcriptOf(part).length / 2);
		}
	}
	return summary;
}
