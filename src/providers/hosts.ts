// What follows from where a model runs: whether there is a bill, how long its prompt cache lives, and what fits.
import type { Api, Model } from "@earendil-works/pi-ai";
import { isRecord } from "../values.ts";

export type Retention = "short" | "long";

const LOCAL_ADDRESSES = [
	/^[^.:]+$|\.(localhost|local|lan|internal|home\.arpa)$/,
	/^(0|10|127|169\.254|192\.168|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+)+$/,
	/^\[(::1?\]|f[cd][\da-f]{2}:|fe80:)/,
];
/** For these a local address is only a proxy: their weights are not published, or Ollama runs them in its cloud. */
const HOSTED_ONLY = /(?:^|[/.])(?:claude-|gemini-|gpt-[4-9])|:(?:\S+-)?cloud$/i;

function hostOf({ baseUrl }: Model<Api>): string {
	return URL.parse(baseUrl)?.hostname ?? "";
}

/** A model without prices on the user's own server. */
export function isSelfHosted(model: Model<Api>): boolean {
	if (model.cost.input || model.cost.output || HOSTED_ONLY.test(model.id)) return false;
	return model.provider === "llama.cpp" || LOCAL_ADDRESSES.some((pattern) => pattern.test(hostOf(model)));
}

interface CacheLife {
	applies(model: Model<Api>): boolean;
	/** Minutes after the last read, by retention. */
	short: number;
	long: number;
}

const DEFAULT_LIFE_MINUTES = 5;

/** From GPT-5.6 on, Pi's long retention asks for the 30 minutes that apply anyway (pi-ai, `openai-responses.js`). */
function hasFixedLife({ id, compat }: Model<Api>): boolean {
	const flags: Record<string, unknown> = { ...compat };
	return (
		flags.supportsExplicitPromptCacheMode === true ||
		/(?:^|[/.])gpt-(?:5\.[6-9]|[6-9]|(?:astra|sol|luna|terra)-latest)/i.test(id)
	);
}

/** For models that declare no `promptCache`. The first row that applies holds. */
const CACHE_LIVES: readonly CacheLife[] = [
	// llama.cpp keeps a slot until it is reused.
	{ applies: isSelfHosted, short: Infinity, long: Infinity },
	// DeepSeek, "Context caching": hours to days. Other hosts of its models promise only minutes.
	{ applies: (model) => hostOf(model) === "api.deepseek.com", short: 180, long: 180 },
	// By hits in real sessions.
	{ applies: (model) => ["api.z.ai", "open.bigmodel.cn"].includes(hostOf(model)), short: 30, long: 30 },
	// Anthropic, "Prompt caching".
	{ applies: ({ id, api }) => /claude/i.test(id) || api === "anthropic-messages", short: 5, long: 60 },
	// Microsoft, "Prompt caching": 5 to 10 minutes in memory. Pi's adapter asks for no longer retention.
	{ applies: (model) => model.api.startsWith("azure") || hostOf(model).endsWith(".azure.com"), short: 5, long: 5 },
	// OpenAI's SDK, responses.d.ts. A gateway only passes these models on.
	{ applies: hasFixedLife, short: 30, long: 12 * 60 },
	{ applies: ({ id }) => /(?:^|[/.])(?:gpt-(?!oss)|o[134]\b)/i.test(id), short: 30, long: 24 * 60 },
];

const LONG_RETENTIONS: Record<string, readonly string[]> = {
	ttl: ["1h", "12h"],
	prompt_cache_retention: ["24h"],
	cacheRetention: ["long"],
};
/** The markers lie no deeper than a block of a message. */
const MAX_MARKER_DEPTH = 6;
/** They mark the system prompt, the last tool and the last message, so a list's middle need not be read on every turn. */
const LIST_END_ITEMS = 3;

/** The payload shows the retention, whether the environment, the provider's settings or a hook chose it. */
function asksForLong(value: unknown, depth = 0): boolean {
	if (depth > MAX_MARKER_DEPTH || ArrayBuffer.isView(value) || !(isRecord(value) || Array.isArray(value))) return false;
	const ends = Array.isArray(value) ? value.toSpliced(LIST_END_ITEMS, value.length - 2 * LIST_END_ITEMS) : value;
	return Object.entries(ends).some(([key, inner]) =>
		typeof inner === "string"
			? Object.hasOwn(LONG_RETENTIONS, key) && LONG_RETENTIONS[key]?.includes(inner)
			: asksForLong(inner, depth + 1),
	);
}

const longPayloads = new WeakMap<object, boolean>();

/** Without a payload, as after a resume, only the environment can tell. */
export function retentionOf(model: Model<Api>, payload: unknown): Retention {
	const isSet = process.env.PI_CACHE_RETENTION === "long" && (!payload || Boolean(model.promptCache?.long));
	if (isRecord(payload) && !longPayloads.has(payload)) longPayloads.set(payload, asksForLong(payload));
	return (isSet && !hasFixedLife(model)) || (isRecord(payload) && longPayloads.get(payload)) ? "long" : "short";
}

/** Where writes have a price of their own, those for an hour cost twice the input (pi-ai, `calculateCost`). */
export function pricesAt({ cost }: Model<Api>, retention: Retention): Model<Api>["cost"] {
	return retention === "long" && cost.cacheWrite > 0 ? { ...cost, cacheWrite: 2 * cost.input } : cost;
}

export function cacheLifeMs(model: Model<Api>, retention: Retention): number {
	const documented = CACHE_LIVES.find((life) => life.applies(model))?.[retention];
	return 1000 * (model.promptCache?.[retention] ?? 60 * (documented ?? DEFAULT_LIFE_MINUTES));
}

/** Pi keeps this much of the declared window free, and cuts `max_tokens` down to 1 to do so (`simple-options.js`). */
const PI_MARGIN_TOKENS = 4096;
/** To size `max_tokens`, Pi counts text that no usage covers at this rate (`utils/estimate.js`). */
export const PI_MARGIN_CHARS_PER_TOKEN = 3.5;
const MIN_REPLY_TOKENS = 256;
const MAX_REPLY_RESERVE_TOKENS = 4096;

export interface RequestLimits {
	/** A larger request leaves too little for an ordinary reply. */
	comfortableRequestTokens: number;
	/** A larger request gets no usable reply at all. */
	maxRequestTokens: number;
}

/** `window` is the real one, which a server may have shown to be less than the `declared`. */
export function requestLimitsFor(window: number, declared: number): RequestLimits {
	const full = Math.max(window / 2, Math.min(window, declared - PI_MARGIN_TOKENS));
	return {
		comfortableRequestTokens: Math.round(full - Math.min(window / 16, MAX_REPLY_RESERVE_TOKENS)),
		maxRequestTokens: Math.round(full - MIN_REPLY_TOKENS),
	};
}
