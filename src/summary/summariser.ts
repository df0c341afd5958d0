// Tries the ways to a summary in turn, and remembers those that do not work.
import type { Api, Model } from "@earendil-works/pi-ai";
import { type FactName, type Facts, storeLesson } from "../context/facts.ts";
import { charsOf } from "../messages.ts";
import type { Host } from "../pi/host.ts";
import { nameOf, THINKING_LEVELS } from "../pi/models.ts";
import { failureOf, isTransient, TooLargeError } from "../providers/errors.ts";
import { ruleNamedIn } from "../providers/rules.ts";
import type { Route } from "../stored.ts";
import { formatTokens, oneLine } from "../text.ts";
import { CutShortError, checkedSummary, rejectCopy, textOf } from "./answer.ts";
import { askFromCache, type CachedRequest, lessonOfUsage, planCachedRoute } from "./cached-route.ts";
import type { SummaryClient } from "./client.ts";
import { askedChars, charsWithin, instructionFor, type NotesOrder } from "./notes.ts";
import { summaryWriter } from "./summary-model.ts";
import {
	historyFor,
	minTranscriptTokens,
	type Progress,
	summariseTranscript,
	type Transcript,
	type Writer,
} from "./transcript-route.ts";

export { digestOf } from "./digest.ts";

export interface SummaryRequest {
	transcript: Transcript;
	/** With its real window. */
	model: Model<Api>;
	summaryModel: string;
	focus: string;
	/** The length to ask for, before the limits of the model that writes. */
	notesChars: number;
	/** More would free too little of the context. */
	maxChars: number;
	cachedRequest: CachedRequest | undefined;
	facts: Facts;
}

export interface WrittenSummary {
	text: string;
	route: Route;
	model: string;
}

interface SummaryAttempt extends SummaryRequest {
	host: Host;
	client: SummaryClient;
	/** What the cached route's failure shows, if a transcript then gets through. */
	lessonIfWritten?: FactName;
	progress: Progress;
	isBrief: boolean;
}

/** Gives `undefined` to leave the work to the next. */
type Strategy = (work: SummaryAttempt) => Promise<WrittenSummary | undefined>;

/** Hardly a window holds as much, so it was most likely sent by mistake. Summarising it in parts would cost dollars. */
const MAX_MESSAGE_CHARS = 2_000_000;
/** Writing notes is retelling, for which more thought is only slower and dearer. */
const MAX_THINKING_LEVEL = "medium";

function learn({ host }: SummaryAttempt, model: Model<Api>, lesson: FactName | undefined): void {
	if (lesson) storeLesson(host, { model: nameOf(model), lesson });
}

function disprove({ host, facts }: SummaryAttempt, model: Model<Api>, lesson: FactName): void {
	if (facts.isSuspected(model, lesson)) storeLesson(host, { model: nameOf(model), lesson, isDisproved: true });
}

/** A transcript cuts tool results short, so their size does not matter. */
function refuseHugeMessage({ transcript: { messages, tokensPerChar }, model }: SummaryRequest): void {
	const limit = Math.max(MAX_MESSAGE_CHARS, model.contextWindow / tokensPerChar);
	const chars = messages
		.flatMap((each) => (each.role === "toolResult" ? [] : charsOf(each)))
		.find((each) => each > limit);
	if (!chars) return;
	throw new TooLargeError(`one message has ${formatTokens(chars)} characters, and the limit is ${formatTokens(limit)}`);
}

function orderFor(
	{ notesChars, maxChars, transcript, focus, isBrief }: SummaryAttempt,
	writer: Model<Api>,
): NotesOrder {
	const chars = Math.min(notesChars, maxChars);
	return { chars: charsWithin(chars, writer.maxTokens, transcript.tokensPerChar), focus, isBrief };
}

/** A small model runs on when it is pressed for detail, so the first answer that is cut short gets one more try. */
async function checkedNotes(work: SummaryAttempt, write: () => Promise<string>): Promise<string> {
	const text = await write().catch((error) => {
		if (!(error instanceof CutShortError) || work.isBrief) throw error;
		work.isBrief = true;
		return write();
	});
	rejectCopy(text, work.transcript.previousSummary);
	return text;
}

