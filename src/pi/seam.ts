// The one place where we reach past Pi's extension API. That API cannot compact between two turns, cannot send a request
// through other extensions' hooks, and gives a handler a place in line that depends on the load order. So we take hold
// of the running `AgentSession`, check that it has all that `MEMBERS` lists, and call or wrap those by name.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ProviderHeaders, ProviderResponse } from "@earendil-works/pi-ai";
import {
	AgentSession,
	type AgentSessionEvent,
	type CompactionEntry,
	type CompactionResult,
	type ExtensionAPI,
	type ExtensionContext,
	type ExtensionError,
	type ExtensionRunner,
	type SessionBeforeCompactEvent,
	type SessionBeforeCompactResult,
	VERSION,
} from "@earendil-works/pi-coding-agent";

/** By the object that has them. docs/architecture.md says what each is for. */
export const MEMBERS = {
	session: [
		"_prepareRun",
		"_compactBeforeNextAssistantResponse",
		"_runAutoCompaction",
		"_runDefaultCompaction",
		"_autoCompactionAbortController",
		"_resolveIdleWaitIfIdle",
		"_emit",
		"refreshContext",
		"isCompacting",
	],
	extensionRunner: [
		"emit",
		"emitContext",
		"emitBeforeProviderRequest",
		"emitBeforeProviderHeaders",
		"emitError",
		"createContext",
		"hasHandlers",
	],
	sessionManager: ["appendCompaction"],
	settingsManager: ["getCompactionSettings"],
} as const;

type Reason = SessionBeforeCompactEvent["reason"];
type CompactionEnd = Extract<AgentSessionEvent, { type: "compaction_end" }>;

/** The session, with the private members that we use. */
type Internals = Pick<AgentSession, keyof AgentSession> & {
	_prepareRun(...args: unknown[]): Promise<unknown>;
	_compactBeforeNextAssistantResponse(...args: unknown[]): Promise<unknown>;
	_runAutoCompaction(reason: Reason, willRetry: boolean): Promise<boolean>;
	_runDefaultCompaction(preparation: unknown, model: unknown, focus?: string, ...rest: unknown[]): Promise<unknown>;
	_autoCompactionAbortController: AbortController | undefined;
	_resolveIdleWaitIfIdle(): void;
	_emit(event: AgentSessionEvent): void;
};

/** Where Pi now calls us. None of these may reject, as that would end the run. */
export interface SeamListener {
	/** A run has begun, and neither its prompt nor any `before_agent_start` handler has been seen to. */
	beforeRun(): Promise<void>;
	/** A turn is stored, with all that other extensions added to it, and another will follow. */
	betweenTurns(): Promise<void>;
	/** Stands around all `context` and `context_with_system` handlers. `messages` is Pi's own list. */
	aroundContextHandlers(messages: AgentMessage[], run: Handlers<AgentMessage[]>): Promise<AgentMessage[]>;
	/** Stands around all `before_provider_request` handlers, for every request but our own. */
	aroundRequestHandlers(payload: unknown, run: Handlers<unknown>): Promise<unknown>;
	providerResponded(status: number): void;
	/** Pi is compacting, and no other extension has cancelled that or given a summary. */
	summaryWanted(event: SessionBeforeCompactEvent): Promise<SessionBeforeCompactResult | undefined>;
	/** Pi is about to store a summary that another extension gave, or to write one itself. */
	beforeForeignSummary(): Promise<void>;
}

export type Handlers<Value> = (value: Value) => Promise<Value>;

export interface CompactionOptions {
	reason: "manual" | "threshold";
	/** For whoever writes the summary, if we do not. */
	instructions: string;
	/** In place of Pi's setting. It decides the `preparation` that other extensions get. */
	keepRecentTokens: number;
	/** At a full window the run cannot go on without the compaction. Esc still cancels it. */
	ignoresCancel: boolean;
	isWithinTurn: boolean;
}

/** `withdrawn`: we cancelled it ourselves. */
export type CompactionEnding = "stored" | "nothingToCompact" | "withdrawn" | "cancelled" | { error: string };

/** Other extensions' handlers, run for a request of our own. Each method throws if one of the handlers does. */
export interface HookRun {
	messages: Handlers<AgentMessage[]>;
	headers: Handlers<ProviderHeaders>;
	payload: Handlers<unknown>;
	response(response: ProviderResponse): Promise<void>;
}

