// What a decision of the machine consists of: the fields of the state that change, and the effects for the runner.

import type { RecordData } from "../log/records.ts";
import { type Effect, NO_JOB, type Origin, type State } from "./state.ts";
import type { Status } from "./status.ts";

export interface Change {
	state?: Partial<State>;
	effects?: readonly Effect[];
}

/** These changes as one. Where two set the same field, the later wins. */
export function all(...changes: (Change | undefined | false)[]): Change {
	const given = changes.filter((change) => typeof change === "object");
	return {
		state: Object.assign({}, ...given.map(({ state }) => state)),
		effects: given.flatMap(({ effects = [] }) => effects),
	};
}

export function set(state: Partial<State>): Change {
	return { state };
}

export function perform(...effects: Effect[]): Change {
	return { effects };
}

export function notify(level: "inform" | "answer" | "warn", text: string, onceAs?: string): Change {
	return perform({ type: "notify", level, text, onceAs });
}

export function originOf({ size, limits, now }: Status, cause: Origin["cause"]): Origin {
	return { cause, tokens: size.tokens, trigger: limits.trigger, startedAt: now };
}

/** Ends the job, if there is one, and records why. */
export function discard(
	{ state: { job }, now }: Status,
	ending: Omit<RecordData<"dropped">, "trigger" | "waitedMs">,
): Change | undefined {
	if (job.kind === "none") return undefined;
	const since = job.kind === "writing" ? job.waitingSince : undefined;
	const wait = since === undefined ? {} : { waitedMs: now - since };
	return all(
		set({ job: NO_JOB, hasOtherDeclined: false }),
		perform({ type: "discard", ending: { ...ending, ...wait, trigger: job.trigger } }),
	);
}

/** The same for a summary that is no longer wanted. */
export function drop(status: Status, cause: string): Change | undefined {
	return discard(status, { outcome: "dropped", cause });
}
