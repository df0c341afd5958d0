// Pi's own summary request: a new prompt that holds the history as text.
import type { AgentMessage, StreamFn, ThinkingLevel } from "@earendil-works/pi-agent-core";
import { type Api, createAssistantMessageEventStream, type Model } from "@earendil-works/pi-ai";
import { convertToLlm, generateSummaryWithUsage, serializeConversation } from "@earendil-works/pi-coding-agent";
import { withoutSections } from "../memory/sections.ts";
import { defuseTags } from "../text.ts";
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
const USABLE_WINDOW = 0.65;

function defused<T>(value: T): T {
	return JSON.parse(JSON.stringify(value), (_key, inner) =>
		typeof inner === "string" ? defuseTags(inner, PI_TAGS) : inner,
	);
}

function charsIn(messages: AgentMessage[]): number {
	return serializeConversation(convertToLlm(messages)).length;
}

export function transcriptTokens({ messages, previousSummary = "", tokensPerChar }: Transcript): number {
	return (charsIn(messages) + previousSummary.length) * tokensPerChar;
}

export function fits(tokens: number, model: Model<Api>): boolean {
	return model.contextWindow <= 0 || tokens <= model.contextWindow * USABLE_WINDOW;
}

/** After a switch to a smaller model the history may not fit one request. */
function partsThatFit({ messages, tokensPerChar }: Transcript, model: Model<Api>): AgentMessage[][] {
	const parts: AgentMessage[][] = [];
	let used = 0;
	for (const message of messages) {
		const tokens = charsIn([message]) * tokensPerChar;
		const current = parts.at(-1);
		if (current && fits(used + tokens, model)) {
			current.push(message);
			used += tokens;
		} else {
			parts.push([message]);
			used = tokens;
		}
	}
	return parts;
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

export async function summariseTranscript(
	client: SummaryClient,
	transcript: Transcript,
	{ model, thinkingLevel }: Writer,
	focus: string,
): Promise<string> {
	let summary = withoutSections(transcript.previousSummary ?? "");
	for (const part of partsThatFit(transcript, model)) {
		const { text } = await generateSummaryWithUsage(
			defused(part),
			model,
			// Pi 1.0.3 caps the summary at a share of this.
			Math.max(client.piSettings.reserveTokens, model.maxTokens),
			undefined,
			undefined,
			client.signal,
			focus,
			defused(summary),
			thinkingLevel,
			streamThrough(client),
		);
		summary = checkedSummary(text, true);
	}
	return summary;
}
