// When to start a summary, and whether the agent may work on beside it.
import type { Pace } from "../context/pace.ts";
import { isSelfHosted, type Served } from "../providers/local.ts";
import type { Mode, Settings } from "../settings/schema.ts";

/** Turns are often faster or larger than the mean. More would cost: what grows after the start is kept and paid for. */
const SAFETY_FACTOR = 1.5;
/** As shares of the trigger. */
export const [USUAL_HEAD_START, MOST_HEAD_START] = [1 / 8, 1 / 4];
const MOST_BACK_OFF_TURNS = 16;

/** How far ahead of the trigger a summary starts. */
export function headStart(trigger: number, pace: Pace): number {
	const { summaryMs } = pace;
	if (summaryMs === undefined) return trigger * USUAL_HEAD_START;
	// One turn more, because a summary starts only at a boundary.
	const turns = 1 + summaryMs / (pace.msPerTurn.value ?? summaryMs);
	return Math.min(trigger * MOST_HEAD_START, SAFETY_FACTOR * turns * (pace.tokensPerTurn.value ?? 0));
}

/** The turns that must pass after a compaction. The number doubles while compactions come back to back. */
export function turnsBetween(debounceTurns: number, pace: Pace): number {
	return Math.max(debounceTurns, Math.min(2 ** pace.backToBack, MOST_BACK_OFF_TURNS));
}

/** A free local server often has one slot, where a background summary would only make the agent queue. */
export function resolveMode(mode: Settings["mode"], model: Served | undefined): Mode {
	if (mode !== "auto") return mode;
	return model && isSelfHosted(model) ? "blocking" : "background";
}