/** A compaction that we have started, until Pi says that it has ended. */
interface Started extends Partial<CompactionOptions> {
	ending: CompactionEnding;
	isWithdrawn?: boolean;
	/** Pi's context will change no more, though handlers may still be hearing of it. */
	settled: PromiseWithResolvers<void>;
}

/** Replaces a method of this one object. Returns what puts it back, or disarms it if somebody has wrapped it since. */
function wrap<Target extends object, Name extends keyof Target>(
	target: Target,
	name: Name,
	around: (original: Target[Name]) => Target[Name],
): () => void {
	type Method = (...args: unknown[]) => unknown;
	const own = Object.getOwnPropertyDescriptor(target, name);
	const original = (target[name] as Method).bind(target);
	let current = around(original as Target[Name]) as Method;
	const wrapper: Method = (...args) => current(...args);
	target[name] = wrapper as Target[Name];
	return () => {
		current = original;
		if (target[name] !== wrapper) return;
		if (own) Object.defineProperty(target, name, own);
		else delete target[name];
	};
}

/** `ctx.getContextUsage()` calls the session's method of that name, so for one call that method tells us its `this`. */
function sessionBehind(ctx: ExtensionContext): Internals | undefined {
	const prototype = AgentSession?.prototype;
	const original = prototype?.getContextUsage;
	if (!original) return undefined;
	let session: unknown;
	prototype.getContextUsage = function (this: AgentSession) {
		session = this;
		return undefined;
	};
	try {
		ctx.getContextUsage();
	} finally {
		prototype.getContextUsage = original;
	}
	return session as Internals | undefined;
}

function missingIn(session: Internals): string[] {
	return Object.entries(MEMBERS).flatMap(([holder, names]) => {
		const object: unknown = holder === "session" ? session : Reflect.get(session, holder);
		return names.filter((name) => !(name in Object(object))).map((name) => `${holder}.${name}`);
	});
}

function problemWith(session: Internals | undefined): string | undefined {
	const effect = "Early compaction is off, and Pi compacts as it does on its own.";
	if (!session) {
		const cause = "This extension cannot reach Pi's session, as happens when a program holds two copies of Pi.";
		return `${cause} ${effect} Let Pi load the extension by its path, or keep one copy with npm dedupe.`;
	}
	const missing = missingIn(session);
	if (missing.length === 0) return undefined;
	const cause = `Pi ${VERSION} lacks ${missing.join(" and ")}, which this extension needs.`;
	return `${cause} ${effect} Update pi-early-compact, or go back to the Pi that you had before.`;
}

/** Pi calls these three of the runner's methods only if some extension has a handler for the event. */
export function listenForSeam(pi: ExtensionAPI): void {
	pi.on("session_before_compact", () => {});
	pi.on("before_provider_request", () => {});
	pi.on("after_provider_response", () => {});
}

export class Seam {
	/** What is wrong with this Pi, and what to do about it. If so, nothing is wrapped, and each call throws this. */
	readonly problem: string | undefined;
	private readonly found: Internals | undefined;
	private readonly isTui: boolean;
	private started: Started | undefined;
	/** We have given a summary to a compaction that Pi began by itself. */
	private hasAnswered = false;
	/** The last compaction that we began was cancelled. */
	private wasCancelled = false;
	private readonly runSignal: () => AbortSignal | undefined;
	private unwraps: (() => void)[] = [];
	/** The runner as it was before we wrapped it, so that our own requests are not taken for the agent's. */
	private plainRunner: ExtensionRunner | undefined;

	constructor(ctx: ExtensionContext) {
		this.found = sessionBehind(ctx);
		this.problem = problemWith(this.found);
		this.isTui = ctx.mode === "tui";
		this.runSignal = () => ctx.signal;
	}

	private get session(): Internals {
		if (this.problem || !this.found) throw new Error(this.problem);
		return this.found;
	}

	get isCompacting(): boolean {
		return !this.problem && this.session.isCompacting;
	}

	/** For `session_compact_failed`, which says the same whether Esc or an extension has cancelled. */
	get wasCancelledByUser(): boolean {
		return !this.problem && this.session._autoCompactionAbortController?.signal.aborted === true;
	}

	/** We have no such handler ourselves, so any is another extension's. */
	get hasContextHandlers(): boolean {
		return (
			!this.problem &&
			["context", "context_with_system"].some((event) => this.session.extensionRunner.hasHandlers(event))
		);
	}

