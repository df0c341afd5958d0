// Holds the state of compaction, keeps it true to the session, and carries out the policy's decisions.
import type { SessionBoundaryDraft } from "@earendil-works/pi-coding-agent";
import type { Gauge, View } from "../gauge.ts";
import type { Host } from "../host/host.ts";
import type { Ledger } from "../meter/ledger.ts";
import { type Decision, decide, type Progress } from "../policy/decide.ts";
import { headStart, turnsBetween } from "../policy/timing.ts";
import { compactionRecordOf } from "../stored.ts";
import { LiveRequests } from "../summary/live-request.ts";
import { announceCompaction, announceStart } from "./announce.ts";
import { Brakes } from "./brakes.ts";
import { type Attempt, sizesOf } from "./finished.ts";
import { type Boundary, orderFor } from "./order.ts";
import { lostBasis, makePlan, type Plan, worthwhilePlan } from "./plan.ts";
import { Slot } from "./slot.ts";

export interface Outlook extends View {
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
	readonly brakes = new Brakes();
	readonly live = new LiveRequests();
	/** Since when Pi's own pipeline has been writing a summary for us. */
	delegatedSince: number | undefined;
	private readonly host: Host;
	private readonly gauge: Gauge;
	private readonly listener: CompactorListener;
	private seen: { ledger: Ledger; compactionId: string | undefined } | undefined;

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
	look(drafts: readonly SessionBoundaryDraft[] = []): Outlook {
		const measured = this.gauge.read();
		this.reconcile(measured, drafts);
		const view = this.withOwnState(measured);
		const { pace, context } = view.ledger;
		const decision = decide({
			...view,
			headStart: headStart(view.limits.trigger, pace),
			turns: pace.turnsSinceCompaction,
			turnsNeeded: turnsBetween(view.settings.debounceTurns, pace),
			followsForeignCompaction: context.foreignCompaction !== undefined,
			progress: this.progress,
			brake: this.brakes.current,
			isWorthCutting: () => worthwhilePlan(view) !== undefined,
		});
		return { ...view, decision, busySince: this.delegatedSince ?? this.slot.attempt?.startedAt };
	}

	/** Starts and waits as far as the policy asks and the moment allows. Returns `undefined` if Esc cut in. */
	async advance({ canStart, canWait, boundary }: Moment): Promise<Outlook | undefined> {
		const { signal } = this.host.ctx;
		// Each failure tightens the brake, so this ends after two attempts at most.
		while (!signal?.aborted && !this.host.lifetime.isOver) {
			const outlook = this.look(boundary?.entries);
			const { action } = outlook.decision;
			if (action === "wait" && canWait) {
				this.listener.changed();
				await this.slot.wait(signal);
				if (signal?.aborted && !this.host.lifetime.isOver) this.cancel(outlook);
				continue;
			}
			const isOursToStart = action === "start" && canStart && outlook.mode !== "idle";
			const plan = isOursToStart ? worthwhilePlan(outlook, boundary?.entries) : undefined;
			if (!plan || !this.start(plan, outlook, { boundary })) return outlook;
		}
		return undefined;
	}

	/** Starts a summary whatever the policy says, or adopts the one in hand. Returns whether there is one. */
	request(instructions: string): boolean {
		const outlook = this.look();
		const inHand = this.slot.attempt;
		if (inHand && !instructions) {
			inHand.isRequested = true;
			this.host.notices.inform("Using the summary that is already in hand.");
			return true;
		}
		const plan = makePlan(outlook, 0, []);
		return plan !== undefined && this.start(plan, outlook, { instructions, isRequested: true });
	}

	/** The user pressed Esc on a summary. */
	cancel({ ledger, settings }: View): void {
		this.slot.discard("cancelled");
		this.brakes.cancelled(ledger.pace.turnsSinceCompaction, settings.debounceTurns);
	}

	failed({ isRequested, isAheadOfTrigger }: Pick<Attempt, "isRequested" | "isAheadOfTrigger">, cause: string): void {
		const failure = `The summary failed: ${cause}. The history is untouched.`;
		if (isRequested) {
			this.host.notices.warn(failure);
		} else if (this.brakes.failed(`the summary failed (${cause})`, isAheadOfTrigger)) {
			this.host.notices.warn(`${failure} Paused; /auto-compact on tries again.`);
		}
		this.listener.changed();
	}

	private start(
		plan: Plan,
		view: View,
		{ isRequested = false, ...options }: { boundary?: Boundary; instructions?: string; isRequested?: boolean },
	): boolean {
		const { model, mode, reading } = view;
		if (!model) return false;
		const order = orderFor(plan, { ...view, model }, { ...options, live: this.live });
		this.slot.start(plan, order, view, isRequested);
		announceStart(this.host, reading.tokens, mode === "background" && !isRequested);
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
	private reconcile({ ledger, reading, limits, whyOff }: View, drafts: readonly SessionBoundaryDraft[]): void {
		const compactionId = ledger.context.compaction?.id;
		if (this.seen?.ledger !== ledger || this.seen.compactionId !== compactionId) {
			this.seen = { ledger, compactionId };
			this.brakes.release();
			this.noticeStored(ledger);
		}
		if (reading.tokens < limits.trigger) this.brakes.belowTrigger();

		const { attempt } = this.slot;
		if (!attempt) return;
		const loss = lostBasis(attempt.plan, ledger, drafts);
		const isFarOff = reading.tokens < limits.trigger * FAR_FROM_TRIGGER && !this.slot.inForce;
		if (loss) this.slot.discard(loss);
		else if (!attempt.isRequested && (whyOff || isFarOff))
			this.slot.discard(whyOff ? "switched off" : "the trigger moved");
		if (loss === "an edit to the summarised history") this.brakes.edited();
		if (loss && attempt.isRequested) this.host.notices.warn(`The summary you asked for was dropped: ${loss}.`);
	}

	private noticeStored(ledger: Ledger): void {
		const id = this.slot.attempt?.id;
		for (const entry of id ? ledger.context.entries : []) {
			const record = compactionRecordOf(entry);
			if (entry.type !== "compaction" || !record || record.summaryId !== id) continue;
			this.slot.stored();
			announceCompaction(this.host, entry, { before: record.tokensBefore, after: record.tokensAfter });
		}
	}

	private withOwnState(view: View): View {
		const mode = view.mode === "background" && this.brakes.mustBlock ? "blocking" : view.mode;
		const { state } = this.slot;
		if (state.phase !== "ready" || !state.inForce || state.inForce.lastReply !== view.ledger.lastReply) {
			return { ...view, mode };
		}
		return {
			...view,
			mode,
			reading: { ...view.reading, tokens: sizesOf(state.finished, view).after, estimated: true },
		};
	}
}
