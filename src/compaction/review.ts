// What every step begins with: taking in the branch, and dropping what no longer holds.

import type { Compaction } from "../log/records.ts";
import { isDigest } from "../log/summaries.ts";
import { formatTokens } from "../text.ts";
import { whyOutdated } from "./cut.ts";
import { holdAfterDigest } from "./failures.ts";
import { type Event, NO_JOB, type Ready, type Writing } from "./state.ts";
import type { Step } from "./step.ts";
import { warningsOn } from "./warnings.ts";

/** A summary begun for a trigger below this share of the new one would leave far too much unsummarised. */
const MIN_SHARE_OF_NEW_TRIGGER = 2 / 3;
/** The same holds for one bought before a break, once the context has grown by this factor. */
const MAX_GROWTH_FACTOR = 1.25;
const EVENTS_BEFORE_TOOLS_ARE_FIXED: readonly Event["type"][] = ["changed", "runStart", "message"];
const MAX_RECALL_REMOVALS = 2;

/** Choosing one takes back a trigger that a loop or an undo has raised. */
export function choosesTrigger(event: Event): boolean {
	return event.type === "settingsChosen" && (event.names.includes("threshold") || event.names.includes("maxTokens"));
}

/** Takes in what has happened to the branch since the last step. */
export function followBranch(s: Step): void {
	const { state } = s;
	const { view, settings } = s.snapshot;
	const { compaction: inForce } = view.context;
	const seen = state.seen?.view === view ? state.seen : undefined;
	const isNew = !seen || seen.inForce !== inForce;
	// Other extensions' `session_compact` handlers may still keep the agent waiting, so the announcement comes later.
	const stored = seen && s.event.type === "piCompacted" ? seen.stored : view.context.stored;
	state.seen = { view, inForce, stored };

	// Another extension may restore an old list of tools. If it insists, each return of ours would cost the cache.
	const mayReturn = EVENTS_BEFORE_TOOLS_ARE_FIXED.includes(s.event.type) && view.recallRemovals < MAX_RECALL_REMOVALS;
	if (!settings.recall || (inForce && (isNew || mayReturn))) s.do({ type: "setRecall", isActive: settings.recall });
	const own = inForce?.own;
	// An edit only passes an undo's trigger on, for the next process.
	if (isNew && own?.trigger && (own.revision === "undo" || !seen)) state.raise = { trigger: own.trigger, why: "undo" };
	if (isNew) state.hold = isDigest(inForce) ? holdAfterDigest(state.hold) : undefined;
	if (!seen) s.do({ type: "setAlarm", at: Infinity });
	if (seen && isNew) {
		if (state.job.kind === "ready" && state.job.id === own?.summaryId) state.job = NO_JOB;
		const isEditLost = !own && !seen.stored && seen.inForce?.own?.revision === "edit";
		if (isEditLost) s.notify("warn", "A new summary has replaced your correction. /auto-compact undo brings it back.");
		state.overdue = undefined;
		// If this has not made enough room, another may.
		state.retry &&= { ...state.retry, spent: [] };
	}
	const { ready } = view.summaries;
	if (ready && state.job.kind === "none")
		state.job = { ...ready, kind: "ready", previousCompactionId: inForce?.entry.id, waitedMs: 0 };
	if (seen && stored && stored !== seen.stored) afterStored(s, stored);
}

function afterStored(s: Step, compaction: Compaction): void {
	const { withPi } = s.state;
	const { own } = compaction;
	if (own && !own.revision) {
		const waitedMs = own.waitingSince ? s.now - own.waitingSince : own.waitedMs;
		s.do({ type: "announce", compaction, tokensBefore: own.tokensBefore, waitedMs });
	} else if (!own && withPi?.gets === "nothing") {
		s.do({
			type: "announce",
			compaction,
			tokensBefore: withPi.tokens,
			waitedMs: s.snapshot.isIdle ? 0 : s.now - withPi.startedAt,
		});
		if (!compaction.entry.fromHook && !s.status.isPiWriter && withPi.cause === "size")
			s.notify(
				"inform",
				"No other extension wrote that summary, so this one writes them again, and the agent need not wait.",
			);
	}
	// Pi refuses `/compact` while a compaction is the last entry, however much that has brought back.
	if (own?.revision === "undo" && s.snapshot.isIdle) s.do({ type: "append", name: "cut", data: {} });
	if (withPi) s.state.hasPiMissed = false;
	s.state.withPi = undefined;
}

function whyUnwanted(s: Step, job: Writing | Ready): string | undefined {
	const { size, limits, isOff, cache } = s.status;
	if (job.cause === "user") return undefined;
	if (isOff) return "switched off";
	// A cold cache is reason enough to use it, unless the user has just asked for a later trigger.
	if (job.kind === "ready" && cache.isCold && !choosesTrigger(s.event)) return undefined;
	if (job.cause === "break") return size.tokens > job.tokens * MAX_GROWTH_FACTOR ? "the break was short" : undefined;
	return Math.max(job.trigger, size.tokens) < limits.trigger * MIN_SHARE_OF_NEW_TRIGGER
		? "the trigger was raised"
		: undefined;
}

/** Raises the trigger in a loop, and drops a summary that no longer holds. Returns whether the step must begin again. */
export function review(s: Step): boolean {
	const { state, status } = s;
	const { view, meter, size, limits } = status;
	const compactionId = view.context.compaction?.entry.id;
	if (meter.rereading.isLoop && !status.isOff && status.need !== "none" && state.raise?.compactionId !== compactionId) {
		state.raise = { trigger: 2 * Math.max(limits.trigger, size.tokens), why: "loop", compactionId };
		const trigger = Math.min(state.raise.trigger, limits.hardLimit);
		const text = `The agent keeps reading again what compaction removes, so the trigger rises to ${formatTokens(trigger)} for this session, and further if that goes on. /auto-compact reset takes that back.`;
		if (trigger > limits.trigger) s.notify("warn", text, "loop");
		return true;
	}
	if (s.event.type !== "replied" && s.event.type !== "message") s.do(...warningsOn(status));
	const { job } = state;
	if (job.kind === "none") return false;
	const outdated = whyOutdated(job, view.context, s.drafts);
	if (outdated && job.cause === "user")
		s.notify("warn", `The summary you asked for was dropped: ${outdated}. /auto-compact now writes a new one.`);
	const why = outdated ?? whyUnwanted(s, job);
	if (why) s.drop(why);
	// Where the session has gone on elsewhere nothing can be recorded, and the summary would be taken up again.
	return why !== undefined && !status.isContinuedElsewhere();
}
