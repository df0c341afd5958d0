// Our only way to a provider: through other extensions' `before_provider_request` and `before_provider_headers`.
// Pi runs neither for an extension's own request.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Api, Model, ProviderHeaders, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { hasLostText, mapStrings } from "../providers/sent-text.ts";
import { wrapProvider } from "./provider-wrap.ts";

/** One summary request on its way through the handlers. */
interface Passage {
	/** A payload that the handlers before ours have already had once, as the agent's. */
	repeated: unknown;
	hasReachedUs: boolean;
	thrown?: string;
}

/** The agent's newest request, after the header handlers and as Pi made it. */
interface SeenHeaders {
	model: Model<Api>;
	sent: ProviderHeaders;
	own?: Promise<ProviderHeaders>;
}

/** By its name, or by a value that looks like a key. */
const CREDENTIAL = /auth|key|token|secret|cookie|passw|signature|credential|session|: .*(?=\w*\d)\w{16}/i;

function lowerCased(headers: ProviderHeaders = {}): ProviderHeaders {
	return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}

export class ProviderHooks {
	/** How Pi names itself to providers. */
	identity: SimpleStreamOptions["identity"];
	private readonly ctx: ExtensionContext;
	private readonly passages = new AsyncLocalStorage<Passage>();
	/** Pi's function that runs the request handlers. It lasts for the session. */
	private runHandlers: SimpleStreamOptions["onPayload"];
	private unwrap: (() => void) | undefined;
	private headers: SeenHeaders | undefined;
	private passing = 0;
	private formatStack: typeof Error.prepareStackTrace | undefined;

	constructor(ctx: ExtensionContext) {
		this.ctx = ctx;
	}

	/** Until then nothing may be sent. */
	get areInHand(): boolean {
		return this.runHandlers !== undefined;
	}

	/** Takes the hooks from the agent's next request, whose payload `finish` gets after every handler. */
	catchNextRequest(model: Model<Api>, finish: (payload: unknown) => unknown): void {
		const { modelRegistry, sessionManager, signal } = this.ctx;
		const sessionId = sessionManager.getSessionId();
		this.stopCatching();
		let isCaught = false;
		const unwrap = wrapProvider(modelRegistry, model, (options) => {
			const run = options?.onPayload;
			// Other extensions and other sessions use the provider too.
			if (!run || options.sessionId !== sessionId || options.signal !== signal) return options;
			unwrap();
			if (isCaught) return options;
			isCaught = true;
			this.runHandlers = run;
			this.identity = options.identity;
			return { ...options, onPayload: async (payload, target) => finish((await run(payload, target)) ?? payload) };
		});
		this.unwrap = unwrap;
	}

	stopCatching(): void {
		this.unwrap?.();
		this.unwrap = undefined;
	}

	/** For our own request handler: `undefined` unless the payload is that of a summary request. */
	ownPayload(payload: unknown): unknown {
		const passage = this.passages.getStore();
		if (!passage || passage.hasReachedUs) return undefined;
		passage.hasReachedUs = true;
		// What the earlier handlers add is in it already. If they now hide more, that counts.
		const { repeated } = passage;
		return repeated && !hasLostText(repeated, payload) ? mapStrings(repeated) : payload;
	}

	/** Runs the request handlers on a summary request. Throws if it must not be sent. */
	async pass(payload: unknown, model: Model<Api>, isRepeated: boolean): Promise<unknown> {
		const passage: Passage = { repeated: isRepeated ? payload : undefined, hasReachedUs: false };
		const { signal } = this.ctx;
		const wasAborted = signal?.aborted;
		const run = async (): Promise<unknown> => this.runHandlers?.(mapStrings(payload), model);
		const result = await this.noticingThrows(() => this.passages.run(passage, run));
		if (passage.thrown !== undefined) throw new Error(`an extension's request hook failed on it (${passage.thrown})`);
		if (signal?.aborted && !wasAborted) throw new Error("an extension's request hook stopped it");
		if (!passage.hasReachedUs) throw new Error("it could not be passed through other extensions' request hooks");
		return result;
	}

	/** `sent` is the one object that all header handlers change in place, once they are done with it. */
	noteHeaders(model: Model<Api>, sent: ProviderHeaders): void {
		const seen: SeenHeaders = { model, sent: lowerCased(sent) };
		if (
			model.provider === this.headers?.model.provider &&
			JSON.stringify(seen.sent) === JSON.stringify(this.headers.sent)
		)
			return;
		// Later, a credential that has been renewed could not be told from a value that a handler set.
		if (Object.keys(sent).length > 0) seen.own = this.ownHeaders(model);
		this.headers = seen;
	}

	/** Pi's fresh headers for our request, with what the handlers did to the agent's. No API runs those again. */
	async withHeaderChanges(fresh: ProviderHeaders, { provider }: Model<Api>): Promise<ProviderHeaders> {
		if (!this.headers) return fresh;
		const { model, sent } = this.headers;
		this.headers.own ??= this.ownHeaders(model);
		const own = await this.headers.own;
		const headers = lowerCased(fresh);
		for (const name of Object.keys({ ...own, ...sent })) {
			const value = sent[name];
			const isRenewed = name in own && name in headers && headers[name] !== own[name] && typeof value === "string";
			const staysHome = provider === model.provider ? isRenewed : CREDENTIAL.test(`${name}: ${value}`);
			if (value === own[name] || staysHome) continue;
			if (value === undefined) delete headers[name];
			else headers[name] = value;
		}
		return headers;
	}

	private async ownHeaders(model: Model<Api>): Promise<ProviderHeaders> {
		const auth = await this.ctx.modelRegistry.getApiKeyAndHeaders(model);
		return lowerCased(auth.ok ? auth.headers : {});
	}

	/**
	 * Pi catches what a handler throws, goes on without that handler, and tells no extension.
	 * But it reads the error's stack to report it, and for that the engine calls `Error.prepareStackTrace`.
	 */
	private async noticingThrows<T>(work: () => Promise<T>): Promise<T> {
		const earlier = this.passing++ === 0 ? Error.prepareStackTrace : this.formatStack;
		this.formatStack = earlier;
		Error.prepareStackTrace = (error, frames) => {
			const passage = this.passages.getStore();
			if (passage) passage.thrown ??= String(error.message);
			return earlier ? earlier(error, frames) : [error, ...frames].join("\n    at ");
		};
		try {
			return await work();
		} finally {
			if (--this.passing === 0) Error.prepareStackTrace = earlier as typeof Error.prepareStackTrace;
		}
	}
}
