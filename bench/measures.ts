// What a played workload cost in money, context and time, and what survived its compactions.
import type { Api, Model } from "@earendil-works/pi-ai";
import { DEFAULT_COMPACTION_SETTINGS, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { CHARS_PER_TOKEN } from "../dev/model/server.ts";
import { PRICES } from "../dev/sandbox.ts";
import { limitsAt } from "../src/compaction/limits.ts";
import { billWith, workloadOf } from "../src/compaction/what-if.ts";
import { PI_CHARS_PER_TOKEN, toolCallsOf } from "../src/messages.ts";
import { DEFAULTS } from "../src/settings/schema.ts";
import { sum } from "../src/values.ts";
import type { Played } from "./play.ts";
import { neededTerms } from "./terms.ts";

/** Starts the ids of the calls that stand for reading again. */
export const MADE_UP = "again";

export interface Measures {
	bill: number;
	/** Of each request of the agent's. */
	sizes: number[];
	compactions: { tokensBefore: number; summaryTokens: number }[];
	stalledMs: number;
	broken: number;
	terms: boolean[];
	/** What the status report would make of this session. */
	estimates: { plain: number; atTrigger: number };
}

/** From the model's side, so discarded summaries count. One cancelled before its answer pays for its input. */
function bill({ requests }: Played): number {
	const perMillion = sum(requests, ({ usage, tokens, cachedTokens }) => {
		const billed = usage ?? { input: tokens - cachedTokens, cacheRead: cachedTokens, cacheWrite: 0, output: 0 };
		return sum(["input", "output", "cacheRead", "cacheWrite"] as const, (kind) => billed[kind] * PRICES[kind]);
	});
	return perMillion / 1e6;
}

function estimates({ entries, job: { window, trigger } }: Played): Measures["estimates"] {
	const work = workloadOf(
		entries,
		() => ({ id: "main", api: "openai-completions", baseUrl: "", cost: PRICES }) as Model<Api>,
	);
	const { reserveTokens, keepRecentTokens } = DEFAULT_COMPACTION_SETTINGS;
	const plain = {
		trigger: window - reserveTokens,
		keepTokens: (keepRecentTokens * PI_CHARS_PER_TOKEN) / CHARS_PER_TOKEN,
	};
	const ours = limitsAt({ settings: DEFAULTS, sources: {}, window, fixedTokens: work.fixedTokens }, trigger);
	return {
		plain: billWith(work, { ...plain, afterBreak: Infinity, isPi: true }).dollars,
		atTrigger: billWith(work, { ...ours, isPi: false, isInBackground: true }).dollars,
	};
}

export function measure(played: Played): Measures {
	const { requests, entries, stalledMs, broken } = played;
	const isMadeUp = (entry: SessionEntry): boolean =>
		entry.type === "message" && toolCallsOf(entry.message).some(({ id }) => id.startsWith(MADE_UP));
	return {
		bill: bill(played),
		sizes: requests.flatMap(({ kind, tokens }) => (kind === "agent" ? tokens : [])),
		compactions: entries.flatMap((entry) =>
			entry.type === "compaction"
				? { tokensBefore: entry.tokensBefore, summaryTokens: entry.summary.length / CHARS_PER_TOKEN }
				: [],
		),
		stalledMs,
		broken,
		terms: neededTerms(entries, isMadeUp),
		estimates: estimates(played),
	};
}
