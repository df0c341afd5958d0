// What to do next, and why. The bar's word and the status report print this; nothing derives it again.
import type { ContextSize } from "../context/size.ts";
import type { Mode } from "../settings/schema.ts";
import { formatTokens, plural } from "../text.ts";
import type { Limits } from "./limits.ts";

export type StateWord = "trigger" | "preparing" | "ready" | "compacting" | "off" | "paused";

/** What earlier attempts have done to later ones. */
export type Brake =
	| { kind: "none" }
	/** A summary failed ahead of the trigger, so the next one starts only there. */
	| { kind: "lastChance" }
	| { kind: "paused"; cause: string }
	/** The user pressed Esc. */
	| { kind: "held"; untilTurn: number };

/** The summary in hand. A requested one comes from `/auto-compact now`. */
export type Progress =
	| { phase: "none" }
	| { phase: "running"; isRequested: boolean }
	| { phase: "ready"; isRequested: boolean; isInForce: boolean }
	/** Pi's own pipeline is writing it. */
	| { phase: "delegated" };

export interface Situation {
	size: Pick<ContextSize, "tokens" | "window">;
	limits: Pick<Limits, "trigger" | "ceiling" | "hardLimit">;
	mode: Mode;
	whyOff: string | undefined;
	headStart: number;
	turns: number;
	turnsNeeded: number;
	followsForeignCompaction: boolean;
	progress: Progress;
	brake: Brake;
	/** Asked last, because it walks the context. */
	isWorthCutting(): boolean;
}

/** The moment decides how much of an action is possible: nobody waits after a final answer, for one. */
export interface Decision {
	action: "none" | "start" | "wait" | "commit";
	word?: StateWord;
	reason: string;
}

function whileRunning({ size, limits, mode }: Situation, isRequested: boolean): Decision {
	if (mode === "blocking" && (isRequested || size.tokens >= limits.trigger)) {
		return { action: "wait", word: "compacting", reason: "Writing the summary. In blocking mode the agent waits." };
	}
	const ceiling = formatTokens(limits.ceiling);
	if (size.tokens >= limits.ceiling) {
		return { action: "wait", word: "compacting", reason: `The summary is late, and past ${ceiling} the agent waits.` };
	}
	const reason = `Writing the summary in the background. The agent would wait for it only at ${ceiling}.`;
	return { action: "none", word: isRequested ? "compacting" : "preparing", reason };
}

/** On a small window Pi keeps more than its own limit. It then compacts every turn, and our debounce would never end. */
function isPiStuck({ followsForeignCompaction, mode, size, limits }: Situation): boolean {
	return followsForeignCompaction && mode !== "idle" && size.tokens >= limits.hardLimit;
}

function beforeStart(situation: Situation): Decision {
	const { size, limits, mode, brake, turns } = situation;
	if (situation.whyOff) return { action: "none", word: "off", reason: situation.whyOff };
	if (size.window <= 0) return { action: "none", reason: "The window is unknown until a model has replied." };
	if (brake.kind === "paused") {
		const remedy = "/auto-compact on tries again. Pi's own compaction still guards the window.";
		return { action: "none", word: "paused", reason: `Paused: ${brake.cause}. ${remedy}` };
	}

	const word = size.tokens >= limits.trigger ? "trigger" : undefined;
	const stay = (reason: string): Decision => ({ action: "none", word, reason });
	const startsEarly = mode === "background" && brake.kind !== "lastChance";
	const startAt = limits.trigger - (startsEarly ? situation.headStart : 0);
	if (size.tokens < startAt) {
		if (startsEarly) return stay(`A summary starts in the background at ${formatTokens(startAt)}.`);
		if (mode === "idle") return stay("Pi compacts once a run has ended past the trigger (idle mode).");
		if (mode === "blocking") return stay("The agent waits for a summary at the trigger (blocking mode).");
		return stay("The last summary failed, so the next starts at the trigger.");
	}

	const hurry = "/auto-compact now does it at once.";
	if (brake.kind === "held" && turns < brake.untilTurn) {
		return stay(
			`You cancelled the last attempt; the next comes in ${plural(brake.untilTurn - turns, "turn")}. ${hurry}`,
		);
	}
	if (turns < situation.turnsNeeded && !isPiStuck(situation)) {
		const left = plural(situation.turnsNeeded - turns, "more turn");
		return stay(`Waiting ${left}, to space compactions out (debounceTurns). ${hurry}`);
	}
	if (!situation.isWorthCutting()) return stay("Too little is old enough to summarise; it looks again each turn.");
	const reason = mode === "idle" ? "Pi compacts between runs (idle mode)." : "A summary starts with the next turn.";
	return { action: "start", word, reason };
}

export function decide(situation: Situation): Decision {
	const { progress, size, limits } = situation;
	switch (progress.phase) {
		case "none":
			return beforeStart(situation);
		case "running":
			return whileRunning(situation, progress.isRequested);
		case "delegated":
			return { action: "none", word: "compacting", reason: "Pi is writing the summary (idle mode)." };
		case "ready":
			if (progress.isInForce) return { action: "commit", reason: "The summary is in use; the next reply saves it." };
			return progress.isRequested || size.tokens >= limits.trigger
				? { action: "commit", word: "ready", reason: "The summary is ready, and is in force by the next request." }
				: { action: "none", word: "ready", reason: "The summary is ready, and takes over at the trigger." };
	}
}
