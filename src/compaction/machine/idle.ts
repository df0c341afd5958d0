// What happens between runs, and on `/auto-compact now`.

import { isDigest } from "../../memory/undone.ts";
import { NO_MODEL } from "../../settings/schema.ts";
import { revisionOf } from "../../stored.ts";
import { formatTokens } from "../../text.ts";
import { cutAtSummary, cutForFullWindow, cutKeeping, maySummarise } from "../cut.ts";
import { NO_JOB } from "../state.ts";
import type { Status } from "../status.ts";
import { askPiToWrite, discard, type EventOf, notify, type Step, startSummary, statusIn, wait } from "./moves.ts";
import { applySummary, canPiStore, hasEnoughHistoryForPi } from "./store.ts";

/** Pi's own request passes no redactor, so it stands in for ours only where none is at work. */
function mayPiWrite(status: Status): boolean {
	return hasEnoughHistoryForPi(status) && (status.isPiWriter || !status.tracker.context.hasRedactions);
}

function mustPromptWait({ due, mode, isPiWriter, isFull }: Status): boolean {
	return due === "wait" || (due === "start" && !isPiWriter && (mode === "blocking" || isFull));
}

/** Pi refuses prompts while it compacts, except in the TUI. Elsewhere it is asked only while we hold the prompt. */
export function whileIdle(s: Step): void {
	const status = statusIn(s);
	const { job, due, ui } = status;
	const { pendingCompaction } = status.tracker.context;
	const isByUser = job.kind === "queued" || (job.kind === "ready" && job.cause === "user");
	const isFree =
		!s.state.compactionBlockedBy &&
		(ui === "tui" || isByUser || s.event.type === "settled" || revisionOf(pendingCompaction));
	if (!status.isIdle || !(s.event.type === "prompt" || (isFree && !status.isContinuedElsewhere()))) return;
	if (due === "apply" && job.kind === "ready") {
		applySummary(s, job);
		const isPutOff = isByUser && s.state.job === job && s.event.type !== "prompt";
		if (isPutOff) notify(s, "answer", "The summary is ready, and takes effect with the next prompt in this session.");
	} else if (s.event.type === "prompt" && mustPromptWait(status) && canPiStore(s, false)) {
		if (status.due === "start") startSummary(s, "size", status.cut);
		s.state.isPiWaiting = true;
		s.effects.push({ type: "requestPiCompaction" });
	} else if (pendingCompaction) {
		if (!status.isHeldByCancel) applySummary(s, undefined);
	} else if (job.kind === "queued") {
		if (mayPiWrite(status)) askPiToWrite(s, "user", job.instructions);
		else if (status.isPiWriter) s.state.job = NO_JOB;
	} else if (((due === "start" && status.isPiWriter) || (status.needsRequest && status.isFull)) && mayPiWrite(status)) {
		askPiToWrite(s, "size");
	}
}

/** Returns what the user should be told. */
function startNow(s: Step, instructions: string): string | undefined {
	const status = statusIn(s);
	const { job, tracker, limits, isIdle } = status;
	const tooShort = `Nothing is old enough to summarise: the last ${formatTokens(limits.keepTokens)} stay word for word (keepRecentTokens).`;
	const isAfterDigest = isDigest(tracker.context.compaction) && status.settings.summaryModel !== NO_MODEL;
	if (job.kind === "piWriting" || job.kind === "piStoring") return "A compaction is already under way.";
	if (!status.isPiWriter && (job.kind === "writing" || job.kind === "ready") && !instructions && !isAfterDigest) {
		s.state.job = { ...job, cause: "user" };
		return "Using the summary that was already started.";
	}
	const usualCut = (status.isFull && cutForFullWindow(status, [])) || cutKeeping(tracker, limits.keepTokens, []);
	const cut = usualCut || (isAfterDigest ? cutAtSummary(tracker.context) : undefined);
	const { pendingCompaction } = tracker.context;
	if (status.isPiWriter ? !pendingCompaction && !hasEnoughHistoryForPi(status) : !cut || !status.model) return tooShort;
	discard(s, "a newer summary");
	if (cut && !status.isPiWriter && maySummarise(cut, status)) return void startSummary(s, "user", cut, instructions);
	s.state.job = { kind: "queued", instructions };
	if (pendingCompaction) return "Compacting after the next reply, when Pi has stored your last change.";
	if (!status.isPiWriter && !(isIdle && mayPiWrite(status))) return "Compacting after the next reply.";
	if (isIdle) return undefined;
	return status.mode === "pi" && !instructions
		? "Compacting when this turn has ended."
		: "Compacting when this run has ended.";
}

export function compactNow(s: Step, { instructions }: EventOf<"now">): void {
	s.state.compactionBlockedBy = undefined;
	s.state.backoff = { ...s.state.backoff, cancelled: undefined };
	const answer = startNow(s, instructions);
	if (answer) notify(s, "answer", answer);
	s.next = { type: "idleCheck" };
	// A script would exit before the summary came.
	const { job } = s.state;
	if (job.kind === "writing" && s.snapshot.ui === "none" && s.snapshot.isIdle) wait(s, job, { type: "changed" });
}
