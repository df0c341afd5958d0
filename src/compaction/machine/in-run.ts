// Before a request, at the end of a turn and at the end of a run.
import { mustBlock } from "../backoff.ts";
import { statusOf } from "../status.ts";
import { commit, discard, type EventOf, type Step, start, statusIn, wait } from "./moves.ts";

/** Within a run: starts what is due, and waits if the agent is to. Returns whether a summary is due to be committed. */
function advance(s: Step, mayWait: boolean): boolean {
	const status = statusIn(s);
	// Idle mode leaves the writing to Pi, but Pi has had its chance by the time the window is full.
	if (status.due === "start" && (status.mode !== "idle" || status.isFull)) start(s, "size", status.cut);
	if (mayWait && statusIn(s).due === "wait") wait(s);
	return status.due === "commit";
}

export function beforeRequest(s: Step): void {
	const { job } = s.state;
	// The break is over, and this server takes one request at a time.
	if (job.kind === "writing" && job.cause === "break" && statusIn(s).mode === "blocking")
		discard(s, "the work went on");
	const { due, mode, ui, isFull, cache } = statusIn(s);
	s.state.isColdReturn = cache.cold === "expired";
	// After a resume or a model switch the user's prompt goes out at once, beside the new summary.
	const isSpared = due === "start" && mode === "background" && ui !== "none" && !isFull;
	if (advance(s, !isSpared)) commit(s, "applySummary");
	s.state.overlapsSummary = s.state.job.kind === "writing" && !s.next;
}

export function atTurnEnd(s: Step, { isGood, goesOn }: EventOf<"turnEnd">): void {
	// A draft on a failed turn would switch off Pi's overflow recovery.
	if (!isGood || s.drafts.some((draft) => draft.type === "compaction")) return;
	const { due, mode } = statusIn(s);
	const isDue = goesOn && mode !== "idle" ? advance(s, true) : due === "commit";
	if (isDue) commit(s, "supplyToPi");
	else if (s.snapshot.tracker.context.pendingCompaction && !s.next) s.effects.push({ type: "supplyToPi" });
}

/** A summary can start before any request, so the end of a turn matters only for waiting and committing. */
export function needsTurnEnd({ state, snapshot }: Step, tokens: number, goesOn: boolean): boolean {
	const { due, limits, mode, isFull } = statusOf(state, { ...snapshot, size: { ...snapshot.size, tokens } });
	const startsLate = due === "start" && mode !== "idle" && (tokens >= limits.trigger || isFull);
	return (
		Boolean(snapshot.tracker.context.pendingCompaction) ||
		due === "commit" ||
		(goesOn && (due === "wait" || startsLate))
	);
}

export function afterRun(s: Step, { isGood, isAborted }: EventOf<"settled">): void {
	const status = statusIn(s);
	s.state.retry = undefined;
	if (s.state.compactionBlockedBy !== "shell") s.state.compactionBlockedBy = isAborted ? "run" : undefined;
	s.effects.push(
		{ type: "listen", to: "turn_end", isOn: false },
		{ type: "listen", to: "agent_before_settle", isOn: false },
	);
	const mayStart =
		isGood && !isAborted && status.ui !== "none" && status.mode !== "idle" && !mustBlock(s.state.backoff);
	if (mayStart && status.due === "start") start(s, "size", status.cut);
}
