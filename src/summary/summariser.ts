// Tries the ways to a summary in turn, and remembers those that do not work.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { LessonName, Lessons } from "../context/lessons.ts";
import type { Host } from "../pi/host.ts";
import { nameOf } from "../pi/models.ts";
import { isContinuedElsewhere } from "../pi/session-file.ts";
import { failureOf } from "../providers/errors.ts";
import { ruleNamedIn } from "../providers/rules.ts";
import { FORMAT_VERSION, LESSON_ENTRY, type Lesson, type Route } from "../stored.ts";
import { oneLine } from "../text.ts";
import { CutShortError, checkedSummary, rejectCopy, textOf } from "./answer.ts";
import { askFromCache, type CachedRequest, lessonOfUsage, planCachedRoute } from "./cached-route.ts";
import type { SummaryClient } from "./client.ts";
import { askedChars, charsWithin, type NotesOrder } from "./notes.ts";
import { summaryWriter } from "./summary-model.ts";
import {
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
	/** The length to ask for, before the limits of the model that writes. */
	notesChars: number;
	cachedRequest: CachedRequest | undefined;
	lessons: Lessons;
}

export interface WrittenSummary {
	text: string;
	route: Route;
	model: string;
}

interface SummaryAttempt extends SummaryRequest {
	host: Host;
	client: SummaryClient;
	/** The values of `summaryModel` that have failed in this session. */
	failedWriters: Set<string>;
	/** The provider refused the cached route. That is the route's failure only if a transcript then gets through. */
	isRouteInDoubt?: boolean;
	progress: Progress;
	isBrief: boolean;
}

/** Gives `undefined` to leave the work to the next. */
type Strategy = (work: SummaryAttempt) => Promise<WrittenSummary | undefined>;

function learn({ host, model }: SummaryAttempt, lesson: LessonName | undefined): void {
	if (lesson && !isContinuedElsewhere(host.ctx))
		host.pi.appendEntry<Lesson>(LESSON_ENTRY, { version: FORMAT_VERSION, model: nameOf(model), lesson });
}

function orderFor({ notesChars, transcript, focus, isBrief }: SummaryAttempt, writer: Model<Api>): NotesOrder {
	return { chars: charsWithin(notesChars, writer.maxTokens, transcript.tokensPerChar), focus, isBrief };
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
	const { host, client, summaryModel, transcript, failedWriters } = work;
	if (!summaryModel || failedWriters.has(summaryModel)) return undefined;
	const giveUp = (problem: string): undefined => {
		const warning = `summaryModel "${oneLine(summaryModel, 80)}" ${problem}. Using the session's model.`;
		host.notices.warnOnce(warning, `summaryModel ${summaryModel}`);
	};
	const writer = summaryWriter(host.ctx.modelRegistry, summaryModel, minTranscriptTokens(transcript));
	if ("problem" in writer) return giveUp(writer.problem);
	try {
		return await byTranscript(work, writer);
	} catch (error) {
		client.signal.throwIfAborted();
		const { kind, cause } = failureOf(error);
		if (kind !== "outage" && kind !== "rateLimit") failedWriters.add(summaryModel);
		const needsLevel = !writer.thinkingLevel && /reasoning|thinking/i.test(cause);
		return giveUp(`failed: ${cause}${needsLevel ? '. To give it a thinking level, add ":low"' : ""}`);
	}
};

const fromCache: Strategy = async (work) => {
	const { host, client, cachedRequest, model, lessons, transcript } = work;
	if (!cachedRequest) return undefined;
	const order = orderFor(work, model);
	const transcriptChars =
		historyFor(transcript, order, model, model).length + (transcript.previousSummary?.length ?? 0);
	const repeat = planCachedRoute(cachedRequest, model, lessons, transcriptChars * transcript.tokensPerChar, order);
	if (!repeat) return undefined;
	try {
		const text = await checkedNotes(work, async () => {
			const asked = orderFor(work, model);
			const reply = await askFromCache(client, repeat, model, host.ctx.sessionManager.getSessionId(), asked);
			const checked = checkedSummary(textOf(reply), askedChars(asked));
			learn(work, lessonOfUsage(repeat, reply));
			return checked;
		});
		return { text, route: "cached", model: nameOf(model) };
	} catch (error) {
		client.signal.throwIfAborted();
		const { kind } = failureOf(error);
		// A transcript would only meet the same wait.
		if (kind === "timeout" || kind === "rateLimit") throw error;
		if (kind === "badAnswer") learn(work, repeat.placement === "inTurn" ? "ignoresInTurn" : "noCachedRoute");
		if (kind === "brokenRule") learn(work, ruleNamedIn(String(error)));
		work.isRouteInDoubt = kind !== "badAnswer";
		return undefined;
	}
};

const fromTranscript = async (work: SummaryAttempt): Promise<WrittenSummary> => {
	const written = await byTranscript(work, { model: work.model, thinkingLevel: work.host.pi.getThinkingLevel() });
	if (work.isRouteInDoubt) learn(work, "noCachedRoute");
	return written;
};

/** Those that may not apply. The transcript always does. */
const STRATEGIES: readonly Strategy[] = [bySummaryModel, fromCache];

export async function writeSummary(
	host: Host,
	request: SummaryRequest,
	client: SummaryClient,
	failedWriters: Set<string>,
	progress: Progress,
): Promise<WrittenSummary> {
	const work: SummaryAttempt = { ...request, host, client, failedWriters, progress, isBrief: false };
	for (const strategy of STRATEGIES) {
		const written = await strategy(work);
		if (written) return written;
	}
	return fromTranscript(work);
}
