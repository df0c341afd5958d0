// What every step begins with: taking in the branch, and dropping what no longer holds.
import { compactionRecordOf } from "../../stored.ts";
import { spentOn } from "../../summary/spending.ts";
import { formatTokens } from "../../text.ts";
import { clearedBackoff, NO_BACKOFF } from "../backoff.ts";
import { whyOutdated } from "../cut.ts";
import { storedJob } from "../ready.ts";
import type { Event } from "../state.ts";
import { isStale } from "./breaks.ts";
import { choosesTrigger, discard, type Step, say, statusIn } from "./moves.ts";

/** A summary meant for a trigger this much lower would leave far too long a tail. */
const MIN_SHARE_OF_NEW_TRIGGER = 2 / 3;
/** Pi has not yet settled the tools of the next request. */
const EVENTS_BEFORE_TOOLS_ARE_FIXED: readonly Event["type"][] = ["changed", "runStart", "message"];
const MAX_RECALL_REMOVALS = 2;

/** Takes in what has happened to the branch since the last step. */
export function followBranch(s: Step): void {
	const { tracker, settings } = s.snapshot;
	const { compaction, pendingCompaction, storedCompaction } = tracker.context;
	const { seen, job } = s.state;
	s.state.seen = { tracker, compaction, isSaved: !pendingCompaction };
	const isNew = seen?.tracker !== tracker || seen.compaction !== compaction;
	// Another extension may restore an old list of tools. If it insists, each return would cost the cache.
	const mayReturn =
		EVENTS_BEFORE_TOOLS_ARE_FIXED.includes(s.event.type) && tracker.recallRemovals < MAX_RECALL_REMOVALS;
	if (!settings.recall || (compaction && (isNew || mayReturn))) {
		s.effects.push({ type: "setRecall", isActive: settings.recall });
	}
	const record = compaction && compactionRecordOf(compaction);
	// An edit only passes an undo's trigger on, for the next process.
	if (isNew && record?.trigger && (record.revision === "undo" || seen?.tracker !== tracker)) {
		s.state.raise = { trigger: record.trigger, why: "undo" };
	}
	if (seen?.tracker !== tracker) {
		s.state.backoff = clearedBackoff(s.state.backoff);
		if (!seen && job.kind === "none") s.state.job = storedJob(s.snapshot) ?? job;
		return;
	}
	if (record && !record.revision && storedCompaction && (isNew || !seen.isSaved)) {
		s.effects.push({ type: "announce", entry: storedCompaction, tokensBefore: record.tokensBefore });
	}
	if (!isNew) return;
	const spent = seen.isSaved ? undefined : spentOn(seen.compaction);
	if (spent) s.effects.push({ type: "discard", why: "another compaction", spent });
	if (job.kind === "writing" && !job.cut && storedCompaction) {
		s.effects.push({ type: "announce", entry: storedCompaction, tokensBefore: job.tokens });
		s.state.job = { kind: "none" };
	}
	if (job.kind === "ready" && job.summary.id === record?.summaryId) s.state.job = { kind: "none" };
	if (s.state.job.kind !== "queued") lose(s, "another compaction");
	s.state.backoff = NO_BACKOFF;
}

function lose(s: Step, why: string): void {
	const { job } = s.state;
	if ("cause" in job && job.cause === "user" && job.cut)
		say(s, "warn", `The summary you asked for was dropped: ${why}.`);
	discard(s, why);
}

/** Drops a summary that no longer holds or is no longer wanted, and lets go of brakes that no longer apply. */
export function review(s: Step): void {
	const { tracker, size, startAt, limits, whyOff } = statusIn(s);
	const { job, backoff, loopedAfter } = s.state;
	const compactionId = tracker.context.compaction?.id;
	if (backoff.pausedBy && size.tokens < limits.trigger) s.state.backoff = { ...backoff, pausedBy: undefined };

	const isLooping = !whyOff && tracker.rereading.isLoop && size.tokens >= startAt;
	if (isLooping && loopedAfter !== compactionId) {
		s.state.loopedAfter = compactionId;
		s.state.raise = { trigger: 2 * Math.max(limits.trigger, size.tokens), why: "loop" };
		const { trigger } = statusIn(s).limits;
		const text = `The agent keeps reading again what compaction removes, so the trigger rises to ${formatTokens(trigger)} for this session, and further if that goes on.`;
		if (trigger > limits.trigger) s.effects.push({ type: "warnOnce", text, key: "loop" });
	}

	if (!("cut" in job) || !job.cut) return;
	const loss = whyOutdated(job.cut, tracker, s.drafts);
	const isFarOff = Math.max(job.trigger, size.tokens) < statusIn(s).limits.trigger * MIN_SHARE_OF_NEW_TRIGGER;
	// A cold cache is reason enough to use it, unless the user has just asked for a later trigger.
	const isCold = job.kind === "ready" && s.snapshot.cache.cold && !choosesTrigger(s.event);
	if (loss) lose(s, loss);
	else if (job.cause !== "user" && whyOff) discard(s, "switched off");
	else if (job.cause === "size" && isFarOff && !isCold) discard(s, "the trigger moved");
	else if (job.cause === "break" && !isCold && isStale(job.tokens, size.tokens)) discard(s, "the work went on");
}
