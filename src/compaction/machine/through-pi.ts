// Where Pi's own pipeline has a part: while it is idle, on `now`, and when it compacts by itself.
import { revisionOf } from "../../stored.ts";
import { formatTokens } from "../../text.ts";
import { mayAttemptAtFullWindow } from "../backoff.ts";
import { piWouldCompact, tokensAfter } from "../commit.ts";
import { cutForFullWindow, cutKeeping } from "../cut.ts";
import { commit, discard, type EventOf, type Step, say, start, statusIn, turnOf, wait } from "./moves.ts";

/** When Pi is out of room, our summary serves only if it leaves at most this share. */
const MAX_REMAINING_SHARE = 0.75;
/** Pi comes for a summary within moments, unless a handler before ours is writing one. */
const SLOW_HANDLER_MS = 2000;
const OTHER_SUMMARISER_WARNING =
	'Another extension seems to write summaries too, so some may be paid for twice. To leave the writing to it, set "mode": "idle".';

/** Asks an idle Pi to store a summary that we have, unless it would decline, or a rival would write another. */
function requestPiCompaction(s: Step, revisionId?: string): boolean {
	if (!piWouldCompact(s.snapshot) || s.state.hasOtherSummariser || s.snapshot.tracker.context.hasOtherSummariser)
		return false;
	s.state.piRequest = { at: s.now, revisionId };
	s.effects.push({ type: "askPi" });
	return true;
}

export function noteOtherSummariser(s: Step): void {
	s.state.hasOtherSummariser = true;
	const { mode, whyOff } = statusIn(s);
	if (mode !== "idle" && !whyOff) s.effects.push({ type: "warnOnce", text: OTHER_SUMMARISER_WARNING });
}

/** Pi refuses prompts while it compacts, except in the TUI. Elsewhere it is asked only while we hold the prompt. */
export function whileIdle(s: Step, holdsPrompt: boolean): void {
	const status = statusIn(s);
	const { job, compactionBlockedBy } = s.state;
	const { pendingCompaction } = status.tracker.context;
	const revisionId =
		revisionOf(pendingCompaction) && pendingCompaction?.id !== s.state.piRequest?.revisionId
			? pendingCompaction?.id
			: undefined;
	const isAsked = job.kind === "queued" || (job.kind === "ready" && job.cause === "user") || revisionId;
	if (!status.isIdle || !(holdsPrompt || (!compactionBlockedBy && (status.ui === "tui" || isAsked)))) return;
	if (revisionId && job.kind === "none") {
		requestPiCompaction(s, revisionId);
	} else if (job.kind === "queued") {
		s.state.job = { kind: "none" };
		if (piWouldCompact(status)) start(s, "user", undefined, job.instructions);
	} else if (status.due === "start" && status.mode === "idle") {
		if (piWouldCompact(status)) start(s, "size", undefined);
	} else if (status.due === "commit" && job.kind === "ready" && !job.isPiAsked) {
		s.state.job = { ...job, isPiAsked: requestPiCompaction(s) };
		if (!s.state.job.isPiAsked) commit(s, "applySummary");
	}
}

/** Like `whileIdle`, and tells a user who is waiting for a compaction if Pi will not show one. */
export function deliver(s: Step): void {
	whileIdle(s, false);
	const { job } = s.state;
	const isPutOff = job.kind === "ready" && job.cause === "user" && !job.isPiAsked && s.snapshot.isIdle;
	if (isPutOff) say(s, "answer", "The summary is ready, and takes effect with the next prompt in this session.");
}

/** Returns what the user should be told. */
export function compactNow(s: Step, instructions: string): string | undefined {
	const status = statusIn(s);
	const { job, tracker, limits, isIdle } = status;
	const tooShort = `Nothing is old enough to summarise: the last ${formatTokens(limits.keepTokens)} stay word for word.`;
	if (job.kind === "writing" && !job.cut) return "A compaction is already under way.";
	if (status.mode === "idle") {
		if (!piWouldCompact(status)) return tooShort;
		discard(s, "another compaction");
		s.state.job = { kind: "queued", instructions };
		return isIdle ? undefined : "Compacting when this run has ended (idle mode).";
	}
	if ("cause" in job && !instructions) {
		s.state.job = { ...job, cause: "user" };
		return "Using the summary that is already in hand.";
	}
	const cut = (status.isFull && cutForFullWindow(status, [])) || cutKeeping(tracker, limits.keepTokens, []);
	if (!cut || !status.model) return tooShort;
	discard(s, "a newer summary");
	start(s, "user", cut, instructions);
	return undefined;
}

/** Pi is about to write a summary. It gets ours if that serves, or if its own request could not fit. */
export function beforePiCompacts(s: Step, { isAutomatic, requestTokens }: EventOf<"piCompacting">): void {
	const status = statusIn(s);
	const { job, tracker, limits, size, whyOff } = status;
	const { hasTimedOut } = s.state.backoff;
	const { pendingCompaction } = tracker.context;
	const { piRequest } = s.state;
	const isForRevision = pendingCompaction !== undefined && pendingCompaction.id === piRequest?.revisionId;
	const isOffered = isForRevision || (job.kind === "ready" && job.isPiAsked);
	if (piRequest && isOffered && !isAutomatic && s.now - piRequest.at > SLOW_HANDLER_MS) noteOtherSummariser(s);
	// Pi would build on the summary that it has stored, and the user's correction would be lost.
	const wouldLoseEdit = revisionOf(pendingCompaction) === "edit" && !isOffered && !isAutomatic;
	if (wouldLoseEdit) say(s, "warn", "Your correction had to be stored first. Compact again to build on it.");
	if (isForRevision || wouldLoseEdit) {
		commit(s, "supplyToPi");
		return;
	}
	const isPiRequestTooLarge = isAutomatic && requestTokens > limits.maxRequestTokens;
	const serves =
		job.kind === "ready" &&
		(isAutomatic
			? isPiRequestTooLarge || tokensAfter(job, status) <= size.tokens * MAX_REMAINING_SHARE
			: job.isPiAsked);
	if (serves) commit(s, "supplyToPi");
	else if (isAutomatic && job.kind === "writing" && (isPiRequestTooLarge || !hasTimedOut)) wait(s);
	else if (job.kind !== "queued") discard(s, "another compaction");
	if (!isAutomatic || s.state.job.kind !== "none") return;

	// Switched off, we still answer for a summary of ours that is too large for Pi to carry on from.
	const isOurs =
		status.mode !== "idle" && (!whyOff || (tracker.context.compaction && !tracker.context.foreignCompaction));
	const cut =
		isPiRequestTooLarge &&
		isOurs &&
		mayAttemptAtFullWindow(s.state.backoff, turnOf(s), true) &&
		cutForFullWindow(status, []);
	if (pendingCompaction) {
		commit(s, "supplyToPi");
	} else if (cut) {
		start(s, whyOff ? "user" : "size", cut);
		s.state.backoff = { ...s.state.backoff, fullWindowAttemptTurn: turnOf(s) };
		wait(s);
	}
}
