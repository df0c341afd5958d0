// What went wrong since the last compaction, and how that holds the next attempt back.
import { type Failure, isTransient } from "../providers/errors.ts";

export interface Backoff {
	/** Summaries that were paid for and not used. */
	wasted: number;
	/** Passing faults in a row. */
	transientFailures: number;
	/** No attempt before this turn. Without a `cause`, the user pressed Esc. */
	gap?: { untilTurn: number; cause?: string };
	/** A summary timed out, so the agent does not wait for the next. */
	hasTimedOut?: boolean;
	/** One was bad ahead of the trigger, so the next starts only there. */
	startsAtTriggerOnly?: boolean;
	pausedBy?: string;
	/** The turn at which a full window got an attempt in spite of all the above. */
	fullWindowAttemptTurn?: number;
}

export const NO_BACKOFF: Backoff = { wasted: 0, transientFailures: 0 };

const MAX_WASTED_SUMMARIES = 2;
const MAX_GAP_TURNS = 16;
const MIN_TURNS_AFTER_CANCEL = 3;

/** A summary that the agent waits for cannot be outdated before it is used. */
export function mustBlock({ wasted }: Backoff): boolean {
	return wasted >= MAX_WASTED_SUMMARIES;
}

/** One attempt a run, and one more in each turn whose request is sure to fail. */
export function mayAttemptAtFullWindow({ fullWindowAttemptTurn }: Backoff, turn: number, isHopeless: boolean): boolean {
	return fullWindowAttemptTurn === undefined || (isHopeless && turn > fullWindowAttemptTurn);
}

export function backoffAfterFailure(
	backoff: Backoff,
	{ kind, cause }: Failure,
	turn: number,
	isEarly: boolean,
): Backoff {
	if (isTransient(kind)) {
		const transientFailures = backoff.transientFailures + 1;
		const gap = { untilTurn: turn + Math.min(2 ** transientFailures, MAX_GAP_TURNS), cause };
		return { ...backoff, transientFailures, gap, hasTimedOut: backoff.hasTimedOut || kind === "timeout" };
	}
	const hasChanceLeft = isEarly && !backoff.startsAtTriggerOnly;
	return { ...backoff, startsAtTriggerOnly: true, pausedBy: hasChanceLeft ? undefined : cause };
}

export function backoffAfterCancel(backoff: Backoff, turn: number, debounceTurns: number): Backoff {
	return { ...backoff, gap: { untilTurn: turn + Math.max(debounceTurns, MIN_TURNS_AFTER_CANCEL) } };
}

/** A fresh start, except that what was wasted stays wasted. */
export function clearedBackoff({ wasted }: Backoff): Backoff {
	return { ...NO_BACKOFF, wasted };
}
