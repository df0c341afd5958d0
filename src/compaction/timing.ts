// When to start a summary, and whether the agent may work on beside it.
import type { Pace } from "../context/pace.ts";
import { isSelfHosted, type ModelEndpoint } from "../providers/local.ts";
import type { Mode, Settings } from "../settings/schema.ts";

/** Turns are often faster or larger than the mean. More would cost: what grows after the start is kept and paid for. */
const SAFETY_FACTOR = 1.5;
/** As shares of the trigger. */
export const DEFAULT_HEAD_START_SHARE = 1 / 8;
export const MAX_HEAD_START_SHARE = 1 / 4;
const MAX_SPACING_TURNS = 16;

/** How far ahead of the trigger a summary starts. */
export function headStart(trigger: number, pace: Pace): number {
	const { summaryMs } = pace;
	if (summaryMs === undefined) return trigger * DEFAULT_HEAD_START_SHARE;
	// One turn more, because a summary starts only at a boundary.
	const turns = 1 + summaryMs / (pace.msPerTurn.value ?? summaryMs);
	return Math.min(trigger * MAX_HEAD_START_SHARE, SAFETY_FACTOR * turns * (pace.tokensPerTurn.value ?? 0));
}

/** The turns that must pass after a compaction. The number doubles while compactions come back to back. */
export function turnsBetween(debounceTurns: number, pace: Pace): number {
	return Math.max(debounceTurns, Math.min(2 ** pace.backToBack, MAX_SPACING_TURNS));
}

/** A free local server often has one slot, where a background summary would only make the agent queue. */
export function resolveMode(mode: Settings["mode"], model: ModelEndpoint | undefined): Mode {
	if (mode !== "auto") return mode;
	return model && isSelfHosted(model) ? "blocking" : "background";
}
