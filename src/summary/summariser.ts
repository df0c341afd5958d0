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
import { checkedSummary, rejectCopy, textOf } from "./answer.ts";
import { askFromCache, type CachedRequest, lessonOfUsage, planCachedRoute } from "./cached-route.ts";
import type { SummaryClient } from "./client.ts";
import { summaryWriter } from "./summary-model.ts";
import { summariseTranscript, type Transcript, transcriptTokens } from "./transcript-route.ts";

export interface SummaryRequest {
	transcript: Transcript;
	/** With its real window. */
	model: Model<Api>;
	summaryModel: string;
	focus: string;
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
}

/** Gives `undefined` to leave the work to the next. */
type Strategy = (work: SummaryAttempt) => Promise<WrittenSummary | undefined>;

const LANGUAGE = "Write in the language that the user writes in, but leave the headings as they are.";

function learn({ host, model }: SummaryAttempt, lesson: LessonName | undefined): void {
	if (lesson && !isContinuedElsewhere(host.ctx))
		host.pi.appendEntry<Lesson>(LESSON_ENTRY, { version: FORMAT_VERSION, model: nameOf(model), lesson });
}

const bySummaryModel: Strategy = async ({ host, client, summaryModel, transcript, focus, failedWriters }) => {
	if (!summaryModel || failedWriters.has(summaryModel)) return undefined;
	const giveUp = (problem: string): undefined => {
		const warning = `summaryModel "${oneLine(summaryModel, 80)}" ${problem}. Using the session's model.`;
		host.notices.warnOnce(warning, `summaryModel ${summaryModel}`);
	};
	const writer = summaryWriter(host.ctx.modelRegistry, summaryModel, transcriptTokens(transcript));
	if ("problem" in writer) return giveUp(writer.problem);
	try {
		const text = await summariseTranscript(client, transcript, writer, focus);
		return { text, route: "transcript", model: nameOf(writer.model) };
	} catch (error) {
		client.signal.throwIfAborted();
		const { kind, cause } = failureOf(error);
		if (kind !== "outage" && kind !== "rateLimit") failedWriters.add(summaryModel);
		const needsLevel = !writer.thinkingLevel && /reasoning|thinking/i.test(cause);
		return giveUp(`failed: ${cause}${needsLevel ? '. To give it a thinking level, add ":low"' : ""}`);
	}
};

const fromCache: Strategy = async (work) => {
	const { host, client, cachedRequest, model, lessons, transcript, focus } = work;
	const repeat =
		cachedRequest && planCachedRoute(cachedRequest, model, lessons, transcriptTokens(transcript), Date.now());
	if (!repeat) return undefined;
	try {
		const reply = await askFromCache(client, repeat, model, host.ctx.sessionManager.getSessionId(), focus);
		const answer = textOf(reply);
		rejectCopy(answer, transcript.previousSummary);
		const text = checkedSummary(answer, false);
		learn(work, lessonOfUsage(repeat, reply));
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
	const { host, client, model, transcript, focus } = work;
	const text = await summariseTranscript(
		client,
		transcript,
		{ model, thinkingLevel: host.pi.getThinkingLevel() },
		focus,
	);
	if (work.isRouteInDoubt) learn(work, "noCachedRoute");
	return { text, route: "transcript", model: nameOf(model) };
};

/** Those that may not apply. The transcript always does. */
const STRATEGIES: readonly Strategy[] = [bySummaryModel, fromCache];

export async function writeSummary(
	host: Host,
	request: SummaryRequest,
	client: SummaryClient,
	failedWriters: Set<string>,
): Promise<WrittenSummary> {
	const work: SummaryAttempt = {
		...request,
		focus: `${LANGUAGE}\n${request.focus}`.trim(),
		host,
		client,
		failedWriters,
	};
	for (const strategy of STRATEGIES) {
		const written = await strategy(work);
		if (written) return written;
	}
	return fromTranscript(work);
}
