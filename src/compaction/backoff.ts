// What went wrong since the last compaction, and how that holds the next attempt back.
import { type Fault, isPassing } from "../providers/errors.ts";

export interface Backoff {
	/** Summaries that were paid for and not used. */
	wasted: number;
	/** Passing faults in a row. */
	faults: number;
	/** No attempt before this turn. Without a `cause`, the user pressed Esc. */
	gap?: { untilTurn: number; cause?: string };
	/** A summary timed out, so the agent does not wait for the next. */
	hasHung?: boolean;
	/** One was bad ahead of the trigger, so the next starts only there. */
	isLastChance?: boolean;
	pausedBy?: string;
	/** The turn at which a full window got an attempt in spite of all the above. */
	lastResortAt?: number;
}

export const NO_BACKOFF: Backoff = { wasted: 0, faults: 0 };

const MOST_WASTED = 2;
const LONGEST_GAP = 16;
const LEAST_TURNS_AFTER_ESC = 3;

/** A summary that the agent waits for cannot be outdated before it is used. */
export function mustBlock({ wasted }: Backoff): boolean {
	return wasted >= MOST_WASTED;
}

/** One attempt a run, and one more in each turn whose request is sure to fail. */
export function hasLastResort({ lastResortAt }: Backoff, turn: number, isHopeless: boolean): boolean {
	return lastResortAt === undefined || (isHopeless && turn > lastResortAt);
}

export function afterFault(backoff: Backoff, { kind, cause }: Fault, turn: number, isEarly: boolean): Backoff {
	if (isPassing(kind)) {
		const faults = backoff.faults + 1;
		const gap = { untilTurn: turn + Math.min(2 ** faults, LONGEST_GAP), cause };
		return { ...backoff, faults, gap, hasHung: backoff.hasHung || kind === "timeout" };
	}
	const hasChanceLeft = isEarly && !backoff.isLastChance;
	return { ...backoff, isLastChance: true, pausedBy: hasChanceLeft ? undefined : cause };
}

export function afterEsc(backoff: Backoff, turn: number, debounceTurns: number): Backoff {
	return { ...backoff, gap: { untilTurn: turn + Math.max(debounceTurns, LEAST_TURNS_AFTER_ESC) } };
}

/** A fresh start, except that what was wasted stays wasted. */
export function released({ wasted }: Backoff): Backoff {
	return { ...NO_BACKOFF, wasted };
}
