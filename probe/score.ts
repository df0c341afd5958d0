// What a played set-up scored and cost, and the table of all three.

import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import { table } from "../bench/stats.ts";
import { RECALL_TOOL, recordOf } from "../src/log/records.ts";
import { isFailedReply, promptTokens, toolCallsOf } from "../src/messages.ts";
import { answerIn, checkedSummary } from "../src/summary/answer.ts";
import { errorText, formatDollars, formatPercent, formatTokens } from "../src/text.ts";
import { sum } from "../src/values.ts";
import type { Exchange } from "./go-between.ts";
import type { Played, SetUp } from "./play.ts";
import { isRight, KINDS, type Kind } from "./story.ts";

interface Count {
	correct: number;
	asked: number;
}

export interface Score extends Count {
	kinds: Partial<Record<Kind, Count>>;
	/** Of each compaction that was made. */
	routes: string[];
	summaries: { text: string; rejected?: string }[];
	recalls: number;
	failedRequests: number;
	tokens: { input: number; cacheRead: number; output: number };
	cost: number;
	answers: { kind: Kind; question: string; expected: string[]; answer: string; isRight: boolean }[];
}

const NAMES: Record<SetUp, string> = { extension: "Extension", pi: "Plain Pi", uncompacted: "Uncompacted" };

/** To resume a task is mostly to call a tool. A search for an answer is no answer. */
function saidIn(reply: AssistantMessage | undefined, withCalls: boolean): string {
	if (!reply) return "";
	const calls = withCalls ? toolCallsOf(reply).map((call) => `${call.name} ${JSON.stringify(call.arguments)}`) : [];
	return [contentText(reply.content), ...calls].join("\n").trim();
}

/** Pi takes any text that is complete. A summary that the extension rejects never reaches a compaction. */
function whyRejected({ reply }: Exchange, unclaimed: string[], setUp: SetUp): string | undefined {
	try {
		const text = answerIn(reply);
		if (setUp !== "extension") return undefined;
		const checked = checkedSummary(text, 0);
		const at = unclaimed.findIndex((summary) => summary.startsWith(checked));
		if (at < 0) return "it was too short, or a copy of the last summary";
		unclaimed.splice(at, 1);
		return undefined;
	} catch (error) {
		return errorText(error);
	}
}

export function score(setUp: SetUp, { exchanges, entries, answers: replies }: Played): Score {
	const answers = replies.map(({ fact, reply }) => {
		const answer = saidIn(reply, fact.kind === "resume");
		return { kind: fact.kind, question: fact.question, expected: fact.right, answer, isRight: isRight(fact, answer) };
	});
	const countOf = (some: typeof answers): Count => ({
		correct: sum(some, (each) => Number(each.isRight)),
		asked: some.length,
	});
	const stored = entries.flatMap((entry) => (entry.type === "compaction" ? entry.summary : []));
	const total = (amount: (reply: AssistantMessage) => number): number => sum(exchanges, ({ reply }) => amount(reply));
	return {
		...countOf(answers),
		kinds: Object.fromEntries(
			[...Map.groupBy(answers, ({ kind }) => kind)].map(([kind, some]) => [kind, countOf(some)]),
		),
		routes: entries
			.filter(({ type }) => type === "compaction")
			.map(recordOf)
			.map((record) => (record?.name === "compaction" && record.own?.route) || "pi"),
		summaries: exchanges
			.filter(({ purpose, reply }) => purpose === "summary" && !isFailedReply(reply))
			.map((exchange) => ({
				text: saidIn(exchange.reply, true),
				rejected: whyRejected(exchange, stored, setUp),
			})),
		recalls: total((reply) => toolCallsOf(reply).filter(({ name }) => name === RECALL_TOOL).length),
		failedRequests: total((reply) => Number(reply.stopReason === "error")),
		tokens: {
			input: total(({ usage }) => promptTokens(usage)),
			cacheRead: total(({ usage }) => usage.cacheRead),
			output: total(({ usage }) => usage.output),
		},
		cost: total(({ usage }) => usage.cost.total),
		answers,
	};
}

export function report(scores: Partial<Record<SetUp, Score>>, compactions: number): string {
	const columns = Object.entries(scores) as [SetUp, Score][];
	const row = (name: string, cell: (score: Score) => string | number): string[] => [
		name,
		...columns.map(([, each]) => String(cell(each))),
	];
	const fraction = (count: Count | undefined): string => (count ? `${count.correct}/${count.asked}` : "");
	const rows = [
		["", ...columns.map(([setUp]) => NAMES[setUp])],
		...Object.entries(KINDS).map(([kind, name]) => row(name, ({ kinds }) => fraction(kinds[kind as Kind]))),
		row("All", fraction),
		row("Compactions, by route", ({ routes }) => routes.join(", ")),
		row("Summaries rejected", ({ summaries }) => summaries.filter((each) => each.rejected).length),
		row("Searches with recall", ({ recalls }) => recalls),
		row("Requests that failed", ({ failedRequests }) => failedRequests),
		row("Tokens in, out", ({ tokens }) => `${formatTokens(tokens.input)}, ${formatTokens(tokens.output)}`),
		row("Read from the cache", ({ tokens }) => formatPercent(tokens.cacheRead / Math.max(1, tokens.input))),
		row("Cost", ({ cost }) => formatDollars(cost)),
	];
	const caveats = columns
		.filter(([setUp, { routes }]) => setUp !== "uncompacted" && routes.length < compactions)
		.map(
			([setUp, { routes }]) =>
				`${NAMES[setUp]} made ${routes.length} of ${compactions} compactions, so its score is too high to compare.`,
		);
	const legend =
		"cached: the agent's request, repeated from the cache. transcript, pi: a new prompt with the history as text.";
	return [table(rows), "", legend, ...caveats].join("\n");
}
