// One step in the making, and the moves that every part of the machine is made of.
import type { FactName } from "../../context/facts.ts";
import type { Snapshot } from "../../context/snapshot.ts";
import { nameOf } from "../../pi/models.ts";
import type { Failure } from "../../providers/errors.ts";
import { NO_MODEL, type SettingName } from "../../settings/schema.ts";
import { LESSON_ENTRY, type Lesson } from "../../stored.ts";
import { formatTokens } from "../../text.ts";
import type { Cut, Drafts } from "../cut.ts";
import { type Effect, type Event, NO_JOB, type Origin, type State, type Writing } from "../state.ts";
import { type Status, statusOf } from "../status.ts";

export interface Result {
	state: State;
	effects: Effect[];
	/** To be stepped once the effects are done, with a new snapshot. */
	next?: Event;
}

export type EventOf<Type> = Extract<Event, { type: Type }>;

/** Its `state` is a copy, so a move may assign to it. */
export interface Step extends Result {
	event: Event;
	snapshot: Snapshot;
	drafts: Drafts;
	now: number;
}

/** Choosing one of these takes back a trigger that a loop or an undo has raised. */
const TRIGGER_SETTINGS: readonly SettingName[] = ["threshold", "maxTokens"];

export const statusIn = (s: Step): Status => statusOf(s.state, s.snapshot, s.drafts);
export const turnOf = (s: Step): number => s.snapshot.tracker.pace.turnsSinceCompaction;

export function choosesTrigger(event: Event): boolean {
	return event.type === "settingsChosen" && event.names.some((name) => TRIGGER_SETTINGS.includes(name));
}

export function notify(s: Step, level: "inform" | "answer" | "warn", text: string, onceAs?: string): void {
	s.effects.push({ type: "notify", level, text, onceAs });
}

export function originOf(s: Step, cause: Origin["cause"]): Origin {
	return { cause, tokens: s.snapshot.size.tokens, trigger: statusIn(s).limits.trigger, startedAt: s.now };
}

export function learn(s: Step, lesson: FactName, more: Pick<Lesson, "isCertain" | "isDisproved">): void {
	const { model, isContinuedElsewhere } = s.snapshot;
	if (!model || isContinuedElsewhere()) return;
	s.effects.push({ type: "append", customType: LESSON_ENTRY, data: { model: nameOf(model), lesson, ...more } });
}

export function disprove(s: Step, fact: FactName): void {
	if (s.snapshot.tracker.facts.isSuspected(s.snapshot.model, fact)) learn(s, fact, { isDisproved: true });
}

export function startDigest(s: Step, cause: Origin["cause"], cut: Cut): Writing {
	const job: Writing = { kind: "writing", route: "digest", ...originOf(s, cause), ...cut };
	s.state.job = job;
	s.state.backoff = { ...s.state.backoff, hasTriedDigest: true };
	s.effects.push({ type: "writeSummary", job });
	return job;
}

export function startSummary(s: Step, cause: Origin["cause"], cut: Cut, instructions?: string): Writing {
	const fullWindowAttemptTurn = statusIn(s).isFull ? turnOf(s) : s.state.backoff.fullWindowAttemptTurn;
	s.state.backoff = { ...s.state.backoff, fullWindowAttemptTurn, lastFailure: undefined };
	if (s.snapshot.settings.summaryModel === NO_MODEL) return startDigest(s, cause, cut);
	const job: Writing = { kind: "writing", ...originOf(s, cause), ...cut };
	s.state.job = job;
	const { word, mode, isFull } = statusIn(s);
	const isInBackground = word === "preparing" || (cause === "size" && mode === "background" && !isFull);
	const how = cause === "break" ? "before the cache expires, in case you come back later" : "in the background";
	const tokens = `${formatTokens(job.tokens)} of context`;
	notify(s, "inform", isInBackground ? `Summarising ${tokens} ${how}.` : `Compacting ${tokens}.`);
	s.effects.push({ type: "writeSummary", job, instructions });
	return job;
}

export function askPiToWrite(s: Step, cause: Origin["cause"], instructions?: string): void {
	s.state.job = { kind: "piWriting", ...originOf(s, cause) };
	notify(s, "inform", `Compacting ${formatTokens(s.snapshot.size.tokens)} of context.`);
	s.effects.push({ type: "requestPiCompaction", instructions });
}

/** `next` is stepped once the request has ended. */
export function wait(s: Step, job: Writing, next: Event = s.event): void {
	s.state.job = { ...job, waitingSince: job.waitingSince ?? s.now };
	s.effects.push({ type: "wait", job });
	s.next = next;
}

/** `why`: a failure, Esc, or in words why the summary is no longer wanted. */
export function recordEnding(s: Step, why: Failure | string): void {
	const ending =
		typeof why === "string"
			? ({ outcome: why === "cancelled" ? "cancelled" : "dropped", cause: why } as const)
			: ({ outcome: "failed", failure: why.kind, cause: why.cause } as const);
	s.effects.push({ type: "discard", ending });
}

/** What Pi has been asked to do cannot be stopped from here. */
export function discard(s: Step, why: Failure | string, isWaste = true): void {
	const { job, backoff } = s.state;
	if (job.kind === "queued") s.state.job = NO_JOB;
	if (job.kind !== "writing" && job.kind !== "ready") return;
	s.state.job = NO_JOB;
	recordEnding(s, why);
	if (isWaste && job.cause !== "break") s.state.backoff = { ...backoff, wasted: backoff.wasted + 1 };
}
