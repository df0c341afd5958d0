// The one way in which a summary, an edit or an undo reaches Pi.
import { estimateTokens } from "@earendil-works/pi-coding-agent";
import type { Snapshot } from "../../context/snapshot.ts";
import { NO_MODEL } from "../../settings/schema.ts";
import { compactionRecordOf, revisionOf, SUMMARY_ENTRY } from "../../stored.ts";
import { sum } from "../../values.ts";
import { mayAttemptAtFullWindow, mustBlock } from "../backoff.ts";
import { toCompaction, tokensAfter } from "../commit.ts";
import { cutForFullWindow, maySummarise, whyOutdated } from "../cut.ts";
import type { PiStoring, Ready } from "../state.ts";
import type { Status } from "../status.ts";
import {
	discard,
	type EventOf,
	notify,
	originOf,
	recordEnding,
	type Step,
	startDigest,
	startSummary,
	statusIn,
	turnOf,
	wait,
} from "./moves.ts";

/**
 * Pi's automatic compaction takes our summary only if that shrinks the context to this share.
 * A smaller gain would soon need another compaction.
 */
const MAX_REMAINING_SHARE = 0.75;

/** Pi fires no event, even with a summary supplied, unless its own `keepRecentTokens` leaves it something to remove. */
export function hasEnoughHistoryForPi({ tracker: { context }, piSettings }: Snapshot): boolean {
	// Pi keeps the message that crosses its limit, so one more must lie before that.
	const [, ...later] = context.messagesInPi.filter(({ role }) => role !== "compactionSummary");
	return (
		sum(later, estimateTokens) >= piSettings.keepRecentTokens &&
		later.some(({ role }) => role !== "toolResult") &&
		context.entries.at(-1)?.id !== context.storedCompaction?.id
	);
}

export function whyPiCannotCompact(
	status: Status,
	isInRun: boolean,
	isLong = hasEnoughHistoryForPi(status),
): string | undefined {
	if (isInRun && !status.piSettings.isCompactionEnabled) return "Pi's compaction.enabled is false";
	if (isInRun && status.isVirtualModel) return "the model is a virtual one";
	return isLong ? undefined : "the history is shorter than Pi's compaction.keepRecentTokens";
}

/** Whether Pi's own compaction can be used to store what we have. If not, that takes a draft. */
export function canPiStore(s: Step, isInRun: boolean): boolean {
	const status = statusIn(s);
	// After a miss the next summary tries Pi again, unless summaries keep being wasted.
	const hasMissed = s.state.hasPiMissed && (status.tracker.context.pendingCompaction || mustBlock(s.state.backoff));
	return !hasMissed && !status.hasOtherSummariser && !whyPiCannotCompact(status, isInRun);
}

function warnOfUnheard(s: Step): void {
	const status = statusIn(s);
	const why = whyPiCannotCompact(status, !status.isIdle);
	if (!why) return;
	const keep = Math.max(1000, Math.floor(status.limits.keepTokens / 1000) * 1000);
	const remedy = !hasEnoughHistoryForPi(status)
		? `set "compaction": { "keepRecentTokens": ${keep} } in Pi's settings`
		: "type /auto-compact save mode=idle";
	notify(
		s,
		"warn",
		`Other extensions are not told of this compaction, as ${why}. If one needs to be, ${remedy}.`,
		"unheard",
	);
}

function supplyToPi(s: Step, ready: Ready | undefined, asked?: PiStoring): void {
	const compaction = ready ? toCompaction(ready, s.snapshot) : s.snapshot.tracker.context.pendingCompaction;
	const record = compaction && compactionRecordOf({ ...compaction, type: "compaction" });
	if (!compaction || !record) return;
	const waitedMs = record.waitedMs + (asked && asked.whoWaits !== "nobody" ? s.now - asked.askedAt : 0);
	const waitingSince = asked?.whoWaits === "agent" ? s.now - waitedMs : undefined;
	const details = {
		...(compaction.details as object),
		earlyCompact: { ...record, waitedMs, waitingSince },
	};
	s.effects.push({ type: "supplyToPi", compaction: { ...compaction, details } });
}

/**
 * Brings the ready summary into force, or else has the pending compaction stored. Pi is asked where it can be,
 * since other extensions then hear of it. Otherwise the end of a turn takes a draft, and at any other moment
 * the summary becomes pending: our requests obey it, and it comes through here again.
 */
export function applySummary(s: Step, ready: Ready | undefined): void {
	const { event, snapshot } = s;
	const isInRun = event.type === "turnEnd" && event.goesOn;
	const isIdle = event.type === "prompt" || event.type === "idleCheck" || event.type === "settled";
	// The trigger rests on an estimate of Pi's count, which may be a turn short.
	const status = statusIn(s);
	const isEarly =
		status.limits.waitsForPi &&
		ready?.cause === "size" &&
		!status.cache.cold &&
		status.size.tokens < status.limits.ceiling;
	if (isEarly && !hasEnoughHistoryForPi(status)) return;
	const canAsk = (ready !== undefined || s.state.job.kind === "none") && canPiStore(s, isInRun);
	if (canAsk && (isInRun || isIdle)) {
		const whoWaits = isInRun ? "agent" : event.type === "prompt" ? "prompt" : "nobody";
		s.state.job = { kind: "piStoring", ready, askedAt: s.now, whoWaits };
		s.effects.push({ type: "requestPiCompaction" });
	} else if (event.type === "turnEnd") {
		// After a run's last reply Pi is asked once it is idle. Sooner, a message from another extension would add a turn.
		if (canAsk) return;
		if (ready?.cause === "size") warnOfUnheard(s);
		supplyToPi(s, ready);
		s.effects.push({ type: "setRecall", isActive: snapshot.settings.recall });
	} else if (ready) {
		if (ready.cause === "size") warnOfUnheard(s);
		s.effects.push({ type: "append", customType: SUMMARY_ENTRY, data: toCompaction(ready, snapshot) });
		s.next = event.type === "request" ? event : { type: "changed" };
	}
}

