// Where Pi's own pipeline has a part: while it is idle, on `now`, and when it compacts by itself.
import { revisionOf } from "../../stored.ts";
import { formatTokens } from "../../text.ts";
import { hasLastResort } from "../backoff.ts";
import { piWouldCompact, tokensAfter } from "../commit.ts";
import { cutKeeping, urgentCut } from "../cut.ts";
import { commit, discard, type EventOf, type Step, say, start, statusIn, turnOf, wait } from "./moves.ts";

/** When Pi is out of room, our summary serves only if it leaves at most this share. */
const MOST_LEFT = 0.75;
/** Pi comes for a summary within moments, unless a handler before ours is writing one. */
const RIVAL_MS = 2000;
const RIVAL_WARNING =
	'Another extension seems to write summaries too, so some may be paid for twice. To leave the writing to it, set "mode": "idle".';

/** Asks an idle Pi to store a summary that we have, unless it would decline, or a rival would write another. */
function offer(s: Step, revisionId?: string): boolean {
	if (!piWouldCompact(s.snapshot) || s.state.hasRival || s.snapshot.tracker.context.hasRival) return false;
	s.state.offer = { at: s.now, revisionId };
	s.effects.push({ type: "askPi" });
	return true;
}

export function noteRival(s: Step): void {
	s.state.hasRival = true;
	const { mode, whyOff } = statusIn(s);
	if (mode !== "idle" && !whyOff) s.effects.push({ type: "warnOnce", text: RIVAL_WARNING });
}

/** Pi refuses prompts while it compacts, except in the TUI. Elsewhere it is asked only while we hold the prompt. */
export function whileIdle(s: Step, holdsPrompt: boolean): void {
	const status = statusIn(s);
	const { job, hold } = s.state;
	const { unsaved } = status.tracker.context;
	const revisionId = revisionOf(unsaved) && unsaved?.id !== s.state.offer?.revisionId ? unsaved?.id : undefined;
	const isAsked = job.kind === "queued" || (job.kind === "ready" && job.cause === "user") || revisionId;
	if (!status.isIdle || !(holdsPrompt || (!hold && (status.ui === "tui" || isAsked)))) return;
	if (revisionId && job.kind === "none") {
		offer(s, revisionId);
	} else if (job.kind === "queued") {
		s.state.job = { kind: "none" };
		if (piWouldCompact(status)) start(s, "user", undefined, job.instructions);
	} else if (status.due === "start" && status.mode === "idle") {
		if (piWouldCompact(status)) start(s, "size", undefined);
	} else if (status.due === "commit" && job.kind === "ready" && !job.isOffered) {
		s.state.job = { ...job, isOffered: offer(s) };
		if (!s.state.job.isOffered) commit(s, "use");
	}
}

/** Like `whileIdle`, and tells a user who is waiting for a compaction if Pi will not show one. */
export function deliver(s: Step): void {
	whileIdle(s, false);
	const { job } = s.state;
	const isPutOff = job.kind === "ready" && job.cause === "user" && !job.isOffered && s.snapshot.isIdle;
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
	const cut = (status.isFull && urgentCut(status, [])) || cutKeeping(tracker, limits.keepTokens, []);
	if (!cut || !status.model) return tooShort;
	discard(s, "a newer summary");
	start(s, "user", cut, instructions);
	return undefined;
}

/** Pi is about to write a summary. It gets ours if that serves, or if its own request could not fit. */
export function beforePiCompacts(s: Step, { isAutomatic, requestTokens }: EventOf<"piCompacting">): void {
	const status = statusIn(s);
	const { job, tracker, limits, size, whyOff } = status;
	const { hasHung } = s.state.backoff;
	const { unsaved } = tracker.context;
	const { offer } = s.state;
	const isForRevision = unsaved !== undefined && unsaved.id === offer?.revisionId;
	const isOffered = isForRevision || (job.kind === "ready" && job.isOffered);
	if (offer && isOffered && !isAutomatic && s.now - offer.at > RIVAL_MS) noteRival(s);
	// Pi would build on the summary that it has stored, and the user's correction would be lost.
	const wouldLoseEdit = revisionOf(unsaved) === "edit" && !isOffered && !isAutomatic;
	if (wouldLoseEdit) say(s, "warn", "Your correction had to be stored first. Compact again to build on it.");
	if (isForRevision || wouldLoseEdit) {
		commit(s, "hand");
		return;
	}
	const isPiLost = isAutomatic && requestTokens > limits.most;
	const serves =
		job.kind === "ready" &&
		(isAutomatic ? isPiLost || tokensAfter(job, status) <= size.tokens * MOST_LEFT : job.isOffered);
	if (serves) commit(s, "hand");
	else if (isAutomatic && job.kind === "writing" && (isPiLost || !hasHung)) wait(s);
	else if (job.kind !== "queued") discard(s, "another compaction");
	if (!isAutomatic || s.state.job.kind !== "none") return;

	// Switched off, we still answer for a summary of ours that is too large for Pi to carry on from.
	const isOurs =
		status.mode !== "idle" && (!whyOff || (tracker.context.compaction && !tracker.context.foreignCompaction));
	const cut = isPiLost && isOurs && hasLastResort(s.state.backoff, turnOf(s), true) && urgentCut(status, []);
	if (unsaved) {
		commit(s, "hand");
	} else if (cut) {
		start(s, whyOff ? "user" : "size", cut);
		s.state.backoff = { ...s.state.backoff, lastResortAt: turnOf(s) };
		wait(s);
	}
}
