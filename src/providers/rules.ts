// What models and their servers demand of a request. docs/providers.md says how each rule was seen.

export type RuleName = "userDropsReasoning";

/** Both a model and one of its replies can say this much. */
export interface ModelName {
	api: string;
	id: string;
}

interface Rule {
	name: RuleName;
	models: RegExp;
	source: string;
}

const RULES: readonly Rule[] = [
	{
		name: "userDropsReasoning",
		models: /qwen-?3|glm-?4\.[67]|deepseek-v3\.2|minimax-m2|nemotron-3-nano|gemma-?4/i,
		source: "The models' chat templates, in llama.cpp's models/templates",
	},
	{
		name: "userDropsReasoning",
		models: /claude-(?:3|haiku-4|sonnet-4(?![-.][6-9]\b)|opus-4(?![-.][2-9]\b))/i,
		source: 'Anthropic, "Caching with thinking blocks"',
	},
	{
		name: "userDropsReasoning",
		models: /(?:^|\/)(?:o[134]\b|gpt-5(?!\.[6-9]))/i,
		source: "pi-ai, openai-responses-shared.js",
	},
];

export function isKnownToApply(name: RuleName, model: ModelName): boolean {
	return RULES.some((rule) => rule.name === name && rule.models.test(model.id));
}
