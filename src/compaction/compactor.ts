// Holds the state of compaction, keeps it true to the session, and carries out the policy's decisions.
import type { SessionBoundaryDraft } from "@earendil-works/pi-coding-agent";
import type { Gauge, Snapshot } from "../context/snapshot.ts";
import type { ContextTracker } from "../context/tracker.ts";
import type { Host } from "../pi/host.ts";
import { LiveRequests } from "../pi/live-requests.ts";
import { compactionRecordOf } from "../stored.ts";
import { announceCompaction, announceStart } from "./announce.ts";
import { Backoff } from "./backoff.ts";
import { type Cut, lostBasis, makeCut, worthwhileCut } from "./cut.ts";
import { type Decision, decide, type Progress } from "./decide.ts";
import { type Attempt, sizesOf } from "./finished.ts";
import { Slot } from "./slot.ts";
import { type Boundary, summaryRequestFor } from "./summary-request.ts";
import { headStart, turnsBetween } from "./timing.ts";

export interface Status extends Snapshot {
	decision: Decision;
	/** When the summary now being written was started. */
	busySince: number | undefined;
}

/** What is possible at the moment from which `advance` is called. */
export interface Moment {
	canStart: boolean;
	canWait: boolean;
	boundary?: Boundary;
}

export interface CompactorListener {
	changed(): void;
	summaryReady(): void;
}

/** No summary starts this early. One that finds itself here would leave far too long a tail at the trigger. */
const FAR_FROM_TRIGGER = 2 / 3;

export class Compactor {
	readonly slot: Slot;
	readonly backoff = new Backoff();
	readonly live = new LiveRequests();
	/** Since when Pi's own pipeline has been writing a summary for us. */
	delegatedSince: number | undefined;
	private readonly host: Host;
	private readonly gauge: Gauge;
	private readonly listener: CompactorListener;
	private seen: { tracker: ContextTracker; compactionId: string | undefined } | undefined;

	constructor(host: Host, gauge: Gauge, listener: CompactorListener) {
		this.host = host;
		this.gauge = gauge;
		this.listener = listener;
		this.slot = new Slot(host, {
			ready: () => listener.summaryReady(),
			failed: (attempt, cause) => this.failed(attempt, cause),
		});
	}

	/** Catches up with the session, and says what to do now. `drafts` are other extensions' entries at a boundary. */
	look(drafts: readonly SessionBoundaryDraft[] = []): Status {
		const measured = this.gauge.read();
		this.reconcile(measured, drafts);
		const snapshot = this.withOwnState(measured);
		const { pace, context } = snapshot.tracker;
		const decision = decide({
			...snapshot,
			headStart: headStart(snapshot.limits.trigger, pace),
			turns: pace.turnsSinceCompaction,
			turnsNeeded: turnsBetween(snapshot.settings.debounceTurns, pace),
			followsForeignCompaction: context.foreignCompaction !== undefined,
			progress: this.progress,
			brake: this.backoff.current,
			isWorthCutting: () => worthwhileCut(snapshot) !== undefined,
		});
		return { ...snapshot, decision, busySince: this.delegatedSince ?? this.slot.attempt?.startedAt };
	}

	/** Starts and waits as far as the policy asks and the moment allows. Returns `undefined` if Esc cut in. */
	async advance({ canStart, canWait, boundary }: Moment): Promise<Status | undefined> {
		const { signal } = this.host.ctx;
		// Each failure tightens the brake, so this ends after two attempts at most.
		while (!signal?.aborted && !this.host.lifetime.isOver) {
			const status = this.look(boundary?.entries);
			const { action } = status.decision;
			if (action === "wait" && canWait) {
				this.listener.changed();
				await this.slot.wait(signal);
				if (signal?.aborted && !this.host.lifetime.isOver) this.cancel(status);
				continue;
			}
			const isOursToStart = action === "start" && canStart && status.mode !== "idle";
			const plan = isOursToStart ? worthwhileCut(status, boundary?.entries) : undefined;
			if (!plan || !this.start(plan, status, { boundary })) return status;
		}
		return undefined;
	}

