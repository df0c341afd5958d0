// One step in the making, and the moves that every part of the machine is made of.
import type { SessionBoundaryDraft } from "@earendil-works/pi-coding-agent";
import type { Snapshot } from "../../context/snapshot.ts";
import type { SettingName } from "../../settings/schema.ts";
import { formatTokens } from "../../text.ts";
import type { Cut } from "../cut.ts";
import type { Cause, Effect, Event, State } from "../state.ts";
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
	drafts: readonly SessionBoundaryDraft[];
	now: number;
}

/** A change to one of these is the user's word on when to compact, and outranks what the session has learned. */
const TRIGGER_NAMES: readonly SettingName[] = ["threshold", "maxTokens"];

export const statusIn = (s: Step): Status => statusOf(s.state, s.snapshot, s.drafts);
export const turnOf = (s: Step): number => s.snapshot.tracker.pace.turnsSinceCompaction;

export function choosesTrigger(event: Event): boolean {
	return event.type === "switched" && event.names.some((name) => TRIGGER_NAMES.includes(name));
}

export function say(s: Step, how: "inform" | "answer" | "warn", text: string): void {
	s.effects.push({ type: "say", how, text });
}

/** Without a cut, Pi's own pipeline writes the summary. */
export function start(s: Step, cause: Cause, cut: Cut | undefined, instructions?: string): void {
	const { size, limits, isFull } = statusIn(s);
	s.state.job = { kind: "writing", cause, cut, tokens: size.tokens, trigger: limits.trigger, startedAt: s.now };
	s.state.overlapsSummary = false;
	if (isFull) s.state.backoff = { ...s.state.backoff, fullWindowAttemptTurn: turnOf(s) };
	const { word, mode } = statusIn(s);
	const [tokens, isBackground] = [formatTokens(size.tokens), cause === "size" && mode === "background" && !isFull];
	const how = cause === "break" ? "before the cache expires, in case you come back later" : "in the background";
	const isQuiet = isBackground || word === "preparing";
	say(s, "inform", isQuiet ? `Summarising ${tokens} of context ${how}.` : `Compacting ${tokens} of context.`);
	s.effects.push(cut ? { type: "write", cut, instructions } : { type: "askPi", instructions });
}

export function wait(s: Step, next: Event = s.event): void {
	const { job } = s.state;
	if (job.kind !== "writing") return;
	s.state.job = { ...job, waitingSince: job.waitingSince ?? s.now };
	s.effects.push({ type: "wait" });
	s.next = next;
}

/** What Pi has begun to write cannot be stopped from here. */
export function discard(s: Step, why: string, isWaste = true): void {
	const { job, backoff } = s.state;
	if (job.kind === "writing" && !job.cut) return;
	s.state.job = { kind: "none" };
	if (job.kind !== "writing" && job.kind !== "ready") return;
	s.effects.push({ type: "discard", why, spent: job.kind === "ready" ? job.summary.spent : undefined });
	if (isWaste && job.cause !== "break") s.state.backoff = { ...backoff, wasted: backoff.wasted + 1 };
}

/** A change of tools rewrites the prompt cache, which a commit does anyway. */
export function commit(s: Step, how: "supplyToPi" | "applySummary"): void {
	const { job } = s.state;
	if (job.kind === "ready") s.effects.push({ type: how, job });
	else s.effects.push({ type: "supplyToPi" });
	s.effects.push({ type: "setRecall", isActive: s.snapshot.settings.recall });
	if (how === "applySummary") s.next = s.event.type === "request" ? s.event : { type: "changed" };
}
