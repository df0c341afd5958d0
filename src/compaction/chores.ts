// What must be seen to before any event is handled: taking in the branch, and dropping what no longer holds.

import { isDigest } from "../log/summaries.ts";
import { formatTokens } from "../text.ts";
import { all, type Change, drop, notify, perform, set } from "./change.ts";
import { needsSections } from "./commit.ts";
import { whyOutdated } from "./cut.ts";
import { backoffAfterDigest } from "./failures.ts";
import { type Event, NO_JOB, type Ready, type Writing } from "./state.ts";
import type { Status } from "./status.ts";
import { warningsOn } from "./warnings.ts";

type Chore = (status: Status, event: Event) => Change | undefined;

/** A summary begun for a trigger below this share of the new one would leave far too much unsummarised. */
const MIN_SHARE_OF_NEW_TRIGGER = 2 / 3;
/** The same holds for one bought before a break, once the context has grown by this factor. */
const MAX_GROWTH_FACTOR = 1.25;
const MAX_RECALL_REMOVALS = 2;
const EVENTS_BEFORE_TOOLS_ARE_FIXED: readonly Event["type"][] = ["changed", "prompt", "betweenTurns"];
/** Pi is writing to the session at these anyway. Merely opening one, or trying out a model, must write nothing. */
const EVENTS_THAT_MAY_APPEND: readonly Event["type"][] = [
	"prompt",
	"betweenTurns",
	"request",
	"settled",
	"compactionEnded",
	"piCompacted",
];

/** In order. Each does away with its own cause, so that the next step finds the next. */
const CHORES: readonly Chore[] = [
	storePendingCompaction,
	followBranch,
	storeSections,
	raiseTriggerInLoop,
	takeUpReadySummary,
	dropUselessJob,
	storeReadySummary,
];

export function nextChore(status: Status, event: Event): Change | undefined {
	if (status.seamProblem) return undefined;
	for (const chore of CHORES) {
		const change = chore(status, event);
		if (change) return change;
	}
	return undefined;
}

/** What goes with every event, and does no harm if it is repeated. */
export function upkeep(status: Status, { type }: Event): Change {
	const { view } = status;
	// Without the seam we cannot tell what other extensions keep from the model.
	const isActive = status.settings.recall !== false && !status.seamProblem;
	// Another extension may restore an old list of tools. If it insists, each return of ours would cost the cache.
	const mayReturn = EVENTS_BEFORE_TOOLS_ARE_FIXED.includes(type) && view.recallRemovals < MAX_RECALL_REMOVALS;
	return all(
		(!isActive || (view.context.compaction && mayReturn)) && perform({ type: "setRecall", isActive }),
		type !== "replied" && perform(...warningsOn(status)),
	);
}

/** Choosing one takes back a trigger that a loop or an undo has raised. */
export function choosesTrigger(event: Event): boolean {
	return event.type === "settingsChosen" && (event.names.includes("threshold") || event.names.includes("maxTokens"));
}

/** Formats 2 to 4 could end with a compaction that only a record of ours held. It becomes a real one. */
function storePendingCompaction({ view, isContinuedElsewhere }: Status): Change | undefined {
	const { pending } = view.context;
	return pending && !isContinuedElsewhere
		? perform({ type: "appendCompaction", compaction: pending.entry })
		: undefined;
}

/** Takes in a new branch, or a new compaction on this one. */
function followBranch({ state, view, settings }: Status): Change | undefined {
	const { job, backoff, retry, seen, raise } = state;
	const { compaction } = view.context;
	const isSameBranch = seen?.view === view;
	if (isSameBranch && seen.compaction === compaction) return undefined;
	const own = compaction?.own;
	// An edit only passes an undo's trigger on, for the next process.
	const raised = own?.revision === "undo" || !isSameBranch ? own?.trigger : undefined;
	// The room was for what the undo brought back, and a new summary or another branch no longer holds that.
	const isUndoOver = raise?.why === "undo" && !(isSameBranch && own?.revision);
	return all(
		isUndoOver && set({ raise: undefined }),
		set({
			seen: { view, compaction },
			backoff: isDigest(compaction) ? backoffAfterDigest(backoff) : undefined,
			// If ours has not made enough room, another may. Anyone else's may free nothing, so those tries would never end.
			retry: retry && own ? { ...retry, spent: [] } : retry,
			hasOtherDeclined: false,
		}),
		raised !== undefined && set({ raise: { trigger: raised, why: "undo" } }),
		job.kind === "ready" && job.id === own?.summaryId && set({ job: NO_JOB }),
		compaction && perform({ type: "setRecall", isActive: settings.recall !== false }),
		!isSameBranch && perform({ type: "setAlarm", at: Infinity }),
	);
}

