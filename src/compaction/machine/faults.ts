// When a summary or a request of the agent's fails.
import { nameOf } from "../../pi/models.ts";
import { type Fault, type FaultKind, isPassing } from "../../providers/errors.ts";
import { oneLine } from "../../text.ts";
import { afterEsc, afterFault } from "../backoff.ts";
import { watchCache } from "./breaks.ts";
import { commit, discard, type EventOf, type Step, say, statusIn, turnOf } from "./moves.ts";

/** An endpoint takes a moment to notice that our request has ended. */
const LEAST_RETRY_DELAY_MS = 100;
/** Pi runs its header hooks for its own requests alone. */
const HEADER_HINT = 'If the gateway needs a header that another extension adds, set "mode": "idle".';

/** The summary and the agent got in each other's way, and the task comes first. */
export function giveWay(s: Step, kind: FaultKind): void {
	const { model } = s.snapshot;
	const { oneAtATime } = s.state;
	s.state.isBeside = false;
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
		const fault = { kind: "outage", cause: "it competed with the agent" } as const;
		s.state.backoff = afterFault(s.state.backoff, fault, turnOf(s), false);
	}
}

export function afterReply(s: Step, { fault, sharesProvider, uncachedCost = 0 }: EventOf<"replied">): void {
	if (!fault) watchCache(s, uncachedCost);
	const { isBeside, retry, backoff } = s.state;
	const isOurDoing = fault && isPassing(fault) && isBeside && sharesProvider;
	if (isOurDoing) giveWay(s, fault);
	if (fault === "overflow" && !retry?.isSpent) s.state.backoff = { ...backoff, lastResortAt: undefined };
	if (!fault) s.state.retry = undefined;
	else if (!retry?.isSpent)
		s.state.retry =
			isOurDoing || fault === "overflow" || fault === "objection" ? { after: fault, isSpent: false } : undefined;
	s.effects.push({ type: "listen", to: "agent_before_settle", isOn: s.state.retry?.isSpent === false });
}

/** Pi has given up on the run. It goes on if we have removed the cause, or are about to. */
export function beforeSettling(s: Step): void {
	const { retry } = s.state;
	if (!retry || retry.isSpent) return;
	s.state.retry = { ...retry, isSpent: true };
	const afterMs = Math.max(s.snapshot.piSettings.retry.baseDelayMs, LEAST_RETRY_DELAY_MS);
	if (isPassing(retry.after)) s.effects.push({ type: "retry", afterMs });
	else if (retry.after === "objection" || statusIn(s).due) s.effects.push({ type: "retry", afterMs: 0 });
}

/** Without a fault, the user pressed Esc. */
export function afterFailure(s: Step, fault: Fault | undefined): void {
	const { job, backoff } = s.state;
	if (job.kind === "ready" && job.isOffered) {
		if (fault)
			say(
				s,
				"warn",
				`Pi could not store the summary: ${fault.cause}. It is in use, and is stored with the next reply.`,
			);
		commit(s, "use");
	}
	if (job.kind !== "writing") return;
	if (job.cut) discard(s, fault ? "it failed" : "cancelled", !fault || !isPassing(fault.kind));
	s.state.job = { kind: "none" };
	if (!fault) {
		s.state.backoff = afterEsc(s.state.backoff, turnOf(s), s.snapshot.settings.debounceTurns);
		return;
	}
	const hint = job.cut && fault.kind === "rejection" ? ` ${HEADER_HINT}` : "";
	const failure = `The summary failed: ${fault.cause}. The history is untouched.${hint}`;
	if (job.cause !== "size") {
		say(s, "warn", failure);
		return;
	}
	s.state.backoff = afterFault(
		s.state.backoff,
		fault,
		turnOf(s),
		job.tokens < job.trigger && backoff.lastResortAt === undefined,
	);
	if (s.state.backoff.pausedBy && !backoff.pausedBy) say(s, "warn", `${failure} Paused; /auto-compact on tries again.`);
	if (s.state.backoff.faults === 1 && backoff.faults === 0) say(s, "warn", `${failure} Trying again in a few turns.`);
}
