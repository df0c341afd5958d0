import type { AssistantMessage } from "@earendil-works/pi-ai";

/** A mean that follows about the last fifty samples. */
class RecentMean {
	value: number | undefined;
	private samples = 0;

	add(sample: number): void {
		this.samples = Math.min(this.samples + 1, 50);
		this.value = (this.value ?? 0) + (sample - (this.value ?? 0)) / this.samples;
	}
}

const BACK_TO_BACK_TURNS = 2;

/** How fast the branch grows, and how often it is compacted. */
export class Pace {
	readonly tokensPerTurn = new RecentMean();
	/** Within runs only: the user's time between prompts would make the agent look slow. */
	readonly msPerTurn = new RecentMean();
	turnsSinceCompaction = 0;
	/** Rises with each compaction that follows another at once, and falls with each that does not. */
	backToBack = 0;
	/** How long our summaries take. A slow one counts in full at once, a quick one only by half. */
	summaryMs: number | undefined;
	private runningSince: number | undefined;

	countTurn(reply: AssistantMessage, addedTokens: number): void {
		this.turnsSinceCompaction++;
		this.tokensPerTurn.add(addedTokens);
		if (this.runningSince !== undefined) this.msPerTurn.add(Math.max(1, reply.timestamp - this.runningSince));
		this.runningSince = reply.stopReason === "toolUse" ? reply.timestamp : undefined;
	}

	interrupt(): void {
		this.runningSince = undefined;
	}

	countCompaction(summaryMs: number | undefined): void {
		const followsAtOnce = this.turnsSinceCompaction <= BACK_TO_BACK_TURNS;
		this.backToBack = Math.max(0, this.backToBack + (followsAtOnce ? 1 : -1));
		this.turnsSinceCompaction = 0;
		if (summaryMs !== undefined) this.summaryMs = Math.max(summaryMs, ((this.summaryMs ?? 0) + summaryMs) / 2);
		this.interrupt();
	}
}
