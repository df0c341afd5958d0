const WATCH_INTERVAL_MS = 500;

/**
 * The timers and background work of one session. After a session ends Pi's context throws,
 * and a throw outside a handler would kill Pi, so everything deferred goes through here.
 */
export class Lifetime {
	private readonly ending = new AbortController();
	/** Aborts when the session ends. Nothing is recorded then, as the session may have gone on in another process. */
	readonly signal = this.ending.signal;
	private readonly timers = new Set<NodeJS.Timeout>();
	private readonly onError: (error: unknown) => void;

	constructor(onError: (error: unknown) => void) {
		this.onError = onError;
	}

	get isOver(): boolean {
		return this.signal.aborted;
	}

	/** Runs `work` unless the session is over. Never rejects. */
	async guard<T>(work: () => T | Promise<T>): Promise<T | undefined> {
		try {
			return this.isOver ? undefined : await work();
		} catch (error) {
			if (!this.isOver) this.onError(error);
			return undefined;
		}
	}

	/** Returns a function that cancels the timer. Timers never keep Pi from exiting. */
	after(ms: number, work: () => unknown): () => void {
		const cancel = (): void => {
			clearTimeout(timer);
			this.timers.delete(timer);
		};
		const timer = setTimeout(() => {
			cancel();
			void this.guard(work);
		}, ms).unref();
		this.timers.add(timer);
		return cancel;
	}

	/** Runs `check` twice a second until `work` has settled. */
	watch(check: () => unknown, work: Promise<unknown>): void {
		const timer = setInterval(() => void this.guard(check), WATCH_INTERVAL_MS).unref();
		this.timers.add(timer);
		void work.finally(() => {
			clearInterval(timer);
			this.timers.delete(timer);
		});
	}

	end(): void {
		this.ending.abort();
		for (const timer of this.timers) clearTimeout(timer);
		this.timers.clear();
	}
}

/** Resolves as `work` does, or with `undefined` as soon as the signal aborts. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T | undefined> {
	return new Promise((resolve, reject) => {
		const abort = (): void => resolve(undefined);
		if (signal?.aborted) abort();
		signal?.addEventListener("abort", abort);
		work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
	});
}

/** Large parts of the extension are imported on first use, to keep Pi's start short. */
let lastImport: Promise<unknown> = Promise.resolve();

/** Pi's loader hands out a module that is still being evaluated, so imports must not overlap. */
export function importInTurn<Module>(load: () => Promise<Module>): Promise<Module> {
	const loaded = lastImport.then(load);
	lastImport = loaded.catch(() => {});
	return loaded;
}

/** Resolves once the imports under way have ended, and whatever awaits them has begun. */
export function importsDone(): Promise<unknown> {
	return lastImport;
}
