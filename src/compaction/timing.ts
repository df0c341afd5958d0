// When to start a summary, and whether the agent may work on beside it.
import type { OtherSummarisers } from "../context/other-summarisers.ts";
import type { Pace } from "../context/pace.ts";
import type { Snapshot } from "../context/snapshot.ts";
import { isSelfHosted } from "../providers/hosts.ts";
import { type Mode, NO_MODEL } from "../settings/schema.ts";
import { NOTES_MS_PER_CHAR, notesCharsAt } from "../summary/notes.ts";

/** Turns are often faster or larger than the mean. */
const SAFETY_FACTOR = 1.5;
/**
 * As a share of the trigger, and the same as the history that is kept by default. All that arrives after the start
 * stays in the context, so a longer head start costs more than a summary that lands a little past the trigger.
 */
export const MAX_HEAD_START_SHARE = 1 / 8;
const MAX_SPACING_TURNS = 16;
/** A script's call that has made fewer replies is likely to exit before a background summary is written. */
const MIN_REPLIES_WITHOUT_UI = 8;

/** How far ahead of the trigger a summary starts. */
export function headStart(trigger: number, pace: Pace): number {
	const summaryMs = pace.summaryMs ?? notesCharsAt(trigger) * NOTES_MS_PER_CHAR;
	// One turn more, because a summary starts only at a boundary.
	const turns = 1 + summaryMs / (pace.msPerTurn.value ?? summaryMs);
	return Math.min(trigger * MAX_HEAD_START_SHARE, SAFETY_FACTOR * turns * (pace.tokensPerTurn.value ?? 0));
}

/** The turns that must pass after a compaction. The number doubles while compactions come back to back. */
export function turnsBetween(debounceTurns: number, pace: Pace): number {
	return Math.max(debounceTurns, Math.min(2 ** pace.backToBack, MAX_SPACING_TURNS));
}

export function mayExitSoon({ ui, repliesInProcess }: Snapshot): boolean {
	return ui === "none" && repliesInProcess < MIN_REPLIES_WITHOUT_UI;
}

export function otherSummariserIn({ tracker, isOtherSummariserInstalled }: Snapshot): OtherSummarisers["evidence"] {
	return tracker.summarisers.evidence ?? (isOtherSummariserInstalled ? "seen" : undefined);
}

/** The mode that the settings ask for, unless another extension writes summaries or the agent has to wait. */
export function modeOf(snapshot: Snapshot, mustWait: boolean): Mode {
	const { settings, model } = snapshot;
	const evidence = otherSummariserIn(snapshot);
	// A summary of ours would throw away what the other extension keeps, so that outranks the setting.
	const isLeftToOther = settings.mode === "auto" ? evidence : evidence === "keepsState" && settings.mode !== "idle";
	if (isLeftToOther) return "pi";
	if (settings.mode !== "auto" && settings.mode !== "background") return settings.mode;
	// A free local server often has one slot, where a background summary would only make the agent queue.
	const isOneSlot = settings.mode === "auto" && model !== undefined && isSelfHosted(model);
	return mustWait || isOneSlot || mayExitSoon(snapshot) || settings.summaryModel === NO_MODEL
		? "blocking"
		: "background";
}