function storeSections(status: Status, { type }: Event): Change | undefined {
	return EVENTS_THAT_MAY_APPEND.includes(type) && needsSections(status)
		? perform({ type: "storeSections" })
		: undefined;
}

function raiseTriggerInLoop({ state, view, meter, size, limits, isOff, urgency }: Status): Change | undefined {
	const compactionId = view.context.compaction?.entry.id;
	if (!meter.rereading.isLoop || isOff || urgency === "none" || state.raise?.compactionId === compactionId)
		return undefined;
	const raised = 2 * Math.max(limits.trigger, size.tokens);
	const trigger = Math.min(raised, limits.hardLimit);
	const text = `The agent keeps re-reading what compaction removes, so it needs more room. This session now compacts at ${formatTokens(trigger)}. To go back, type /auto-compact reset.`;
	return all(
		set({ raise: { trigger: raised, why: "loop", compactionId } }),
		trigger > limits.trigger && notify("warn", text, "loop"),
	);
}

/** One that an earlier process wrote. Where the session has gone on elsewhere, it could not be dropped again. */
function takeUpReadySummary({ state, view, isContinuedElsewhere }: Status): Change | undefined {
	const { ready } = view.summaries;
	if (!ready || state.job.kind !== "none" || isContinuedElsewhere) return undefined;
	return set({
		job: { ...ready, kind: "ready", previousCompactionId: view.context.compaction?.entry.id, waitedMs: 0 },
	});
}

function whyUnwanted({ size, limits, isOff, cache }: Status, job: Writing | Ready, event: Event): string | undefined {
	if (job.cause === "user") return undefined;
	if (isOff) return "auto-compact was switched off";
	// A cold cache is reason enough to use it, unless the user has just asked for a later trigger.
	if (job.kind === "ready" && cache.isCold && !choosesTrigger(event)) return undefined;
	if (job.cause === "break") return size.tokens > job.tokens * MAX_GROWTH_FACTOR ? "the break was short" : undefined;
	return Math.max(job.trigger, size.tokens) < limits.trigger * MIN_SHARE_OF_NEW_TRIGGER
		? "the trigger was raised"
		: undefined;
}

function dropUselessJob(status: Status, event: Event): Change | undefined {
	const { job, compacting } = status.state;
	if (job.kind === "none") return undefined;
	const outdated = whyOutdated(job, status.view.context);
	const why = outdated ?? whyUnwanted(status, job, event);
	if (!why) return undefined;
	// If another extension has answered the compaction that the user asked for, they miss nothing but their corrections.
	const isAnswered =
		(compacting || event.type === "compactionEnded") && status.view.summaries.readyVersions.length === 0;
	const isMissed = outdated && job.cause === "user" && !isAnswered;
	const text = `The summary that you asked for was dropped, because ${why}. For a new one, type /auto-compact now.`;
	return all(drop(status, why), Boolean(isMissed) && notify("warn", text));
}

/** It goes on the branch before anything else is done with it, so that quitting does not waste it. */
function storeReadySummary({ state: { job }, view, isContinuedElsewhere }: Status, event: Event): Change | undefined {
	const isUnstored = job.kind === "ready" && job.id !== view.summaries.ready?.id;
	if (!isUnstored || event.type === "changed" || isContinuedElsewhere) return undefined;
	const { kind, waitedMs, previousCompactionId, ...data } = job;
	return perform({ type: "append", name: "ready", data });
}
