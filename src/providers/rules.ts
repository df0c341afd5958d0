// What models and their servers demand of a request. docs/reference/providers.md says how each rule was seen.
import type { Api, Model } from "@earendil-works/pi-ai";

export type RuleName =
	/** No two user messages in a row, and none straight after a tool result. */
	| "alternatingRoles"
	/** A new user message drops the running turn's reasoning from the prompt, and the cached prefix with it. */
	| "userDropsReasoning"
	/** Signed thinking is valid only behind the very prompt that it was written for. */
	| "boundThinking"
	/** The provider drops the reasoning from before a compaction, and says nothing. */
	| "compactionDropsReasoning";

export type LearnableRule = Exclude<RuleName, "compactionDropsReasoning">;

/** Both a model and one of its replies can say this much. */
export type ModelName = { api: string; id: string } & Partial<Pick<Model<Api>, "compat">>;

interface Rule {
	name: RuleName;
	/** The ids of the models that are known to have the rule. */
	models?: RegExp;
	/** A flag in Pi's `compat` that reveals it. */
	flag?: string;
	/** The error by which any other model reveals it. */
	errorPattern?: RegExp;
	source: string;
}

const RULES: readonly Rule[] = [
	{
		name: "alternatingRoles",
		models: /(?:mi|mini|dev|magi|code)stral|[mp]ixtral|gemma-?[23]\b/i,
		flag: "requiresAssistantAfterToolResult",
		errorPattern: /(?:must|should) alternate|unexpected role \W{0,2}user\W{0,2} after role/i,
		source: "The models' chat templates, in llama.cpp's models/templates; pi-ai, openai-completions.js",
	},
	{
		name: "userDropsReasoning",
		models: /qwen-?[34]|glm-?4\.[67]|deepseek-v3\.2|minimax-m2|nemotron-3-nano|gemma-?4/i,
		source: "The models' chat templates, in llama.cpp's models/templates",
	},
	{
		name: "userDropsReasoning",
		models: /claude-(?:3|haiku-4|sonnet-4(?![-.][6-9]\b)|opus-4(?![-.][2-9]\b))/i,
		source: 'Anthropic, "Caching with thinking blocks"',
	},
	{
		name: "userDropsReasoning",
		models: /(?:^|[/.])(?:o[134]\b|gpt-5(?!\.[6-9]))/i,
		source: "pi-ai, openai-responses-shared.js",
	},
	{
		name: "boundThinking",
		models: /(?:fable|mythos)-(?:5[-.][1-9]\b|[6-9]|latest)|(?:opus|sonnet|haiku)-(?:5[-.][5-9]\b|[6-9]|latest)/i,
		errorPattern: /bound to a different conversation|invalid \W{0,2}signature\W{0,2} in \W{0,2}thinking/i,
		source: 'Anthropic, "Preserved thinking"',
	},
	{
		name: "compactionDropsReasoning",
		models: /(?:^|[/.])gpt-(?:6\.[2-9]|[7-9])/i,
		source: "pi-ai, openai-responses-shared.js (`prefix_mismatch`)",
	},
];

export function isKnownToApply(name: RuleName, { id, compat }: ModelName): boolean {
	const flags: Record<string, unknown> = { ...compat };
	return RULES.some((rule) => rule.name === name && (rule.models?.test(id) || flags[rule.flag ?? ""] === true));
}

/** The rule that an error says was broken. */
export function ruleNamedIn(error: string): LearnableRule | undefined {
	return RULES.find((rule) => rule.errorPattern?.test(error))?.name as LearnableRule | undefined;
}

/** Headers that Pi derives from a request's messages, which are wrong for a summary (`github-copilot-headers.js`). */
export function headersFor({ provider }: Model<Api>, payload: unknown = {}): Record<string, string> | undefined {
	if (provider !== "github-copilot") return undefined;
	const hasImages = /"type":"(?:image|image_url|input_image)"/.test(JSON.stringify(payload));
	// Some plans bill each request that the user initiates.
	return { "X-Initiator": "agent", ...(hasImages && { "Copilot-Vision-Request": "true" }) };
}
