// When a summary, a compaction of Pi's or a request of the agent's fails.
import { nameOf } from "../../pi/models.ts";
import { type Failure, type FailureKind, isTransient } from "../../providers/errors.ts";
import { revisionOf } from "../../stored.ts";
import { oneLine } from "../../text.ts";
import { backoffAfterCancel, backoffAfterFailure } from "../backoff.ts";
import { NO_JOB, type PiWriting, type Writing } from "../state.ts";
import { watchCache } from "./breaks.ts";
import { discard, type EventOf, notify, type Step, statusIn, turnOf } from "./moves.ts";

/** An endpoint takes a moment to notice that our request has ended. */
const MIN_RETRY_DELAY_MS = 100;
/** Pi runs its header hooks for its own requests alone. */
const HEADER_HINT = 'If the gateway needs a header that another extension adds, set "mode": "idle".';
const CANCELLED = "Esc or another extension cancelled the compaction, so the history is untouched. Trying again later.";

/** The summary and the agent got in each other's way, and the task comes first. */
function yieldToAgent(s: Step, kind: FailureKind): void {
	const { model } = s.snapshot;
	const { oneAtATime, job } = s.state;
	const cause = "it competed with the agent";
	if (job.kind === "writing") discard(s, cause);
	if (kind === "rateLimit" && model && !oneAtATime.includes(nameOf(model))) {
		s.state.oneAtATime = [...oneAtATime, nameOf(model)];
		const effect = "so in this session the agent waits for its summaries (blocking mode)";
		notify(s, "warn", `${oneLine(nameOf(model), 80)} refuses a second request at once, ${effect}.`);
	} else if (job.kind === "writing") {
		s.state.backoff = backoffAfterFailure(s.state.backoff, { kind: "outage", cause }, turnOf(s), false);
	}
}

export function afterReply(s: Step, event: EventOf<"replied">): void {
	const { failure } = event;
	if (!failure) watchCache(s, event);
	const { retry, backoff } = s.state;
	const isOurDoing = failure && isTransient(failure) && event.overlapsSummary;
	if (isOurDoing) yieldToAgent(s, failure);
	if (failure === "overflow" && !retry?.isSpent) s.state.backoff = { ...backoff, fullWindowAttemptTurn: undefined };
	const canMend = isOurDoing || failure === "overflow" || failure === "brokenRule";
	if (!failure || !retry?.isSpent) s.state.retry = failure && canMend ? { after: failure, isSpent: false } : undefined;
	s.effects.push({ type: "listen", to: "agent_before_settle", isOn: s.state.retry?.isSpent === false });
}

/** Pi has given up on the run. It goes on if we have removed the cause, or are about to. */
export function beforeSettling(s: Step): void {
	const { retry } = s.state;
	if (!retry || retry.isSpent) return;
	s.state.retry = { ...retry, isSpent: true };
	const afterMs = Math.max(s.snapshot.piSettings.retry.baseDelayMs, MIN_RETRY_DELAY_MS);
	if (isTransient(retry.after)) s.effects.push({ type: "retry", afterMs });
	else if (retry.after === "brokenRule" || statusIn(s).due) s.effects.push({ type: "retry", afterMs: 0 });
}

function backOff(s: Step, job: Writing | PiWriting, failure: Failure): void {
	const before = s.state.backoff;
	const isEarly = job.tokens < job.trigger && before.fullWindowAttemptTurn === undefined;
	const after = job.cause === "size" ? backoffAfterFailure(before, failure, turnOf(s), isEarly) : before;
	s.state.backoff = after;
	const hint = job.kind === "writing" && failure.kind === "rejection" ? ` ${HEADER_HINT}` : "";
	const warn = (next: string): void =>
		notify(s, "warn", `The summary failed: ${failure.cause}. The history is untouched.${hint}${next}`);
	if (job.cause !== "size") warn("");
	if (after.pausedBy && !before.pausedBy) warn(" Paused; /auto-compact on tries again.");
	if (after.transientFailures > 0 && before.transientFailures === 0) warn(" Trying again in a few turns.");
}

function obeyCancel(s: Step): void {
	s.state.backoff = backoffAfterCancel(s.state.backoff, turnOf(s), s.snapshot.settings.debounceTurns);
}

export function afterSummaryFailed(s: Step, { failure, overlapsAgent }: EventOf<"failed">): void {
	const { job } = s.state;
	if (job.kind !== "writing") return;
	if (failure === "cancelled") {
		discard(s, "cancelled");
		obeyCancel(s);
	} else if (overlapsAgent) {
		yieldToAgent(s, failure.kind);
	} else {
		discard(s, "it failed", !isTransient(failure.kind));
		backOff(s, job, failure);
	}
}

/** Pi is not going to do what it was asked. Returns whether it had been asked anything. */
export function endPiJob(s: Step, failure?: Failure): boolean {
	const { job } = s.state;
	if (job.kind !== "piStoring" && job.kind !== "piWriting") return false;
	s.state.job = (job.kind === "piStoring" && job.ready) || NO_JOB;
	if (failure && job.kind === "piWriting") backOff(s, job, failure);
	if (failure && job.kind === "piStoring") s.state.hasPiMissed = true;
	return true;
}

export function afterPiFailed(s: Step, { failure }: EventOf<"piFailed">): void {
	const { job, mode, tracker } = statusIn(s);
	const wasAsked = endPiJob(s, failure === "cancelled" ? undefined : failure);
	if (failure === "cancelled") {
		if (wasAsked || job.kind === "ready") obeyCancel(s);
		if (wasAsked && mode !== "idle") notify(s, "warn", CANCELLED, "cancelled");
	} else if (job.kind === "piStoring") {
		notify(s, "warn", `Pi could not store the summary: ${failure.cause}. It is in force by the next request.`);
	} else if (!wasAsked && revisionOf(tracker.context.pendingCompaction) === "undo") {
		notify(s, "warn", "Pi sees the undone history only after the next reply. /auto-compact now compacts it.");
	}
}
