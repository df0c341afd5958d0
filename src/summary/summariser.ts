// Tries the ways to a summary in turn.
import { type Api, getSupportedThinkingLevels, type Model } from "@earendil-works/pi-ai";
import type { ModelRegistry } from "@earendil-works/pi-coding-agent";
import type { Quirks } from "../log/quirks.ts";
import type { Route } from "../log/records.ts";
import { charsOf, nameOf } from "../messages.ts";
import type { Host } from "../pi/host.ts";
import { THINKING_LEVELS, withWindow } from "../pi/models.ts";
import { failureOf, SummaryError } from "../providers/errors.ts";
import { ruleNamedIn } from "../providers/rules.ts";
import { readChoice } from "../settings/typed.ts";
import { formatTokens, oneLine } from "../text.ts";
import { CutShortError, notesIn, rejectCopy } from "./answer.ts";
import { askFromCache, type CachedRequest, planCachedRoute } from "./cached-route.ts";
import type { SummaryClient } from "./client.ts";
import { charsWithin, type SummaryOptions } from "./notes.ts";
import {
	fits,
	historyFor,
	minTranscriptTokens,
	type Progress,
	summariseTranscript,
	type Transcript,
	type Writer,
} from "./transcript-route.ts";

export interface SummaryRequest {
	transcript: Transcript;
	/** With its real window. */
	model: Model<Api>;
	summaryModel: string;
	focus: string;
	hasRecall: boolean;
	/** The length to ask for, before the limits of the model that writes. */
	notesChars: number;
	/** More would free too little of the context. */
	maxChars: number;
	cachedRequest: CachedRequest | undefined;
	quirks: Quirks;
}

export interface WrittenSummary {
	text: string;
	route: Route;
	model: string;
}

interface SummaryAttempt extends SummaryRequest {
	host: Host;
	client: SummaryClient;
	progress: Progress;
	/** An answer was cut short, and there is one more try. */
	cutShort?: CutShortError;
}

/** Hardly a window holds as much, so it was most likely sent by mistake. Summarising it in parts would cost dollars. */
const MAX_MESSAGE_CHARS = 2_000_000;
/** Writing notes is retelling, for which more thought is only slower and dearer. */
const MAX_THINKING_LEVEL = "medium";

/** A transcript cuts tool results short, so their size does not matter. */
function refuseHugeMessage({ transcript: { messages, tokensPerChar }, model }: SummaryRequest): void {
	const limit = Math.max(MAX_MESSAGE_CHARS, model.contextWindow / tokensPerChar);
	const chars = messages
		.flatMap((each) => (each.role === "toolResult" ? [] : charsOf(each)))
		.find((each) => each > limit);
	if (!chars) return;
	throw new SummaryError(
		`one message has ${formatTokens(chars)} characters, and the limit is ${formatTokens(limit)}`,
		"tooLarge",
	);
}

function orderFor(
	{ notesChars, maxChars, transcript, focus, hasRecall, cutShort }: SummaryAttempt,
	writer: Model<Api>,
): SummaryOptions {
	const chars = Math.min(notesChars, maxChars);
	return {
		chars: charsWithin(chars, writer.maxTokens, transcript.tokensPerChar),
		focus,
		hasRecall,
		isBrief: cutShort !== undefined,
	};
}

/** A small model runs on when it is pressed for detail, so the first answer that is cut short gets one more try. */
async function checkedNotes(
	work: SummaryAttempt,
	write: () => Promise<string>,
	canThinkLess: boolean,
): Promise<string> {
	const text = await write().catch((error) => {
		if (!(error instanceof CutShortError) || work.cutShort) throw error;
		work.cutShort = error;
		if (error.hasThoughtTooLong && !canThinkLess) throw error;
		return write();
	});
	rejectCopy(text, work.transcript.previousSummary);
	return text;
}

async function byTranscript(work: SummaryAttempt, { model, thinkingLevel }: Writer): Promise<WrittenSummary> {
	const { client, transcript, progress } = work;
	const history = historyFor(transcript, orderFor(work, model), model, work.model);
	const write = (): Promise<string> => {
		const level = work.cutShort?.hasThoughtTooLong ? getSupportedThinkingLevels(model)[0] : thinkingLevel;
		return summariseTranscript(
			client,
			history,
			transcript,
			{ model, thinkingLevel: level },
			orderFor(work, model),
			progress,
		);
	};
	return { text: await checkedNotes(work, write, true), route: "transcript", model: nameOf(model) };
}

