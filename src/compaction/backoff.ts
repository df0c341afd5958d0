import type { Brake } from "./decide.ts";

const LEAST_TURNS_AFTER_ESC = 3;
const EDITS_TOLERATED = 2;

/** Remembers failures and cancellations since the last compaction, so that attempts stay bounded. */
export class Backoff {
	current: Brake = { kind: "none" };
	private lostToEdits = 0;

	/** An extension that edits old history every turn would outdate every background summary. */
	get mustBlock(): boolean {
		return this.lostToEdits >= EDITS_TOLERATED;
	}

	release(): void {
		this.current = { kind: "none" };
		this.lostToEdits = 0;
	}

	/** Returns whether this failure pauses compaction. */
	failed(cause: string, isAheadOfTrigger: boolean): boolean {
		const hasChanceLeft = isAheadOfTrigger && this.current.kind !== "lastChance";
		this.current = hasChanceLeft ? { kind: "lastChance" } : { kind: "paused", cause };
		return !hasChanceLeft;
	}

	cancelled(turn: number, debounceTurns: number): void {
		this.current = { kind: "held", untilTurn: turn + Math.max(debounceTurns, LEAST_TURNS_AFTER_ESC) };
	}

	edited(): void {
		this.lostToEdits++;
	}

	/** Not a full release: hovering just under the trigger must not buy an early attempt each time. */
	belowTrigger(): void {
		if (this.current.kind === "paused") this.current = { kind: "lastChance" };
	}
}