	attach(listener: SeamListener): void {
		if (this.problem) return;
		const { session } = this;
		const runner = session.extensionRunner;
		const { emit, emitContext, emitBeforeProviderRequest } = runner;
		this.plainRunner = Object.assign(Object.create(runner), { emit, emitContext, emitBeforeProviderRequest });
		// Pi starts a run even while an automatic compaction is under way, so the run waits for ours here.
		const precededBy =
			(work: () => Promise<void>) =>
			(original: Internals["_prepareRun"]) =>
			async (...args: unknown[]): Promise<unknown> => {
				await this.started?.settled.promise;
				this.wasCancelled = false;
				await work();
				// One Esc ends the wait. Pi must not begin a compaction of its own straight after it.
				const isStopped = this.wasCancelled || this.runSignal()?.aborted;
				const unwrap = isStopped ? wrap(session, "_runAutoCompaction", () => async () => false) : undefined;
				return original(...args).finally(unwrap);
			};
		this.unwraps = [
			wrap(session, "_prepareRun", precededBy(listener.beforeRun)),
			wrap(session, "_compactBeforeNextAssistantResponse", precededBy(listener.betweenTurns)),
			wrap(session, "_runDefaultCompaction", (write) => (preparation, model, focus, ...rest) => {
				return write(preparation, model, this.started?.instructions || focus, ...rest);
			}),
			wrap(session, "_emit", (tell) => (event) => this.tellClients(event, tell)),
			wrap(runner, "emit", (run) => this.aroundEvents(run, listener)),
			wrap(runner, "emitContext", (run) => (messages) => listener.aroundContextHandlers(messages, run)),
			wrap(runner, "emitBeforeProviderRequest", (run) => (payload) => listener.aroundRequestHandlers(payload, run)),
		];
	}

	/** The session outlives a `/reload`, so wraps that stayed would pile up. */
	detach(): void {
		for (const unwrap of this.unwraps.splice(0)) unwrap();
	}

	/** Runs Pi's own automatic compaction, which leaves a run going and ignores `compaction.enabled`. */
	compact(options: CompactionOptions): Promise<CompactionEnding> {
		const { session } = this;
		const { reason, keepRecentTokens } = options;
		return this.asOurs(options, () => {
			// Pi reads its settings once, before it awaits anything.
			const unwrap = wrap(session.settingsManager, "getCompactionSettings", (read) => (model) => {
				unwrap();
				return { ...read(model), keepRecentTokens };
			});
			try {
				return session._runAutoCompaction(reason, false);
			} finally {
				unwrap();
			}
		});
	}

	/** Writes a compaction into the session, and tells nobody. */
	append({ summary, firstKeptEntryId, tokensBefore, details, usage }: CompactionResult): void {
		this.session.sessionManager.appendCompaction(summary, firstKeptEntryId, tokensBefore, details, true, usage);
		// Without this `get_messages` is stale, and Pi pays to keep the replaced context in the prompt cache.
		this.session.refreshContext();
	}

	/** Tells clients and extensions of a compaction that was appended. Meanwhile Pi refuses `/tree` and `/reload`. */
	async announceAppended(compactionEntry: CompactionEntry, result: CompactionResult, isInRun: boolean): Promise<void> {
		const { session } = this;
		const about = { reason: "manual", willRetry: false } as const;
		const lock = new AbortController();
		await this.asOurs({ isWithinTurn: isInRun }, async () => {
			session._autoCompactionAbortController = lock;
			try {
				session._emit({ type: "compaction_start", reason: about.reason });
				await session.extensionRunner.emit({ type: "session_compact", compactionEntry, fromExtension: true, ...about });
			} finally {
				if (session._autoCompactionAbortController === lock) session._autoCompactionAbortController = undefined;
				session._emit({ type: "compaction_end", result, aborted: false, ...about });
				session._resolveIdleWaitIfIdle();
			}
		});
	}

	/** Has the TUI clear its chat, and draw only what this compaction kept and what has come since. */
	redrawChat(entry: CompactionEntry): void {
		this.session._emit({ type: "entry_appended", entry });
	}

