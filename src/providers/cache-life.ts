// How long a provider keeps a prompt after it was last read.
import type { Api, Model } from "@earendil-works/pi-ai";
import { isRecord } from "../values.ts";
import { isSelfHosted } from "./local.ts";

export type Retention = "short" | "long";

interface CacheLife {
	applies(model: Model<Api>): boolean;
	/** Seconds, by retention. */
	short: number;
	long: number;
	source: string;
}

const MINUTE_SECONDS = 60;
const HOUR_SECONDS = 3600;
const DEFAULT_LIFE_SECONDS = 5 * MINUTE_SECONDS;

/** From GPT-5.6 on, Pi's long retention asks for the 30 minutes that apply anyway (pi-ai, `openai-responses.js`). */
function hasFixedLife({ id, compat }: Model<Api>): boolean {
	const flags: Record<string, unknown> = { ...compat };
	return flags.supportsExplicitPromptCacheMode === true || /(?:^|[/.])gpt-(?:5\.[6-9]|[6-9])/i.test(id);
}

/** For models that declare no `promptCache`. The first row that applies holds. */
const CACHE_LIVES: readonly CacheLife[] = [
	{ applies: isSelfHosted, short: Infinity, long: Infinity, source: "llama.cpp keeps a slot until it is reused" },
	{
		applies: ({ id }) => /claude/i.test(id),
		short: 5 * MINUTE_SECONDS,
		long: HOUR_SECONDS,
		source: 'Anthropic, "Prompt caching"',
	},
	{
		applies: hasFixedLife,
		short: 30 * MINUTE_SECONDS,
		long: 12 * HOUR_SECONDS,
		source: "OpenAI's SDK, responses.d.ts",
	},
	{
		applies: ({ id }) => /deepseek/i.test(id),
		short: 3 * HOUR_SECONDS,
		long: 3 * HOUR_SECONDS,
		source: 'DeepSeek, "Context caching": hours to days',
	},
	{
		applies: ({ id }) => /glm-/i.test(id),
		short: 30 * MINUTE_SECONDS,
		long: 30 * MINUTE_SECONDS,
		source: "Hits in real sessions",
	},
	{
		applies: ({ id, api }) => /(?:^|[/.])gpt-(?!oss)/i.test(id) || api.endsWith("-responses"),
		short: 30 * MINUTE_SECONDS,
		long: 24 * HOUR_SECONDS,
		source: "OpenAI's SDK, responses.d.ts",
	},
	{
		applies: ({ api }) => api === "anthropic-messages",
		short: 5 * MINUTE_SECONDS,
		long: HOUR_SECONDS,
		source: "As for Claude",
	},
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

/** Without a payload, as after a resume, only the environment can tell. */
export function retentionOf(model: Model<Api>, payload: unknown): Retention {
	const isSet = process.env.PI_CACHE_RETENTION === "long" && (!payload || Boolean(model.promptCache?.long));
	return (isSet && !hasFixedLife(model)) || asksForLong(payload) ? "long" : "short";
}

/** Where writes have a price of their own, those for an hour cost twice the input (pi-ai, `calculateCost`). */
export function pricesAt({ cost }: Model<Api>, retention: Retention): Model<Api>["cost"] {
	return retention === "long" && cost.cacheWrite > 0 ? { ...cost, cacheWrite: 2 * cost.input } : cost;
}

export function cacheLifeMs(model: Model<Api>, retention: Retention): number {
	const documented = CACHE_LIVES.find((life) => life.applies(model))?.[retention];
	return 1000 * (model.promptCache?.[retention] ?? documented ?? DEFAULT_LIFE_SECONDS);
}
