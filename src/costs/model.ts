// What a compaction leaves and costs. `auto` solves this for the lowest bill, and what-if.ts plays it turn by turn.
import { USER_MESSAGES_SHARE } from "../carry/carry.ts";
import { CHARS_PER_TOKEN } from "../messages.ts";
import { clamp } from "../values.ts";
import { TYPICAL_REREADING } from "./rereading.ts";

export interface Prices {
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
	tiers?: readonly { inputTokensAbove: number; input: number }[];
}

/** How a session works. Typical figures stand in for what is not known yet. */
export interface SessionStats {
	fixedTokens: number;
	tokensPerTurn?: number;
	/** All that the user has written. */
	userTokens?: number;
	rereadTokens?: number;
	readsCache?: boolean;
}

export interface CheapestPoint {
	trigger: number;
	/** The usual context just after a compaction. */
	sizeAfterCompaction: number;
	/** What the agent then fetches again. */
	rereadTokens: number;
	tokensPerTurn: number;
	/** Dollars that one compaction costs, over and above reading the context once more. */
	compactionCost: number;
}

/** A summary starts this share of the trigger ahead of it. All that arrives from then on stays in the context. */
export const HEAD_START_SHARE = 1 / 8;
/** Fits Pi's largest tool result (50 KB, about 17k tokens) with work around it. */
export const WORKING_ROOM_TOKENS = 20_000;
/** Below this the bill hardly falls, and models solve fewer tasks (arXiv 2609.20804). */
export const MIN_AUTO_TRIGGER_TOKENS = 60_000;
/** A large model writes 8,000 characters in about 45 s. */
export const NOTES_MS_PER_CHAR = 45_000 / 8000;
/** 12,000 characters at a trigger of 80k. */
const NOTES_CHARS_PER_TRIGGER_TOKEN = 0.15;
export const MIN_NOTES_CHARS = 1200;
const MAX_NOTES_CHARS = 24_000;
/** The labels and the lists of files. */
const SECTIONS_TOKENS = 600;
/** The formula leaves out returns to a cold cache, and that a context overshoots its trigger. Replays were cheapest near this. */
const SHARE_OF_IDEAL_ROOM = 0.7;
const MIN_BREAK_SHARE = 2 / 3;
const TYPICAL_TOKENS_PER_TURN = 1500;

export function notesCharsAt(trigger: number): number {
	return clamp(trigger * NOTES_CHARS_PER_TRIGGER_TOKEN, MIN_NOTES_CHARS, MAX_NOTES_CHARS);
}

export function notesTokensAt(trigger: number): number {
	return notesCharsAt(trigger) / CHARS_PER_TOKEN;
}

/** The notes with what is carried beside them. */
export function summaryTokensAt(trigger: number, userTokens = 0): number {
	return notesTokensAt(trigger) + SECTIONS_TOKENS + Math.min(userTokens, trigger * USER_MESSAGES_SHARE);
}

/** From this size on a summary before a break pays: a cold return then writes only the floor and what is fetched again. */
export function afterBreakAt(trigger: number, sizeAfterCompaction: number, rereadTokens: number): number {
	const tokens = Math.max(sizeAfterCompaction + rereadTokens + WORKING_ROOM_TOKENS / 2, trigger * MIN_BREAK_SHARE);
	return Math.ceil(tokens / 1000) * 1000;
}

/**
 * With room Q between compactions, a turn pays `read × Q / 2` for the context above what a compaction leaves and the agent
 * fetches again, and `growth / Q` of a compaction. The sum is least at `Q = √(2 × growth × compaction / read)`.
 */
export class CostModel {
	private readonly prices: Prices;
	private readonly stats: SessionStats;
	private readonly keepAt: (trigger: number) => number;
	/** The price of a token that was in the last request too, and what a new one costs on top. */
	private readonly read: number;
	private readonly rewrite: number;

	constructor(prices: Prices, stats: SessionStats, keepAt: (trigger: number) => number) {
		const isCached = prices.cacheRead > 0 && stats.readsCache !== false;
		[this.prices, this.stats, this.keepAt] = [prices, stats, keepAt];
		this.read = isCached ? prices.cacheRead : prices.input;
		this.rewrite = isCached ? Math.max(prices.cacheWrite, prices.input) - this.read : 0;
	}

	/** The cheapest trigger between these two that leaves room to work. */
	cheapestWithin(least: number, most: number): CheapestPoint {
		const better = ({
			sizeAfterCompaction,
			rereadTokens,
			tokensPerTurn,
			compactionCost,
		}: CheapestPoint): CheapestPoint => {
			const room = SHARE_OF_IDEAL_ROOM * Math.sqrt((2 * tokensPerTurn * compactionCost * 1e6) / this.read);
			const trigger = sizeAfterCompaction + Math.max(rereadTokens + room, WORKING_ROOM_TOKENS);
			return this.pointAt(Math.min(most, Math.max(least, Math.ceil(trigger / 1000) * 1000)));
		};
		// The notes and the kept history depend on the trigger, and the trigger on them; three rounds settle that.
		return better(better(better(this.pointAt(WORKING_ROOM_TOKENS))));
	}

	/** Dollars for the context of an average turn, with its share of a compaction. */
	costOfTurnAt(trigger: number): number {
		const { sizeAfterCompaction, rereadTokens, tokensPerTurn, compactionCost } = this.pointAt(trigger);
		const room = Math.max(1, trigger - sizeAfterCompaction - rereadTokens);
		return (
			(this.read * (trigger - room / 2) + this.rewrite * tokensPerTurn) / 1e6 + (compactionCost * tokensPerTurn) / room
		);
	}

	private pointAt(trigger: number): CheapestPoint {
		const { read, rewrite, stats } = this;
		const { tokensPerTurn = TYPICAL_TOKENS_PER_TURN, rereadTokens = TYPICAL_REREADING.tokens } = stats;
		const rewritten = summaryTokensAt(trigger, stats.userTokens) + this.keepAt(trigger);
		const sizeAfterCompaction = stats.fixedTokens + rewritten;
		const cost =
			notesTokensAt(trigger) * this.prices.output +
			sizeAfterCompaction * read +
			rewritten * rewrite +
			rereadTokens * (rewrite + read);
		return { trigger, sizeAfterCompaction, rereadTokens, tokensPerTurn, compactionCost: cost / 1e6 };
	}
}
