// When to start a summary, and whether the agent may work on beside it.
import type { Pace } from "../context/pace.ts";
import type { Mode, Settings } from "../settings/schema.ts";
import type { Prices } from "./cheapest.ts";

/** Turns are often faster or larger than the mean. More would cost: what grows after the start is kept and paid for. */
const SAFETY_FACTOR = 1.5;
const MOST_BACK_OFF_TURNS = 16;

const LOCAL_NAME = /^[^.:]+$|\.(localhost|local|lan|internal|home\.arpa)$/;
const LOCAL_IPV4 =
	/^(0|10|127|169\.254|192\.168|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+)+$/;
const LOCAL_IPV6 = /^\[(::1?\]|f[cd][\da-f]{2}:|fe80:)/;

/** How far ahead of the trigger a summary starts. */
export function headStart(trigger: number, pace: Pace): number {
	const { summaryMs } = pace;
	if (summaryMs === undefined) return trigger / 8;
	// One turn more, because a summary starts only at a boundary.
	const turns = 1 + summaryMs / (pace.msPerTurn.value ?? summaryMs);
	return Math.min(trigger / 4, SAFETY_FACTOR * turns * (pace.tokensPerTurn.value ?? 0));
}

/** The turns that must pass after a compaction. The number doubles while compactions come back to back. */
export function turnsBetween(debounceTurns: number, pace: Pace): number {
	return Math.max(debounceTurns, Math.min(2 ** pace.backToBack, MOST_BACK_OFF_TURNS));
}

function isLocalAddress(url: string): boolean {
	const host = URL.parse(url)?.hostname ?? "";
	return LOCAL_NAME.test(host) || LOCAL_IPV4.test(host) || LOCAL_IPV6.test(host);
}

/** A free local server often has one slot, where a background summary would only make the agent queue. */
export function resolveMode(mode: Settings["mode"], model: { baseUrl: string; cost: Prices } | undefined): Mode {
	if (mode !== "auto") return mode;
	const isFree = !model?.cost.input && !model?.cost.output;
	return isFree && isLocalAddress(model?.baseUrl ?? "") ? "blocking" : "background";
}