	/** Starts a summary whatever the policy says, or adopts the one in hand. Returns whether there is one. */
	request(instructions: string): boolean {
		const status = this.look();
		const inHand = this.slot.attempt;
		if (inHand && !instructions) {
			inHand.isRequested = true;
			this.host.notices.inform("Using the summary that is already in hand.");
			return true;
		}
		const plan = makeCut(status, 0, []);
		return plan !== undefined && this.start(plan, status, { instructions, isRequested: true });
	}

	/** The user pressed Esc on a summary. */
	cancel({ tracker, settings }: Snapshot): void {
		this.slot.discard("cancelled");
		this.backoff.cancelled(tracker.pace.turnsSinceCompaction, settings.debounceTurns);
	}

	failed({ isRequested, isAheadOfTrigger }: Pick<Attempt, "isRequested" | "isAheadOfTrigger">, cause: string): void {
		const failure = `The summary failed: ${cause}. The history is untouched.`;
		if (isRequested) {
			this.host.notices.warn(failure);
		} else if (this.backoff.failed(`the summary failed (${cause})`, isAheadOfTrigger)) {
			this.host.notices.warn(`${failure} Paused; /auto-compact on tries again.`);
		}
		this.listener.changed();
	}

	private start(
		plan: Cut,
		snapshot: Snapshot,
		{ isRequested = false, ...options }: { boundary?: Boundary; instructions?: string; isRequested?: boolean },
	): boolean {
		const { model, mode, size } = snapshot;
		if (!model) return false;
		const order = summaryRequestFor(plan, { ...snapshot, model }, { ...options, live: this.live });
		this.slot.start(plan, order, snapshot, isRequested);
		announceStart(this.host, size.tokens, mode === "background" && !isRequested);
		return true;
	}

	private get progress(): Progress {
		const { state } = this.slot;
		if (state.phase === "none") return { phase: this.delegatedSince === undefined ? "none" : "delegated" };
		const { isRequested } = state.attempt;
		if (state.phase === "running") return { phase: "running", isRequested };
		return { phase: "ready", isRequested, isInForce: state.inForce !== undefined };
	}

	/** Pi tells us neither of drafts being stored nor of other extensions' edits, so the branch is the only witness. */
	private reconcile({ tracker, size, limits, whyOff }: Snapshot, drafts: readonly SessionBoundaryDraft[]): void {
		const compactionId = tracker.context.compaction?.id;
		if (this.seen?.tracker !== tracker || this.seen.compactionId !== compactionId) {
			this.seen = { tracker, compactionId };
			this.backoff.release();
			this.noticeStored(tracker);
		}
		if (size.tokens < limits.trigger) this.backoff.belowTrigger();

		const { attempt } = this.slot;
		if (!attempt) return;
		const loss = lostBasis(attempt.plan, tracker, drafts);
		const isFarOff = size.tokens < limits.trigger * FAR_FROM_TRIGGER && !this.slot.inForce;
		if (loss) this.slot.discard(loss);
		else if (!attempt.isRequested && (whyOff || isFarOff))
			this.slot.discard(whyOff ? "switched off" : "the trigger moved");
		if (loss === "an edit to the summarised history") this.backoff.edited();
		if (loss && attempt.isRequested) this.host.notices.warn(`The summary you asked for was dropped: ${loss}.`);
	}

	private noticeStored(tracker: ContextTracker): void {
		const id = this.slot.attempt?.id;
		for (const entry of id ? tracker.context.entries : []) {
			const record = compactionRecordOf(entry);
			if (entry.type !== "compaction" || !record || record.summaryId !== id) continue;
			this.slot.stored();
			announceCompaction(this.host, entry, { before: record.tokensBefore, after: record.tokensAfter });
		}
	}

	private withOwnState(snapshot: Snapshot): Snapshot {
		const mode = snapshot.mode === "background" && this.backoff.mustBlock ? "blocking" : snapshot.mode;
		const { state } = this.slot;
		if (state.phase !== "ready" || !state.inForce || state.inForce.lastReply !== snapshot.tracker.lastReply) {
			return { ...snapshot, mode };
		}
		return {
			...snapshot,
			mode,
			size: { ...snapshot.size, tokens: sizesOf(state.finished, snapshot).after, estimated: true },
		};
	}
}
