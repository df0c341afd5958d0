// The moments of a run: its start, before each request, at the end of a turn, and its end.

import { mustBlock } from "../backoff.ts";
import { cutKeeping, maySummarise } from "../cut.ts";
import { statusOf } from "../status.ts";
import { endPiJob } from "./failures.ts";
import { whileIdle } from "./idle.ts";
import { askPiToWrite, discard, type EventOf, type Step, startDigest, startSummary, statusIn, wait } from "./moves.ts";
import { applySummary, canPiStore, hasEnoughHistoryForPi, whyPiCannotCompact } from "./store.ts";

/** Pi's request may get through where ours did not. If this request does not fit, Pi compacts and repeats it. */
function mayPiStillTry(s: Step): boolean {
	const status = statusIn(s);
	const { hasPiFailed, lastFailure } = s.state.backoff;
	const isTransport = lastFailure !== undefined && lastFailure !== "badAnswer";
	const willCome = status.piSettings.isCompactionEnabled && hasEnoughHistoryForPi(status);
	return isTransport && willCome && !hasPiFailed && !status.tracker.hasOverflowed;
}

/** Starts a summary if one is due, and waits for it if the agent must. */
function startAndWait(s: Step, mayWait: boolean): void {
	const status = statusIn(s);
	// Where Pi is to write, it has had its chance by the time the window is full.
	if (status.due === "start" && (!status.isPiWriter || status.isFull)) startSummary(s, "size", status.cut);
	// Pi's own compaction comes between the end of a turn and the request, so by then it has had its chance.
	if (status.due === "digest" && s.event.type === "request" && !mayPiStillTry(s)) startDigest(s, "size", status.cut);
	const { due, job } = statusIn(s);
	if (mayWait && due === "wait" && job.kind === "writing") wait(s, job);
}

/** Pi cannot be asked just before a request. Other extensions may cancel a compaction, so it waits for the turn's end. */
function mayApplyBeforeRequest(s: Step): boolean {
	return statusIn(s).isFull || s.state.hasPiMissed === true || !canPiStore(s, true);
}

function applyBeforeRequest(s: Step): void {
	const { due, job } = statusIn(s);
	if (due === "apply" && job.kind === "ready" && mayApplyBeforeRequest(s)) applySummary(s, job);
}

/** `/auto-compact now` came before any request. */
function startQueued(s: Step): void {
	const status = statusIn(s);
	const { job, tracker, limits, isPiWriter } = status;
	const cut = job.kind === "queued" && !isPiWriter && cutKeeping(tracker, limits.keepTokens, s.drafts);
	if (cut && maySummarise(cut, status)) startSummary(s, "user", cut, job.instructions);
}

export function atRunStart(s: Step): void {
	s.state.backoff = { ...s.state.backoff, fullWindowAttemptTurn: undefined, hasTriedDigest: false };
	// This is the last moment at which the run's first request can get the recall tool.
	applyBeforeRequest(s);
}

export function beforeRequest(s: Step, { mayPiComeNow }: EventOf<"request">): void {
	endPiJob(s, mayPiComeNow ? undefined : { kind: "outage", cause: "Pi did not start it" });
	s.state.isPiWaiting = false;
	const { job, due, mode, ui, isFull, needsRequest, size, limits } = statusIn(s);
	// The break is over, and this server takes one request at a time.
	if (job.kind === "writing" && job.cause === "break" && mode === "blocking") discard(s, "the break was short");
	applyBeforeRequest(s);
	startQueued(s);
	if (due === "apply") s.state.overdue = "apply";
	else if ((needsRequest || due === "start") && size.tokens >= limits.trigger) s.state.overdue = "start";
	// A wait here pays only if the summary can then be used, or if the server takes one request at a time.
	const mayUse = mayApplyBeforeRequest(s);
	if (due === "start" && mode === "blocking" && !mayUse) return;
	// After a model switch the user's prompt goes out at once, beside the new summary.
	const goesBeside = due === "start" && mode === "background" && ui !== "none" && !isFull;
	startAndWait(s, (mayUse || mode === "blocking") && !goesBeside);
}

/** A script's next call can send no summary request before its own first, so this call has to write the summary. */
function isLastChance({ state, snapshot }: Step): boolean {
	return snapshot.ui === "none" && state.overdue === "start";
}

export function atTurnEnd(s: Step, { isGood, goesOn }: EventOf<"turnEnd">): void {
	// A draft on a failed turn would switch off Pi's overflow recovery.
	if (!isGood || s.drafts.some((draft) => draft.type === "compaction")) return;
	const status = statusIn(s);
	const { due, job, mode } = status;
	// Pi's automatic compaction takes no instructions.
	const isQueued = job.kind === "queued" && !job.instructions;
	if (due === "apply" && job.kind === "ready") applySummary(s, job);
	else if (status.tracker.context.pendingCompaction && !status.isHeldByCancel) applySummary(s, undefined);
	else if ((goesOn || isLastChance(s)) && !status.isPiWriter) startAndWait(s, true);
	else if (goesOn && mode === "pi" && (due === "start" || isQueued) && !whyPiCannotCompact(status, true)) {
		askPiToWrite(s, isQueued ? "user" : "size");
	}
}

/** A summary can start before any request, so the end of a turn matters only for waiting and for storing. */
export function needsTurnEnd(s: Step, tokens: number, goesOn: boolean): boolean {
	const { state, snapshot } = s;
	const status = statusOf(state, { ...snapshot, size: { ...snapshot.size, tokens, tokensAtWorst: tokens } });
	const { due, job, limits, mode } = status;
	const isPastTrigger = tokens >= limits.trigger || status.isFull;
	const mayAct =
		job.kind === "queued" || due === "wait" || (isPastTrigger && (due === "start" || job.kind === "writing"));
	const isPending = snapshot.tracker.context.pendingCompaction && !status.isHeldByCancel;
	return isPending || due === "apply" || ((goesOn || isLastChance(s)) && mayAct && mode !== "idle");
}

export function afterRun(s: Step, { isGood, isAborted }: EventOf<"settled">): void {
	endPiJob(s);
	const status = statusIn(s);
	s.state.retry = undefined;
	if (s.state.compactionBlockedBy !== "shell") s.state.compactionBlockedBy = isAborted ? "run" : undefined;
	s.effects.push(
		{ type: "listen", to: "turn_end", isOn: false },
		{ type: "listen", to: "agent_before_settle", isOn: false },
	);
	const mayStart = isGood && !isAborted && status.ui !== "none" && !status.isPiWriter && !mustBlock(s.state.backoff);
	if (mayStart && status.due === "start") startSummary(s, "size", status.cut);
	if (isGood) startQueued(s);
	// Runs that extensions start have no prompt at which Pi could be asked.
	if (s.state.overdue === "apply" && isGood) whileIdle(s);
	s.state.overdue = undefined;
}
