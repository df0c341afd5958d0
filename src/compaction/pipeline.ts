// Everything that goes through Pi's own compaction pipeline: the only way to compact while Pi is idle.
import { type CompactionResult, estimateTokens, type SessionBeforeCompactEvent } from "@earendil-works/pi-coding-agent";
import type { Snapshot } from "../context/snapshot.ts";
import type { Host } from "../pi/host.ts";
import { errorText } from "../text.ts";
import { sum } from "../values.ts";
import { announceCompaction, announceStart } from "./announce.ts";
import type { Compactor } from "./compactor.ts";
import { sizesOf, toCompaction } from "./finished.ts";
import { focusOf } from "./summary-request.ts";

/** When Pi is out of room, our summary serves only if it leaves at most this share. */
const MOST_LEFT = 0.75;

/** Pi shows an error when it has nothing to compact by its own `keepRecentTokens`, even with a summary supplied. */
function piWouldCompact({ tracker: { context }, piSettings }: Snapshot): boolean {
	// Pi keeps the message that crosses its limit, so one more must lie before that.
	const [, ...later] = context.items.filter(({ message }) => message.role !== "compactionSummary");
	return (
		sum(later, ({ message }) => estimateTokens(message)) >= piSettings.keepRecentTokens &&
		later.some(({ message }) => message.role !== "toolResult") &&
		context.entries.at(-1)?.type !== "compaction"
	);
}

export class Pipeline {
	private readonly host: Host;
	private readonly compactor: Compactor;
	private running: Promise<unknown> | undefined;
	/** The instructions of an `/auto-compact now` in idle mode, until the run has settled. */
	private requested: string | undefined;

	constructor(host: Host, compactor: Compactor) {
		this.host = host;
		this.compactor = compactor;
	}

	get isRunning(): boolean {
		return this.running !== undefined;
	}

	/** Returns whether Pi has anything to compact. */
	request(instructions: string): boolean {
		if (!piWouldCompact(this.compactor.look())) return false;
		this.requested = instructions;
		return true;
	}

	/** Drops whatever has not reached Pi yet. A compaction of Pi's that has begun cannot be cancelled from here. */
	cancel(): void {
		this.requested = undefined;
		this.compactor.slot.discard("switched off");
	}

	/**
	 * Compacts, if that is due and Pi is idle. Pi refuses prompts meanwhile, except in the TUI, which queues them.
	 * Elsewhere `mayBlockPrompts` is true only while we hold the next prompt ourselves.
	 * Callers share one promise, so prompts that arrive together keep their order.
	 */
	compactIfDue(mayBlockPrompts: boolean): Promise<unknown> | undefined {
		if (this.running || !this.host.ctx.isIdle()) return this.running;
		const status = this.compactor.look();
		const { action } = status.decision;
		const { requested } = this;
		this.requested = undefined;
		const isRequested = requested !== undefined || this.compactor.slot.attempt?.isRequested;
		const isDelegated = requested !== undefined || (status.mode === "idle" && action === "start");
		const isDue = (isDelegated || action === "commit") && (mayBlockPrompts || isRequested);
		if (!isDue || !piWouldCompact(status)) return undefined;
		const work = (): Promise<unknown> => (isDelegated ? this.delegate(status, requested) : this.compact());
		this.running = this.host.lifetime.guard(work).finally(() => {
			this.running = undefined;
		});
		return this.running;
	}

	/** Our summary, if Pi should use it for the compaction that it is about to make. */
	async offer({ reason, signal }: SessionBeforeCompactEvent): Promise<CompactionResult | undefined> {
		const { compactor } = this;
		const { slot } = compactor;
		const isAutomatic = reason !== "manual";
		// Pi would now wait for a summary of its own, and ours has a head start.
		if (isAutomatic) await slot.wait(signal);
		if (this.host.lifetime.isOver) return undefined;
		const status = compactor.look();
		const { state } = slot;
		if (signal.aborted) {
			if (state.phase === "running") compactor.cancel(status);
			return undefined;
		}
		if (state.phase === "ready") {
			const current = sizesOf(state.finished, status);
			const sizes = state.inForce?.sizes ?? current;
			const serves = isAutomatic ? current.after <= sizes.before * MOST_LEFT : this.running !== undefined;
			if (serves) return toCompaction(state.finished, sizes);
		}
		slot.discard("another compaction");
		return undefined;
	}

	private compact(customInstructions?: string): Promise<Error | undefined> {
		return new Promise((resolve) => {
			this.host.ctx.compact({ customInstructions, onComplete: () => resolve(undefined), onError: resolve });
		});
	}

	/** Idle mode: Pi, or whichever extension answers its hook, writes the summary. */
	private async delegate(snapshot: Snapshot, requested: string | undefined): Promise<void> {
		const { host, compactor } = this;
		compactor.slot.discard("another compaction");
		compactor.delegatedSince = Date.now();
		announceStart(host, snapshot.size.tokens, false);
		const error = await this.compact(focusOf(snapshot, requested));
		compactor.delegatedSince = undefined;
		if (host.lifetime.isOver) return;
		const after = compactor.look();
		const entry = after.tracker.context.compaction;
		if (error && /cancelled|abort/i.test(error.message)) compactor.cancel(after);
		else if (error)
			compactor.failed({ isRequested: requested !== undefined, isAheadOfTrigger: false }, errorText(error));
		else if (entry) announceCompaction(host, entry, { before: snapshot.size.tokens, after: after.size.tokens });
	}
}
