// The trigger with the lowest bill: the economic order quantity, with context in place of stock.
import type { Baseline } from "../meter/ledger.ts";

export interface Prices {
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
	tiers?: readonly { inputTokensAbove: number }[];
}

export interface CheapestPoint {
	trigger: number;
	/** The context just after a compaction. */
	floor: number;
	/** The growth between compactions that costs least, which may be under the working room. */
	cheapestRoom: number;
	tokensPerTurn: number;
	/** Dollars that one compaction costs, over and above reading the context once more. */
	compactionCost: number;
	/** Typical figures stand in for growth and summary size until the first compaction. */
	isMeasured: boolean;
}

/** Fits Pi's largest tool result (50 KB, about 17k tokens) with work around it. */
export const WORKING_ROOM = 24_000;
export const TYPICAL_SUMMARY_TOKENS = 1500;
const TYPICAL_TOKENS_PER_TURN = 1500;

/**
 * With room Q between compactions, a turn pays `read × Q / 2` for the context above the floor
 * and `growth / Q` of a compaction. The sum is least at `Q = √(2 × growth × compaction / read)`.
 */
export function cheapestPoint(
	prices: Prices,
	baseline: Baseline,
	keepAt: (trigger: number) => number,
): CheapestPoint | undefined {
	if (!(prices.input > 0)) return undefined;
	const isCached = prices.cacheRead > 0 && baseline.readsCache !== false;
	const read = isCached ? prices.cacheRead : prices.input;
	const rewrite = isCached ? Math.max(prices.cacheWrite, prices.input) - read : 0;
	const summary = baseline.summaryTokens ?? TYPICAL_SUMMARY_TOKENS;
	const tokensPerTurn = baseline.tokensPerTurn ?? TYPICAL_TOKENS_PER_TURN;
	const writing = (baseline.summaryOutputTokens ?? summary) * prices.output;

	const pointAt = (trigger: number): CheapestPoint => {
		// What grows while a summary is being written stays too, so the real tail can be the longer.
		const rewritten = summary + Math.max(keepAt(trigger), baseline.keptTokens ?? 0);
		const floor = baseline.fixedTokens + rewritten;
		const compaction = writing + floor * read + rewritten * rewrite;
		const cheapestRoom = Math.sqrt((2 * tokensPerTurn * compaction) / read);
		return {
			trigger: Math.ceil((floor + Math.max(cheapestRoom, WORKING_ROOM)) / 1000) * 1000,
			floor,
			cheapestRoom,
			tokensPerTurn,
			compactionCost: compaction / 1e6,
			isMeasured: baseline.tokensPerTurn !== undefined,
		};
	};
	// The kept tail depends on the trigger and the trigger on the tail; three rounds settle both.
	return pointAt(pointAt(pointAt(WORKING_ROOM).trigger).trigger);
}
