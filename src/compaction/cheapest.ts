// The trigger with the lowest bill: the economic order quantity, with context in place of stock.
import { TYPICAL_REREAD_TOKENS } from "../context/rereading.ts";
import type { Baseline } from "../context/tracker.ts";
import { notesTokensAt } from "../summary/notes.ts";

export interface Prices {
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
	tiers?: readonly { inputTokensAbove: number; input: number }[];
}

export interface CheapestPoint {
	trigger: number;
	/** The usual context just after a compaction. */
	floor: number;
	/** The growth between compactions that costs least. */
	cheapestRoom: number;
	/** What the agent fetches again after each. */
	rereadTokens: number;
	isRereadMeasured: boolean;
	/** The cheapest point is lower than a model works well at, so the trigger is higher. */
	isRaised: boolean;
	/** From this size on, a summary before a break pays. */
	afterBreak: number;
	tokensPerTurn: number;
	/** Dollars that one compaction costs, over and above reading the context once more. */
	compactionCost: number;
	/** Typical figures stand in for growth and summary size until the first compaction. */
	isMeasured: boolean;
}

/** Fits Pi's largest tool result (50 KB, about 17k tokens) with work around it. */
export const WORKING_ROOM_TOKENS = 20_000;
/** Below this the bill hardly falls, and models solve fewer tasks (arXiv 2609.20804). */
export const MIN_AUTO_TRIGGER_TOKENS = 60_000;
const MIN_BREAK_SHARE = 2 / 3;
const TYPICAL_TOKENS_PER_TURN = 1500;

/**
 * With room Q between compactions, a turn pays `read × Q / 2` for the context above the floor and
 * what was fetched again, and `growth / Q` of a compaction. The sum is least at `Q = √(2 × growth × compaction / read)`.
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
	const tokensPerTurn = baseline.tokensPerTurn ?? TYPICAL_TOKENS_PER_TURN;
	const rereadTokens = baseline.rereadTokens ?? TYPICAL_REREAD_TOKENS;

	const pointAt = (trigger: number): CheapestPoint => {
		const summary = baseline.summaryTokens ?? notesTokensAt(trigger);
		const writing = (baseline.summaryOutputTokens ?? summary) * prices.output;
		const rewritten = summary + keepAt(trigger);
		const floor = baseline.fixedTokens + rewritten;
		const compaction = writing + floor * read + rewritten * rewrite + rereadTokens * (rewrite + read);
		const cheapestRoom = Math.sqrt((2 * tokensPerTurn * compaction) / read);
		// A large last turn leaves a longer tail than usual, which must not eat the working room.
		const withRoom = baseline.fixedTokens + summary + (baseline.keptTokens ?? keepAt(trigger)) + WORKING_ROOM_TOKENS;
		const cheapest = floor + rereadTokens + cheapestRoom;
		const chosen = Math.ceil(Math.max(cheapest, withRoom, MIN_AUTO_TRIGGER_TOKENS) / 1000) * 1000;
		return {
			trigger: chosen,
			isRaised: Math.max(withRoom, MIN_AUTO_TRIGGER_TOKENS) > cheapest,
			// A cold return writes the whole context; after a compaction, the floor and what is fetched again.
			afterBreak: Math.round(Math.max(floor + rereadTokens + WORKING_ROOM_TOKENS / 2, chosen * MIN_BREAK_SHARE)),
			rereadTokens,
			isRereadMeasured: baseline.rereadTokens !== undefined,
			floor,
			cheapestRoom,
			tokensPerTurn,
			compactionCost: compaction / 1e6,
			isMeasured: baseline.tokensPerTurn !== undefined,
		};
	};
	// The notes and the kept history depend on the trigger, and the trigger on them; three rounds settle that.
	return pointAt(pointAt(pointAt(WORKING_ROOM_TOKENS).trigger).trigger);
}
