// The life of one summary. There is one slot, so at most one is ever in flight.
import { randomUUID } from "node:crypto";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Snapshot } from "../context/snapshot.ts";
import type { Host } from "../pi/host.ts";
import { unlessAborted } from "../pi/lifetime.ts";
import { NAME } from "../stored.ts";
import { Spending } from "../summary/spending.ts";
import type { SummaryRequest } from "../summary/summariser.ts";
import { errorText } from "../text.ts";
import type { Cut } from "./cut.ts";
import { type Attempt, type Finished, finish, type Sizes } from "./finished.ts";

/** Requests already show the summary, though the session does not hold it yet. */
export interface InForce {
	sizes: Sizes;
	/** The size is of the old context until a reply follows this one. */
	lastReply: AssistantMessage | undefined;
}

export type SlotState =
	| { phase: "none" }
	| { phase: "running"; attempt: Attempt; controller: AbortController; done: Promise<unknown> }
	| { phase: "ready"; attempt: Attempt; finished: Finished; inForce?: InForce };

export interface SlotListener {
	ready(): void;
	failed(attempt: Attempt, cause: string): void;
}

const CONTEXT_CHECK_MS = 500;

export class Slot {
	state: SlotState = { phase: "none" };
	private readonly host: Host;
	private readonly listener: SlotListener;
	private readonly cacheMisses = new Set<string>();

	constructor(host: Host, listener: SlotListener) {
		this.host = host;
		this.listener = listener;
	}

	get attempt(): Attempt | undefined {
		return this.state.phase === "none" ? undefined : this.state.attempt;
	}

	get inForce(): InForce | undefined {
		return this.state.phase === "ready" ? this.state.inForce : undefined;
	}

	start(plan: Cut, order: SummaryRequest, snapshot: Snapshot, isRequested: boolean): void {
		this.discard("a newer summary");
		const attempt: Attempt = {
			id: randomUUID(),
			plan,
			spending: new Spending(),
			startedAt: Date.now(),
			waitedMs: 0,
			isRequested,
			isAheadOfTrigger: snapshot.size.tokens < snapshot.limits.trigger,
		};
		const controller = new AbortController();
		const done = this.host.lifetime.guard(() => this.write(attempt, order, snapshot, controller.signal));
		this.state = { phase: "running", attempt, controller, done };
		this.watchContext(attempt);
	}

	/** Resolves when the running summary has ended, or at once when the signal aborts. */
	async wait(signal: AbortSignal | undefined): Promise<void> {
		if (this.state.phase !== "running") return;
		const { attempt, done } = this.state;
		const since = Date.now();
		await unlessAborted(done, signal);
		attempt.waitedMs += Date.now() - since;
	}

	/** The session holds the summary now, and its cost with it. */
	stored(): void {
		this.state = { phase: "none" };
	}

	discard(why: string): void {
		const { state } = this;
		if (state.phase === "none") return;
		this.state = { phase: "none" };
		if (state.phase === "running") state.controller.abort();
		const spent = state.attempt.spending.total();
		// Pi 1.0.3 has no appendUsage.
		if (spent) this.host.pi.appendUsage?.({ ...spent, kind: `${NAME}:discarded`, note: why });
	}

	/** An SDK session ends without an event. Its context then throws, and that ends ours and the request with it. */
	private watchContext(attempt: Attempt): void {
		this.host.lifetime.after(CONTEXT_CHECK_MS, () => {
			this.host.ctx.isIdle();
			if (this.state.phase === "running" && this.attempt === attempt) this.watchContext(attempt);
		});
	}

	private async write(
		attempt: Attempt,
		order: SummaryRequest,
		{ piSettings, limits }: Snapshot,
		signal: AbortSignal,
	): Promise<void> {
		const { host } = this;
		let finished: Finished;
		try {
			// Loaded on first use, to keep Pi's start short.
			const { writeSummary } = await import("../summary/summariser.ts");
			signal.throwIfAborted();
			const client = { registry: host.ctx.modelRegistry, piSettings, spending: attempt.spending, signal };
			const written = await writeSummary(host, order, client, this.cacheMisses);
			signal.throwIfAborted();
			finished = finish(attempt, written, host.ctx.sessionManager.getBranch(), limits.trigger);
		} catch (error) {
			if (signal.aborted) return;
			this.discard("it failed");
			this.listener.failed(attempt, errorText(error));
			return;
		}
		this.state = { phase: "ready", attempt, finished };
		this.listener.ready();
	}
}
