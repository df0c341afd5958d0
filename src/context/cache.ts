// Whether the provider still holds the context in its prompt cache.
import type { Api, Model, Usage } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { modelOfReply, promptTokens } from "../messages.ts";
import type { LiveRequests } from "../pi/live-requests.ts";
import { nameOf } from "../pi/models.ts";
import { cacheLifeMs, type Retention, retentionOf } from "../providers/hosts.ts";
import { readySummaryOf } from "../stored.ts";

export interface CacheState {
	retention: Retention;
	lifeMs: number;
	/** Infinite if the provider has reported no use of a cache. */
	expiresAt: number;
	/** Why the next request will find nothing there. */
	cold?: "expired" | "otherModel";
}

/** Less may be the system prompt alone, which other sessions keep warm. */
const MIN_HIT_SHARE = 0.75;
/** A miss after a shorter pause has some other cause. */
const MIN_PAUSE_MS = 5 * 60_000;
/** A cache that has outlived its documented life is not called cold until this multiple of the pause that it survived. */
const WARM_FACTOR = 2;

/** When and how the branch's requests used the prompt cache. */
export class CacheUse {
	/** The model that replied last. */
	model: string | undefined;
	/** When the cache was last read: by a request, by one of Pi's refreshes, or by a summary on the cached route. */
	readAt = 0;
	isUsed = false;
	isLong = false;
	/** The longest pause after which this model still had the prompt, unless it has since lost one sooner. */
	longestWarmMs = 0;
	private lastPromptTokens = 0;

	add(entry: SessionEntry): void {
		if (entry.type === "usage" && entry.kind === "cache_warm") this.readAt = Date.parse(entry.timestamp);
		const ready = readySummaryOf(entry);
		if (ready?.route === "cached") this.readAt = Math.max(this.readAt, ready.startedAt);
		if (ready?.retention === "long") this.isLong = true;
		if (entry.type !== "message" || entry.message.role !== "assistant" || !promptTokens(entry.message.usage)) return;
		const { usage, timestamp } = entry.message;
		const model = modelOfReply(entry.message);
		this.measurePause(model, timestamp - this.readAt, usage);
		this.isUsed = (this.isUsed && model === this.model) || usage.cacheRead + usage.cacheWrite > 0;
		if (usage.cacheWrite > 0 || model !== this.model) this.isLong = Boolean(usage.cacheWrite1h);
		[this.model, this.readAt] = [model, Math.max(this.readAt, timestamp)];
	}

	private measurePause(model: string, pauseMs: number, usage: Usage): void {
		const shared = Math.min(this.lastPromptTokens, promptTokens(usage));
		if (model !== this.model) this.longestWarmMs = 0;
		else if (usage.cacheRead > shared * MIN_HIT_SHARE) this.longestWarmMs = Math.max(this.longestWarmMs, pauseMs);
		else if (pauseMs > MIN_PAUSE_MS) this.longestWarmMs = Math.min(this.longestWarmMs, pauseMs / WARM_FACTOR);
		this.lastPromptTokens = promptTokens(usage);
	}
}

const retentions = new WeakMap<object, Retention>();

/** A payload is long, so it is looked through once. */
function retentionNow(use: CacheUse, model: Model<Api>, { answered }: LiveRequests): Retention {
	if (use.isLong && use.model === nameOf(model)) return "long";
	if (!answered || modelOfReply(answered.reply) !== nameOf(model)) return retentionOf(model, undefined);
	const retention = retentions.get(answered) ?? retentionOf(model, answered.payload);
	retentions.set(answered, retention);
	return retention;
}

export function cacheState(use: CacheUse, model: Model<Api> | undefined, live: LiveRequests, now: number): CacheState {
	if (!model || !use.model) return { retention: "short", lifeMs: Infinity, expiresAt: Infinity };
	const retention = retentionNow(use, model, live);
	const lifeMs = cacheLifeMs(model, retention);
	const expiresAt = use.isUsed ? Math.max(use.readAt, live.sendingSince ?? 0) + lifeMs : Infinity;
	const isOtherModel = use.isUsed && use.model !== nameOf(model) && live.sendingSince === undefined;
	const coldAt = expiresAt + (use.longestWarmMs > lifeMs ? use.longestWarmMs * WARM_FACTOR - lifeMs : 0);
	const cold = isOtherModel ? "otherModel" : now >= coldAt ? "expired" : undefined;
	return { retention, lifeMs, expiresAt, cold };
}