function findWriter(registry: ModelRegistry, setting: string): Writer | undefined {
	const [provider = "", ...rest] = setting.split("/");
	const id = rest.join("/");
	// An id may itself hold a colon, as in "qwen3:8b".
	const whole = registry.find(provider, id);
	if (whole) return { model: withWindow(whole), thinkingLevel: undefined };
	const colon = id.lastIndexOf(":");
	const thinkingLevel = readChoice(id.slice(colon + 1), THINKING_LEVELS);
	const model = colon > 0 && thinkingLevel ? registry.find(provider, id.slice(0, colon)) : undefined;
	return model && { model: withWindow(model), thinkingLevel };
}

/** Gives `undefined` to leave the work to the session's model. */
async function bySummaryModel(work: SummaryAttempt): Promise<WrittenSummary | undefined> {
	const { host, client, summaryModel, transcript } = work;
	if (!summaryModel) return undefined;
	const giveUp = (problem: string): undefined => {
		const warning = `summaryModel "${oneLine(summaryModel, 80)}" ${problem}. The session's model writes the summary instead.`;
		host.notices.warnOnce(warning, `summaryModel ${summaryModel}`);
	};
	const [writer, tokens] = [findWriter(host.ctx.modelRegistry, summaryModel), minTranscriptTokens(transcript)];
	if (!writer) return giveUp("is not a model that Pi knows");
	if (!host.ctx.modelRegistry.hasConfiguredAuth(writer.model)) return giveUp("has no credentials");
	if (!fits(tokens, writer.model)) {
		return giveUp(
			`has too small a window (${formatTokens(writer.model.contextWindow)}) for ${formatTokens(tokens)} of history`,
		);
	}
	try {
		return await byTranscript(work, writer);
	} catch (error) {
		client.signal.throwIfAborted();
		const { cause } = failureOf(error);
		const needsLevel = !writer.thinkingLevel && /reasoning|thinking/i.test(cause);
		return giveUp(`failed: ${cause}${needsLevel ? '. To give it a thinking level, add ":low"' : ""}`);
	}
}

/** Gives `undefined` to leave the work to a transcript. */
async function fromCache(work: SummaryAttempt): Promise<WrittenSummary | undefined> {
	const { host, client, cachedRequest, model, quirks, transcript } = work;
	if (!cachedRequest) return undefined;
	const order = orderFor(work, model);
	const transcriptChars =
		historyFor(transcript, order, model, model).length + (transcript.previousSummary?.length ?? 0);
	const plan = planCachedRoute(cachedRequest, model, quirks, transcriptChars * transcript.tokensPerChar, order);
	if (!plan) return undefined;
	const write = async (): Promise<string> => {
		const asked = orderFor(work, model);
		const reply = await askFromCache(client, plan, model, host.ctx.sessionManager.getSessionId(), asked);
		return notesIn(reply, asked);
	};
	try {
		// The cache holds only for the agent's own thinking level.
		const text = await checkedNotes(work, write, false);
		return { text, route: "cached", model: nameOf(model) };
	} catch (error) {
		client.signal.throwIfAborted();
		const { kind } = failureOf(error);
		// A transcript would only meet the same wait, or the same fault of ours.
		if (kind === "timeout" || kind === "rateLimit" || kind === "internal") throw error;
		const rule = ruleNamedIn(String(error));
		if (rule) host.file.appendUnlessContinued("quirk", { model: nameOf(model), quirk: rule });
		return undefined;
	}
}

async function fromTranscript(work: SummaryAttempt): Promise<WrittenSummary> {
	const { model, host } = work;
	const level = host.pi.getThinkingLevel();
	const isAbove = THINKING_LEVELS.indexOf(level) > THINKING_LEVELS.indexOf(MAX_THINKING_LEVEL);
	return byTranscript(work, { model, thinkingLevel: isAbove ? MAX_THINKING_LEVEL : level });
}

export async function writeSummary(
	host: Host,
	request: SummaryRequest,
	client: SummaryClient,
	progress: Progress,
): Promise<WrittenSummary> {
	const work: SummaryAttempt = { ...request, host, client, progress };
	refuseHugeMessage(request);
	return (await bySummaryModel(work)) ?? (await fromCache(work)) ?? (await fromTranscript(work));
}