async function byTranscript(work: SummaryAttempt, writer: Writer): Promise<WrittenSummary> {
	const { client, transcript, progress } = work;
	const history = historyFor(transcript, orderFor(work, writer.model), writer.model, work.model);
	const write = (): Promise<string> =>
		summariseTranscript(client, history, transcript, writer, orderFor(work, writer.model), progress);
	return { text: await checkedNotes(work, write), route: "transcript", model: nameOf(writer.model) };
}

const bySummaryModel: Strategy = async (work) => {
	const { host, client, summaryModel, transcript, facts } = work;
	if (!summaryModel) return undefined;
	const giveUp = (problem: string): undefined => {
		const warning = `summaryModel "${oneLine(summaryModel, 80)}" ${problem}. Using the session's model.`;
		host.notices.warnOnce(warning, `summaryModel ${summaryModel}`);
	};
	const writer = summaryWriter(host.ctx.modelRegistry, summaryModel, minTranscriptTokens(transcript));
	if ("problem" in writer) return giveUp(writer.problem);
	if (facts.holds(writer.model, "noSummaries")) return undefined;
	try {
		const written = await byTranscript(work, writer);
		disprove(work, writer.model, "noSummaries");
		return written;
	} catch (error) {
		client.signal.throwIfAborted();
		const { kind, cause } = failureOf(error);
		if (kind !== "outage" && kind !== "rateLimit") learn(work, writer.model, "noSummaries");
		const needsLevel = !writer.thinkingLevel && /reasoning|thinking/i.test(cause);
		return giveUp(`failed: ${cause}${needsLevel ? '. To give it a thinking level, add ":low"' : ""}`);
	}
};

const fromCache: Strategy = async (work) => {
	const { host, client, cachedRequest, model, facts, transcript } = work;
	if (!cachedRequest) return undefined;
	const order = orderFor(work, model);
	const transcriptChars =
		historyFor(transcript, order, model, model).length + (transcript.previousSummary?.length ?? 0);
	const repeat = planCachedRoute(cachedRequest, model, facts, transcriptChars * transcript.tokensPerChar, order);
	if (!repeat) return undefined;
	try {
		const text = await checkedNotes(work, async () => {
			const asked = orderFor(work, model);
			const reply = await askFromCache(client, repeat, model, host.ctx.sessionManager.getSessionId(), asked);
			const checked = checkedSummary(textOf(reply), askedChars(asked), instructionFor(asked));
			const lesson = lessonOfUsage(repeat, reply);
			learn(work, model, lesson);
			if (lesson !== "noCachedRoute") disprove(work, model, "noCachedRoute");
			if (repeat.placement === "inTurn") disprove(work, model, "ignoresInTurn");
			return checked;
		});
		return { text, route: "cached", model: nameOf(model) };
	} catch (error) {
		client.signal.throwIfAborted();
		const { kind } = failureOf(error);
		// A transcript would only meet the same wait.
		if (kind === "timeout" || kind === "rateLimit") throw error;
		const isIgnored = kind === "badAnswer" && repeat.placement === "inTurn";
		if (kind === "brokenRule") learn(work, model, ruleNamedIn(String(error)));
		else if (!isTransient(kind)) work.lessonIfWritten = isIgnored ? "ignoresInTurn" : "noCachedRoute";
		return undefined;
	}
};

const fromTranscript = async (work: SummaryAttempt): Promise<WrittenSummary> => {
	const { model, host, client } = work;
	const level = host.pi.getThinkingLevel();
	const isAbove = THINKING_LEVELS.indexOf(level) > THINKING_LEVELS.indexOf(MAX_THINKING_LEVEL);
	try {
		const written = await byTranscript(work, { model, thinkingLevel: isAbove ? MAX_THINKING_LEVEL : level });
		learn(work, model, work.lessonIfWritten);
		return written;
	} catch (error) {
		client.signal.throwIfAborted();
		if (failureOf(error).kind === "badAnswer") learn(work, model, "noSummaries");
		throw error;
	}
};

export async function writeSummary(
	host: Host,
	request: SummaryRequest,
	client: SummaryClient,
	progress: Progress,
): Promise<WrittenSummary> {
	const work: SummaryAttempt = { ...request, host, client, progress, isBrief: false };
	refuseHugeMessage(request);
	const byOther = await bySummaryModel(work);
	if (byOther) return byOther;
	const written = (await fromCache(work)) ?? (await fromTranscript(work));
	disprove(work, work.model, "noSummaries");
	return written;
}