	/** The handlers get `overrides` in their `ctx`. Pi reports a handler that throws and goes on, but we must not. */
	hookRun(overrides: Partial<Pick<ExtensionContext, "model" | "signal" | "abort">>): HookRun {
		const runner = this.session.extensionRunner;
		const withRunner = async <T>(work: (own: ExtensionRunner) => Promise<T>): Promise<T> => {
			let thrown: ExtensionError | undefined;
			const own: ExtensionRunner = Object.assign(Object.create(this.plainRunner ?? runner), {
				createContext: () =>
					Object.defineProperties(runner.createContext(), Object.getOwnPropertyDescriptors(overrides)),
				emitError(error: ExtensionError) {
					thrown ??= error;
					runner.emitError(error);
				},
			});
			const result = await work(own);
			if (thrown) throw new Error(`an extension's ${thrown.event} hook failed on it (${thrown.error})`);
			return result;
		};
		return {
			messages: (messages) => withRunner((own) => own.emitContext(messages)),
			headers: (headers) => withRunner((own) => own.emitBeforeProviderHeaders(headers)),
			payload: (payload) => withRunner((own) => own.emitBeforeProviderRequest(payload)),
			response: ({ status, headers }) =>
				withRunner((own) => own.emit({ type: "after_provider_response", status, headers })),
		};
	}

	private async asOurs(options: Partial<CompactionOptions>, work: () => Promise<unknown>): Promise<CompactionEnding> {
		const started: Started = { ...options, ending: "nothingToCompact", settled: Promise.withResolvers() };
		this.started = started;
		try {
			await work();
			return started.ending;
		} finally {
			if (this.started === started) this.started = undefined;
			started.settled.resolve();
		}
	}

	private aroundEvents(run: ExtensionRunner["emit"], listener: SeamListener): ExtensionRunner["emit"] {
		const beforeCompact = async (event: SessionBeforeCompactEvent): Promise<SessionBeforeCompactResult | undefined> => {
			const { started } = this;
			const theirs = await run({ ...event, customInstructions: started?.instructions || event.customInstructions });
			const isCancelled = theirs?.cancel && !started?.ignoresCancel;
			const isAnswered = theirs?.compaction && !theirs.cancel;
			const answer = isCancelled || isAnswered || event.signal.aborted ? theirs : await listener.summaryWanted(event);
			const isOurs = answer !== undefined && answer !== theirs;
			this.hasAnswered = isOurs && !answer.cancel;
			if (started && isOurs && answer.cancel) started.isWithdrawn = true;
			if (!isOurs && !answer?.cancel && !event.signal.aborted) await listener.beforeForeignSummary();
			return answer;
		};
		return ((event: Parameters<ExtensionRunner["emit"]>[0]) => {
			if (event.type === "session_before_compact") return beforeCompact(event);
			if (event.type === "session_compact") this.started?.settled.resolve();
			if (event.type === "after_provider_response") listener.providerResponded(event.status);
			return run(event);
		}) as ExtensionRunner["emit"];
	}

	/** RPC, JSON and SDK clients get every event as it is. The TUI gets ours in a form that leaves its screen alone. */
	private tellClients(event: AgentSessionEvent, tell: Internals["_emit"]): void {
		// The TUI would put its own indicator in the place of "Working", which comes back only with the next turn.
		if (event.type === "compaction_start" && this.isTui && this.started?.isWithinTurn) return;
		tell(event.type === "compaction_end" ? this.compactionEnded(event) : event);
	}

	private compactionEnded(event: CompactionEnd): CompactionEnd {
		const { started, hasAnswered } = this;
		this.started = undefined;
		this.hasAnswered = false;
		const aborted = event.aborted && !started?.isWithdrawn;
		if (started) started.ending = endingOf(event, aborted);
		this.wasCancelled = started?.ending === "cancelled";
		// The TUI clears its chat only if it gets a result.
		return this.isTui && (started || hasAnswered) ? { ...event, result: undefined, aborted } : event;
	}
}

function endingOf({ result, errorMessage }: CompactionEnd, isCancelled: boolean): CompactionEnding {
	if (result) return "stored";
	if (errorMessage) return { error: errorMessage };
	return isCancelled ? "cancelled" : "withdrawn";
}

/**
 * What a session leaves for its fork, by the fork's session file, which a session in memory lacks.
 * A fork loads the extension anew, and Pi's API passes nothing on, so this is kept in a global.
 */
export function leftForForks<Value>(): Map<string | undefined, Value> {
	const key = Symbol.for("pi-early-compact:forks");
	const holder = globalThis as { [key]?: Map<string | undefined, Value> };
	holder[key] ??= new Map();
	return holder[key];
}
