// What a played workload cost in money, context and time.
import type { Api, Model } from "@earendil-works/pi-ai";
import { CHARS_PER_TOKEN } from "../dev/model/server.ts";
import type { Tokens } from "../dev/model/types.ts";
import { PRICES } from "../dev/sandbox.ts";
import { billWith, plainPi } from "../src/costs/what-if.ts";
import { sessionStatsOf, workloadOf } from "../src/costs/workload.ts";
import { readPiSettings } from "../src/pi/settings.ts";
import { DEFAULTS } from "../src/settings/schema.ts";
import { computeLimits } from "../src/size/limits.ts";
import { sum } from "../src/values.ts";
import type { Played } from "./play.ts";

export const BILL_PARTS = ["Replies", "Cache reads", "Cache writes", "Summary input", "Summary output"] as const;
type BillPart = (typeof BILL_PARTS)[number];

export interface Measures {
	bill: number;
	/** The same, by what it paid for. */
	parts: Record<BillPart, number>;
	/** Of each request of the agent's. */
	sizes: number[];
	compactions: { tokensBefore: number; summaryTokens: number }[];
	stalledMs: number;
	broken: number;
	/** What the status report and `advise` would make of this session. */
	estimates: { plain: number; usual: number };
}

/** From the model's side, so discarded summaries count. One cancelled before its answer pays for its input. */
function billParts({ requests }: Played): Measures["parts"] {
	const dollars = (isSummary: boolean, ...kinds: (keyof Tokens)[]): number =>
		sum(requests, ({ kind, usage, tokens, cachedTokens }) => {
			const billed = usage ?? { input: tokens - cachedTokens, cacheRead: cachedTokens, cacheWrite: 0, output: 0 };
			return (kind !== "agent") === isSummary ? sum(kinds, (each) => billed[each] * PRICES[each]) / 1e6 : 0;
		});
	return {
		Replies: dollars(false, "output"),
		"Cache reads": dollars(false, "cacheRead"),
		"Cache writes": dollars(false, "cacheWrite", "input"),
		"Summary input": dollars(true, "input", "cacheRead", "cacheWrite"),
		"Summary output": dollars(true, "output"),
	};
}

function estimates({ entries, job: { window } }: Played): Measures["estimates"] {
	const model = { id: "main", api: "openai-completions", baseUrl: "", cost: PRICES } as Model<Api>;
	const work = workloadOf(entries, () => model);
	const plain = plainPi(window, readPiSettings({}, model));
	const known = {
		fixedTokens: work.fixedTokens,
		sessionStats: sessionStatsOf(work),
		prices: PRICES,
		piLimit: plain.trigger,
	};
	const ours = computeLimits({ settings: DEFAULTS, sources: {}, window, ...known });
	return {
		plain: billWith(work, () => plain).dollars,
		usual: billWith(work, () => ({ ...ours, writer: "background" })).dollars,
	};
}

export function measure(played: Played): Measures {
	const { requests, entries, stalledMs, broken } = played;
	const parts = billParts(played);
	return {
		bill: sum(Object.values(parts), (dollars) => dollars),
		parts,
		sizes: requests.flatMap(({ kind, tokens }) => (kind === "agent" ? tokens : [])),
		compactions: entries.flatMap((entry) =>
			entry.type === "compaction"
				? { tokensBefore: entry.tokensBefore, summaryTokens: entry.summary.length / CHARS_PER_TOKEN }
				: [],
		),
		stalledMs,
		broken,
		estimates: estimates(played),
	};
}