/** Pi cannot do it if its request would not fit, and should not if it would store an answer that is no summary. */
function writeForPi(s: Step, isPiRequestTooLarge: boolean): void {
	const status = statusIn(s);
	const { tracker, model, settings, whyOff } = status;
	const { backoff } = s.state;
	const isUnwanted = !whyOff && (settings.summaryModel === NO_MODEL || tracker.facts.isSuspected(model, "noSummaries"));
	// Switched off, we still answer for a summary of ours that is too large for Pi to carry on from.
	const mayWrite = !whyOff || (tracker.context.compaction && !tracker.context.foreignCompaction);
	const cut = !status.isPiWriter && (isUnwanted || (isPiRequestTooLarge && mayWrite)) && cutForFullWindow(status, []);
	if (!cut || !maySummarise(cut, status)) return;
	if (!status.lacksWriter && mayAttemptAtFullWindow(backoff, turnOf(s), true)) {
		wait(s, startSummary(s, whyOff ? "user" : "size", cut));
		s.state.backoff = { ...s.state.backoff, fullWindowAttemptTurn: turnOf(s) };
	} else if (isUnwanted && !backoff.hasTriedDigest && (status.lacksWriter || backoff.lastFailure === "badAnswer")) {
		wait(s, startDigest(s, "size", cut));
	}
}

/** Pi's own request holds the history as it is stored, so it must not be sent where another extension hides some. */
function mayLeaveToPi({ cause, route, wasRedacted }: Ready, status: Status, requestTokens: number): boolean {
	const isRedacted = wasRedacted || status.tracker.context.hasRedactions;
	const isUsual = cause !== "user" && route !== "digest" && requestTokens <= status.limits.maxRequestTokens;
	return status.isOtherSummariserInstalled === undefined && isUsual && !isRedacted;
}

/** Our answer would overrule that of a handler before ours, and only this shows whether it gave one. */
function leaveToPi(s: Step): void {
	notify(s, "inform", "Another extension may write summaries. To find out, this one compaction is left to Pi.");
	recordEnding(s, "it was left to Pi, to see whether another extension writes summaries");
	s.state.job = { kind: "piWriting", ...originOf(s, "size") };
}

/** Pi is about to write a summary. It gets ours if we asked, if ours serves, or if its own request could not fit. */
export function beforePiCompacts(
	s: Step,
	{ isAutomatic, requestTokens, hasHandlerRunFirst }: EventOf<"piCompacting">,
): void {
	const status = statusIn(s);
	const { job, tracker, limits, size } = status;
	const { context } = tracker;
	if (job.kind === "piWriting") return;
	if (s.state.isPiWaiting) {
		if (job.kind === "writing") wait(s, job);
		else if (job.kind !== "ready") s.effects.push({ type: "cancelPiCompaction" });
		else {
			s.state.isPiWaiting = false;
			s.state.job = { kind: "piStoring", ready: job, askedAt: s.now, whoWaits: "prompt" };
			s.next = s.event;
		}
		return;
	}
	if (job.kind === "piStoring") {
		// A `turn_end` handler after ours may have edited the history. Pi then writes the summary, as one is due.
		if (job.ready && whyOutdated(job.ready, context, [])) s.state.job = job.ready;
		else if (hasHandlerRunFirst && job.ready && mayLeaveToPi(job.ready, status, requestTokens)) leaveToPi(s);
		else supplyToPi(s, job.ready, job);
		return;
	}
	if (!isAutomatic && revisionOf(context.pendingCompaction) === "edit") {
		// Pi would build on the summary that it has stored, and the user's correction would be lost.
		notify(s, "warn", "Nothing was summarised, as Pi had to store your correction first. Type /compact again.");
		supplyToPi(s, undefined);
		return;
	}
	const isPiRequestTooLarge = isAutomatic && requestTokens > limits.maxRequestTokens;
	const serves = job.kind === "ready" && tokensAfter(job, status) <= size.tokens * MAX_REMAINING_SHARE;
	if (isAutomatic && job.kind === "ready" && (serves || isPiRequestTooLarge || job.route === "digest"))
		supplyToPi(s, job);
	else if (isAutomatic && job.kind === "writing" && (isPiRequestTooLarge || !s.state.backoff.hasTimedOut)) wait(s, job);
	else if (job.kind !== "queued") discard(s, "another compaction came first");
	if (!isAutomatic || s.state.job.kind !== "none") return;

	if (context.pendingCompaction) supplyToPi(s, undefined);
	else writeForPi(s, isPiRequestTooLarge);
}
