// What went wrong since the last compaction, and how that holds the next attempt back.
import { type Failure, type FailureKind, isTransient } from "../providers/errors.ts";

export interface Backoff {
	/** Summaries that were paid for and not used. */
	wasted: number;
	/** How many in a row. */
	transientFailures: number;
	/** After a failure: no attempt before this turn. */
	gap?: { untilTurn: number; cause: string };
	/** The same after Esc, or a cancel by another extension. It holds a summary that is ready back too. */
	cancelled?: { untilTurn: number; times: number };
	/** A summary timed out, so the agent does not wait for the next. */
	hasTimedOut?: boolean;
	/** A summary has failed for a reason that may last, so the next is not begun early. A second such failure pauses. */
	startsAtTriggerOnly?: boolean;
	pausedBy?: string;
	/** The turn at which a full window got an attempt in spite of all the above. */
	fullWindowAttemptTurn?: number;
	/** How our newest attempt failed. */
	lastFailure?: FailureKind;
	/** Pi's own compaction has failed too, or was cancelled. */
	hasPiFailed?: boolean;
	hasTriedDigest?: boolean;
}

export const NO_BACKOFF: Backoff = { wasted: 0, transientFailures: 0 };

const MAX_WASTED_SUMMARIES = 2;
const MAX_GAP_TURNS = 16;
const SECOND_CHANCE_TURNS = 2;
const MIN_TURNS_AFTER_CANCEL = 3;

/** A summary that the agent waits for cannot be outdated before it is used. */
export function mustBlock({ wasted }: Backoff): boolean {
	return wasted >= MAX_WASTED_SUMMARIES;
}

/** One attempt a run, and one more in each turn whose request is sure to fail. */
export function mayAttemptAtFullWindow(
	{ fullWindowAttemptTurn }: Backoff,
	turn: number,
	isSureToFail: boolean,
): boolean {
	return fullWindowAttemptTurn === undefined || (isSureToFail && turn > fullWindowAttemptTurn);
}

export function backoffAfterFailure(before: Backoff, { kind, cause }: Failure, turn: number): Backoff {
	const backoff = { ...before, lastFailure: kind };
	if (isTransient(kind)) {
		const transientFailures = backoff.transientFailures + 1;
		const gap = { untilTurn: turn + Math.min(2 ** transientFailures, MAX_GAP_TURNS), cause };
		return { ...backoff, transientFailures, gap, hasTimedOut: backoff.hasTimedOut || kind === "timeout" };
	}
	if (backoff.startsAtTriggerOnly || kind === "tooLarge") return { ...backoff, pausedBy: cause };
	return { ...backoff, startsAtTriggerOnly: true, gap: { untilTurn: turn + SECOND_CHANCE_TURNS, cause } };
}

export function backoffAfterCancel(backoff: Backoff, turn: number, debounceTurns: number): Backoff {
	const times = (backoff.cancelled?.times ?? 0) + 1;
	const turns = Math.max(debounceTurns, Math.min(MIN_TURNS_AFTER_CANCEL * times, MAX_GAP_TURNS));
	return { ...backoff, cancelled: { untilTurn: turn + turns, times } };
}

/** A fresh start, except that what was wasted stays wasted. */
export function clearedBackoff({ wasted }: Backoff): Backoff {
	return { ...NO_BACKOFF, wasted };
}
