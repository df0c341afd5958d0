// What every step begins with: taking in the branch, and dropping what no longer holds.
import type { CompactionEntry } from "@earendil-works/pi-coding-agent";
import { CUT_ENTRY, compactionRecordOf, revisionOf } from "../../stored.ts";
import { formatTokens } from "../../text.ts";
import { clearedBackoff, NO_BACKOFF } from "../backoff.ts";
import { whyOutdated } from "../cut.ts";
import { type Event, NO_JOB } from "../state.ts";
import { choosesTrigger, discard, notify, type Step, statusIn } from "./moves.ts";

/** A summary begun for a trigger below this share of the new one would leave far too much unsummarised. */
const MIN_SHARE_OF_NEW_TRIGGER = 2 / 3;
/** The same holds for one bought before a break, once the context has grown by this factor. */
const MAX_GROWTH_FACTOR = 1.25;
const EVENTS_BEFORE_TOOLS_ARE_FIXED: readonly Event["type"][] = ["changed", "runStart", "message"];
const MAX_RECALL_REMOVALS = 2;

/** Pi has stored a compaction, and other extensions' handlers are done with it. */
function afterStored(s: Step, entry: CompactionEntry): void {
	const { job } = s.state;
	const record = compactionRecordOf(entry);
	s.state.overdue = undefined;
	if (record && !record.revision) {
		const waitedMs = record.waitingSince ? s.now - record.waitingSince : record.waitedMs;
		s.effects.push({ type: "announce", entry, tokensBefore: record.tokensBefore, waitedMs });
	} else if (!record && job.kind === "piWriting") {
		const waitedMs = s.snapshot.isIdle ? 0 : s.now - job.startedAt;
		s.effects.push({ type: "announce", entry, tokensBefore: job.tokens, waitedMs });
	}
	if (!entry.fromHook && job.kind === "piWriting" && !statusIn(s).isPiWriter) {
		notify(
			s,
			"inform",
			"No other extension wrote that summary, so this one writes them again, and the agent need not wait.",
		);
	}
	// Pi refuses `/compact` while a compaction is the last entry, however much that has brought back.
	if (record?.revision === "undo" && s.snapshot.isIdle) s.effects.push({ type: "append", customType: CUT_ENTRY });
	if (job.kind !== "piWriting" && job.kind !== "piStoring") return;
	Object.assign(s.state, { job: NO_JOB, backoff: NO_BACKOFF, hasPiMissed: false });
}

/** Takes in what has happened to the branch since the last step. */
export function followBranch(s: Step): void {
	const { tracker, settings } = s.snapshot;
	const { compaction: inForce, storedCompaction } = tracker.context;
	const { seen, job } = s.state;
	const isSameBranch = seen?.tracker === tracker;
	const isNew = !isSameBranch || seen.inForce !== inForce;
	const stored = isSameBranch && s.event.type === "piCompacted" ? seen.stored : storedCompaction;
	s.state.seen = { tracker, inForce, stored };
	// Another extension may restore an old list of tools. If it insists, each return of ours would cost the cache.
	const mayReturn =
		EVENTS_BEFORE_TOOLS_ARE_FIXED.includes(s.event.type) && tracker.recallRemovals < MAX_RECALL_REMOVALS;
	if (!settings.recall || (inForce && (isNew || mayReturn)))
		s.effects.push({ type: "setRecall", isActive: settings.recall });
	const record = inForce && compactionRecordOf(inForce);
	// An edit only passes an undo's trigger on, for the next process.
	if (isNew && record?.trigger && (record.revision === "undo" || !isSameBranch)) {
		s.state.raise = { trigger: record.trigger, why: "undo" };
	}
	if (!isSameBranch) {
		s.state.backoff = clearedBackoff(s.state.backoff);
		s.effects.push({ type: "setAlarm", at: Infinity });
	} else if (isNew) {
		if (job.kind === "ready" && job.id === record?.summaryId) s.state.job = NO_JOB;
		const isEditLost = !record && !seen.stored && revisionOf(seen.inForce) === "edit";
		if (isEditLost) notify(s, "warn", "A new summary has replaced your correction. /auto-compact undo brings it back.");
		review(s);
		s.state.backoff = NO_BACKOFF;
		// If this has not made enough room, another may.
		s.state.retry &&= { ...s.state.retry, spent: [] };
	}
	if (isSameBranch && stored && stored !== seen.stored) afterStored(s, stored);
	if (tracker.ready && job.kind === "none") {
		s.state.job = { ...tracker.ready, kind: "ready", previousCompactionId: inForce?.id, waitedMs: 0, isResumed: true };
	}
}

/** Drops a summary that no longer holds or is no longer wanted, ends a pause, and raises the trigger in a loop. */
export function review(s: Step): void {
	const { tracker, size, startAt, limits, whyOff, cache } = statusIn(s);
	const { job, backoff, raise } = s.state;
	if (backoff.pausedBy && size.tokens < limits.trigger) s.state.backoff = { ...backoff, pausedBy: undefined };

	const compactionId = tracker.context.compaction?.id;
	if (!whyOff && tracker.rereading.isLoop && size.tokens >= startAt && raise.compactionId !== compactionId) {
		s.state.raise = { trigger: 2 * Math.max(limits.trigger, size.tokens), why: "loop", compactionId };
		const { trigger } = statusIn(s).limits;
		const text = `The agent keeps reading again what compaction removes, so the trigger rises to ${formatTokens(trigger)} for this session, and further if that goes on. /auto-compact reset takes that back.`;
		if (trigger > limits.trigger) notify(s, "warn", text, "loop");
	}

	if (job.kind !== "writing" && job.kind !== "ready") return;
	const why = whyOutdated(job, tracker.context, s.drafts);
	const isFarOff = Math.max(job.trigger, size.tokens) < statusIn(s).limits.trigger * MIN_SHARE_OF_NEW_TRIGGER;
	const isStale = size.tokens > job.tokens * MAX_GROWTH_FACTOR;
	// A cold cache is reason enough to use it, unless the user has just asked for a later trigger.
	const isCold = job.kind === "ready" && cache.cold && !choosesTrigger(s.event);
	if (why && job.cause === "user")
		notify(s, "warn", `The summary you asked for was dropped: ${why}. /auto-compact now writes a new one.`);
	if (why) discard(s, why);
	else if (job.cause !== "user" && whyOff) discard(s, "switched off");
	else if (job.cause === "size" && isFarOff && !isCold) discard(s, "the trigger was raised");
	else if (job.cause === "break" && isStale && !isCold) discard(s, "the break was short");
}
