// When a summary, a compaction of Pi's or a request of the agent's fails.
import { type Failure, type FailureKind, isTransient, namesRequestsAtOnce } from "../../providers/errors.ts";
import { revisionOf } from "../../stored.ts";
import { backoffAfterCancel, backoffAfterFailure } from "../backoff.ts";
import { NO_JOB, type PiWriting, type Writing } from "../state.ts";
import { watchCache } from "./breaks.ts";
import { discard, disprove, type EventOf, learn, notify, recordEnding, type Step, statusIn, turnOf } from "./moves.ts";

/** An endpoint takes a moment to notice that our request has ended. */
const MIN_RETRY_DELAY_MS = 100;
const PAUSED = "Early compaction is paused until the next compaction; /auto-compact on tries again now.";
const CANCELLED =
	"Esc or another extension cancelled the compaction, so the history is untouched. Trying again in a few turns; /auto-compact off stops that.";

const GO_BACK = " Go back to before that message with /tree.";

/** The summary and the agent got in each other's way, and the task comes first. */
function yieldToAgent(s: Step, failure: Failure): void {
	if (failure.kind === "rateLimit") learn(s, "oneAtATime", { isCertain: namesRequestsAtOnce(failure.cause) });
	if (s.state.job.kind !== "writing") return;
	discard(s, failure, false);
	s.state.backoff = backoffAfterFailure(s.state.backoff, { ...failure, kind: "outage" }, turnOf(s));
}

/** A limit that is met with no second request in flight is not about requests at once. */
function noteLoneFailure(s: Step, { kind }: Failure): void {
	if (kind === "rateLimit") disprove(s, "oneAtATime");
}

function planRetry(s: Step, after: FailureKind | undefined): void {
	const spent = s.state.retry?.spent ?? [];
	const due = after && !spent.includes(after) ? after : undefined;
	if (due === "overflow") s.state.backoff = { ...s.state.backoff, fullWindowAttemptTurn: undefined };
	s.state.retry = { due, spent };
	s.effects.push({ type: "listen", to: "agent_before_settle", isOn: due !== undefined });
}

export function afterReply(s: Step, event: EventOf<"replied">): void {
	const { failure } = event;
	const isOurDoing = failure && isTransient(failure.kind) && event.overlapsSummary;
	if (isOurDoing) yieldToAgent(s, failure);
	else if (failure) noteLoneFailure(s, failure);
	else {
		s.state.retry = undefined;
		watchCache(s, event);
	}
	const canMend = isOurDoing || failure?.kind === "overflow" || failure?.kind === "brokenRule";
	planRetry(s, canMend ? failure.kind : undefined);
}

/** Pi has given up on the run. It goes on if we have removed the cause, or are about to. */
export function beforeSettling(s: Step): void {
	const { due, spent = [] } = s.state.retry ?? {};
	if (!due) return;
	s.state.retry = { spent: [...spent, due] };
	const afterMs = Math.max(s.snapshot.piSettings.retry.baseDelayMs, MIN_RETRY_DELAY_MS);
	if (isTransient(due)) s.effects.push({ type: "retry", afterMs });
	else if (due === "brokenRule" || statusIn(s).due) s.effects.push({ type: "retry", afterMs: 0 });
}

function backOff(s: Step, job: Writing | PiWriting, failure: Failure): void {
	const { kind, cause } = failure;
	const text = `The summary failed: ${cause}. The history is untouched.${kind === "tooLarge" ? GO_BACK : ""}`;
	if (job.cause === "size") s.state.backoff = backoffAfterFailure(s.state.backoff, failure, turnOf(s));
	if (job.cause !== "size") notify(s, "warn", text);
	else if (kind === "tooLarge") notify(s, "warn", text, cause);
	else if (isTransient(kind)) notify(s, "warn", `${text} Trying again in a few turns.`, "passing failure");
	else if (statusIn(s).isFull) notify(s, "warn", text, "lasting failure");
	// The first such failure is tried again within two turns, and is worth no warning yet.
	else if (s.state.backoff.pausedBy) notify(s, "warn", `${text} ${PAUSED}`, "lasting failure");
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
		yieldToAgent(s, failure);
	} else {
		discard(s, failure, !isTransient(failure.kind));
		noteLoneFailure(s, failure);
		backOff(s, job, failure);
	}
}

/** Pi is not going to do what it was asked. Returns whether it had been asked anything. */
export function endPiJob(s: Step, failure?: Failure): boolean {
	const { job } = s.state;
	if (job.kind !== "piStoring" && job.kind !== "piWriting") return false;
	s.state.job = (job.kind === "piStoring" && job.ready) || NO_JOB;
	if (job.kind === "piWriting") recordEnding(s, failure ?? "cancelled");
	if (failure && job.kind === "piWriting") backOff(s, job, failure);
	if (failure && job.kind === "piStoring") s.state.hasPiMissed = true;
	return true;
}

export function afterPiFailed(s: Step, { failure, endsRun }: EventOf<"piFailed">): void {
	const { job, mode, tracker } = statusIn(s);
	if (s.state.isPiWaiting) {
		s.state.isPiWaiting = false;
		if (failure === "cancelled" && job.kind === "writing") obeyCancel(s);
		return;
	}
	s.state.backoff = { ...s.state.backoff, hasPiFailed: true };
	if (endsRun && failure !== "cancelled") planRetry(s, "overflow");
	const wasAsked = endPiJob(s, failure === "cancelled" ? undefined : failure);
	if (failure === "cancelled") {
		if (wasAsked || job.kind === "ready") obeyCancel(s);
		if (wasAsked && mode !== "idle") notify(s, "warn", CANCELLED, "cancelled");
	} else if (job.kind === "piStoring") {
		notify(s, "warn", `Pi could not store the summary: ${failure.cause}. It still applies from the next request.`);
	} else if (!wasAsked && revisionOf(tracker.context.pendingCompaction) === "undo") {
		notify(s, "warn", "/compact cannot see what the undo brought back until the next reply. /auto-compact now can.");
	}
}
