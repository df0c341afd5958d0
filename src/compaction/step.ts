// One step of the machine in the making. Moves change its state and list effects; only the runner performs them.

import type { FactName } from "../log/facts.ts";
import type { RecordData } from "../log/records.ts";
import { nameOf } from "../messages.ts";
import type { Drafts } from "./cut.ts";
import type { Snapshot } from "./snapshot.ts";
import { type Effect, type Event, NO_JOB, type Origin, type State } from "./state.ts";
import { type Status, statusOf } from "./status.ts";

export interface Result {
	state: State;
	effects: Effect[];
	/** To be stepped once the effects are done, with a new snapshot. */
	next?: Event;
}

export class Step implements Result {
	/** A copy, so a move may assign to it. */
	readonly state: State;
	readonly effects: Effect[] = [];
	next: Event | undefined;
	readonly event: Event;
	readonly snapshot: Snapshot;
	readonly now: number;
	private knownStatus: Status | undefined;

	constructor(state: State, event: Event, snapshot: Snapshot, now: number) {
		this.state = { ...state };
		this.event = event;
		this.snapshot = snapshot;
		this.now = now;
	}

	/** Worked out once. A move that changes the limits steps the event again. */
	get status(): Status {
		this.knownStatus ??= statusOf(this.state, this.snapshot);
		return this.knownStatus;
	}

	get drafts(): Drafts {
		return this.event.type === "turnEnd" ? this.event.drafts : [];
	}

	do(...effects: Effect[]): void {
		this.effects.push(...effects);
	}

	notify(level: "inform" | "answer" | "warn", text: string, onceAs?: string): void {
		this.do({ type: "notify", level, text, onceAs });
	}

	origin(cause: Origin["cause"]): Origin {
		return { cause, tokens: this.snapshot.size.tokens, trigger: this.status.limits.trigger, startedAt: this.now };
	}

	/** Ends the job, if there is one, and records why. */
	discard(ending: Omit<RecordData<"dropped">, "trigger">): void {
		const { job } = this.state;
		if (job.kind === "none") return;
		this.state.job = NO_JOB;
		this.do({ type: "discard", ending: { ...ending, trigger: job.trigger } });
	}

	/** The same for a summary that is no longer wanted. */
	drop(cause: string): void {
		this.discard({ outcome: "dropped", cause });
	}

	learn(lesson: FactName, more: Pick<RecordData<"lesson">, "isCertain" | "isDisproved">): void {
		const { model, isContinuedElsewhere } = this.snapshot;
		if (model && !isContinuedElsewhere())
			this.do({ type: "append", name: "lesson", data: { model: nameOf(model), lesson, ...more } });
	}

	disprove(fact: FactName): void {
		if (this.snapshot.view.facts.sightings(this.snapshot.model, fact) > 0) this.learn(fact, { isDisproved: true });
	}
}
