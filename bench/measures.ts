// What a played workload cost, in money, context and time.
import type { ModelRequest } from "../dev/model/types.ts";
import { PRICES } from "../dev/sandbox.ts";
import { sum } from "../src/values.ts";
import type { Played } from "./play.ts";
import { median } from "./stats.ts";

function agentRequests({ requests }: Played): ModelRequest[] {
	return requests.filter((request) => request.kind === "agent");
}

export function contextSizes(played: Played): number[] {
	return agentRequests(played).map((request) => request.tokens);
}

/** From the model's side, so discarded summaries count. One cancelled before its answer pays for its input. */
export function bill({ requests }: Played): number {
	const perMillion = sum(requests, ({ usage, tokens, cachedTokens }) => {
		const billed = usage ?? { input: tokens - cachedTokens, cacheRead: cachedTokens, cacheWrite: 0, output: 0 };
		return sum(["input", "output", "cacheRead", "cacheWrite"] as const, (kind) => billed[kind] * PRICES[kind]);
	});
	return perMillion / 1e6;
}

/**
 * Within a run, the gaps in which the model is not working on the task. A gap is a stall if a summary
 * ended in it or the context shrank across it, and counts by how much longer it is than the median gap.
 */
export function stalledMs(played: Played): number {
	const agent = agentRequests(played);
	const summaryEnds = played.requests.flatMap((request) => (request.kind === "agent" ? [] : (request.endedAt ?? [])));
	const hasShrunk = new Set(agent.filter((request, at) => request.tokens < (agent[at - 1]?.tokens ?? 0)));
	const gaps = played.spans.flatMap((span) => {
		const inRun = agent.filter(({ startedAt }) => startedAt >= span.from && startedAt <= span.to);
		return [...inRun, undefined].map((next, at) => {
			const [from, to] = [inRun[at - 1]?.endedAt ?? span.from, next?.startedAt ?? span.to];
			const isStall = (next && hasShrunk.has(next)) || summaryEnds.some((end) => end >= from && end <= to);
			return { ms: to - from, isStall };
		});
	});
	const usual = median(gaps.map((gap) => gap.ms));
	return sum(gaps, ({ ms, isStall }) => (isStall ? Math.max(0, ms - usual) : 0));
}
