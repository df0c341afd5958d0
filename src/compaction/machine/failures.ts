// When a summary or a request of the agent's fails.
import { nameOf } from "../../pi/models.ts";
import { type Failure, type FailureKind, isTransient } from "../../providers/errors.ts";
import { oneLine } from "../../text.ts";
import { backoffAfterCancel, backoffAfterFailure } from "../backoff.ts";
import { watchCache } from "./breaks.ts";
import { commit, discard, type EventOf, type Step, say, statusIn, turnOf } from "./moves.ts";

/** An endpoint takes a moment to notice that our request has ended. */
const MIN_RETRY_DELAY_MS = 100;
/** Pi runs its header hooks for its own requests alone. */
const HEADER_HINT = 'If the gateway needs a header that another extension adds, set "mode": "idle".';

/** The summary and the agent got in each other's way, and the task comes first. */
export function yieldToAgent(s: Step, kind: FailureKind): void {
	const { model } = s.snapshot;
	const { oneAtATime } = s.state;
	s.state.overlapsSummary = false;
	if (s.state.job.kind === "writing") discard(s, "it competed with the agent");
	if (kind === "rateLimit" && model && !oneAtATime.includes(nameOf(model))) {
		s.state.oneAtATime = [...oneAtATime, nameOf(model)];
		const name = oneLine(nameOf(model), 80);
		say(
			s,
			"warn",
			`${name} refuses a second request at once, so in this session the agent waits for its summaries (blocking mode).`,
		);
	} else {
		const failure = { kind: "outage", cause: "it competed with the agent" } as const;
		s.state.backoff = backoffAfterFailure(s.state.backoff, failure, turnOf(s), false);
	}
}

export function afterReply(s: Step, { failure, sharesProvider, uncachedCost = 0 }: EventOf<"replied">): void {
	if (!failure) watchCache(s, uncachedCost);
	const { overlapsSummary, retry, backoff } = s.state;
	const isOurDoing = failure && isTransient(failure) && overlapsSummary && sharesProvider;
	if (isOurDoing) yieldToAgent(s, failure);
	if (failure === "overflow" && !retry?.isSpent) s.state.backoff = { ...backoff, fullWindowAttemptTurn: undefined };
	if (!failure) s.state.retry = undefined;
	else if (!retry?.isSpent)
		s.state.retry =
			isOurDoing || failure === "overflow" || failure === "brokenRule" ? { after: failure, isSpent: false } : undefined;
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

/** Without a failure, the user pressed Esc. */
export function afterFailure(s: Step, failure: Failure | undefined): void {
	const { job, backoff } = s.state;
	if (job.kind === "ready" && job.isPiAsked) {
		if (failure)
			say(
				s,
				"warn",
				`Pi could not store the summary: ${failure.cause}. It is in use, and is stored with the next reply.`,
			);
		commit(s, "applySummary");
	}
	if (job.kind !== "writing") return;
	if (job.cut) discard(s, failure ? "it failed" : "cancelled", !failure || !isTransient(failure.kind));
	s.state.job = { kind: "none" };
	if (!failure) {
		s.state.backoff = backoffAfterCancel(s.state.backoff, turnOf(s), s.snapshot.settings.debounceTurns);
		return;
	}
	const hint = job.cut && failure.kind === "rejection" ? ` ${HEADER_HINT}` : "";
	const text = `The summary failed: ${failure.cause}. The history is untouched.${hint}`;
	if (job.cause !== "size") {
		say(s, "warn", text);
		return;
	}
	s.state.backoff = backoffAfterFailure(
		s.state.backoff,
		failure,
		turnOf(s),
		job.tokens < job.trigger && backoff.fullWindowAttemptTurn === undefined,
	);
	if (s.state.backoff.pausedBy && !backoff.pausedBy) say(s, "warn", `${text} Paused; /auto-compact on tries again.`);
	if (s.state.backoff.transientFailures === 1 && backoff.transientFailures === 0)
		say(s, "warn", `${text} Trying again in a few turns.`);
}
