// What models and their servers demand of a request. A new demand is a new row of `RULES`, with its own repair.
// docs/reference/providers.md says how each was seen.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Api, AssistantMessage, Model, UserMessage } from "@earendil-works/pi-ai";
import { convertToLlm } from "@earendil-works/pi-coding-agent";
import { emptyUsage, isFailedReply, toolCallsOf } from "../messages.ts";

/** Both a model and one of its replies can say this much. */
export type ModelName = Pick<Model<Api>, "provider" | "id"> & Partial<Pick<Model<Api>, "compat">>;

interface Rule {
	/** For the report, after the model's name. */
	text: string;
	/** The ids of the models that are known to have the rule. */
	models: readonly RegExp[];
	/** What Pi's `compat` flags say about it, if anything. That outranks the id. */
	byFlags?(flags: Record<string, unknown>): boolean | undefined;
	/** The error by which any other model reveals it. The run then goes on with a repaired request. */
	error?: RegExp;
	/** Repairs a request to such a model. The session stays as it is. */
	repair?(messages: AgentMessage[]): AgentMessage[];
	/** Repairs a reply that such a model wrote before the start of the prompt last changed, as by a compaction. */
	repairOldReply?(reply: AssistantMessage): AssistantMessage;
}

/** The names are stored. */
const RULES = {
	alternatingRoles: {
		text: "needs user and assistant to take turns",
		// By their chat templates, in llama.cpp's models/templates.
		models: [/(?:mi|mini|dev|magi|code)stral|[mp]ixtral|gemma-?[23]\b/i],
		byFlags: (flags) => flags.requiresAssistantAfterToolResult === true || undefined,
		error: /(?:must|should) alternate|unexpected role \W{0,2}user\W{0,2} after role/i,
		repair: withAlternatingRoles,
	},
	userDropsReasoning: {
		text: "drops its reasoning at each user message",
		models: [
			// By their chat templates.
			/qwen-?[34]|glm-?4\.[67]|deepseek[-.]v3\.2|minimax-m2|nemotron-(?:3-nano|nano-3)|gemma-?4/i,
			// Anthropic, "Caching with thinking blocks".
			/claude-(?:3|haiku-4|sonnet-4(?![-.][6-9]\b)|opus-4(?![-.][2-9]\b))/i,
			// pi-ai, openai-responses-shared.js.
			/(?:^|[/.])(?:o[134]\b|gpt-5(?!\.[6-9]))/i,
		],
		byFlags: (compat) => (keepsReasoning({ compat }) ? false : undefined),
	},
	boundThinking: {
		text: "refuses thinking from before a compaction",
		// Anthropic, "Preserved thinking".
		models: [
			/(?:fable|mythos)-(?:5[-.][1-9]\b|[6-9]|latest)|(?<!\d-)(?:opus|sonnet|haiku)-(?:5[-.][5-9]\b|[6-9]|latest)/i,
		],
		error: /bound to a different conversation|invalid \W{0,2}signature\W{0,2} in \W{0,2}thinking/i,
		repairOldReply: withoutThinking,
	},
	compactionDropsReasoning: {
		text: "drops its reasoning at a compaction",
		// pi-ai, openai-responses-shared.js (`prefix_mismatch`).
		models: [/(?:^|[/.])gpt-(?:6\.[2-9]|[7-9]|(?:astra|sol)-latest)/i],
	},
} satisfies Record<string, Rule>;

export type RuleName = keyof typeof RULES;

const ROWS = Object.entries(RULES) as [RuleName, Rule][];

/** With these formats Pi asks the server to keep earlier reasoning (pi-ai, openai-completions.js). */
export function keepsReasoning({ compat }: { compat?: object }): boolean {
	const { thinkingFormat }: Record<string, unknown> = { ...compat };
	return thinkingFormat === "zai" || thinkingFormat === "qwen-chat-template";
}

export function textOfRule(name: string): string | undefined {
	return ROWS.find(([each]) => each === name)?.[1].text;
}

export function isKnownToApply(name: RuleName, { id, compat }: Omit<ModelName, "provider">): boolean {
	const rule: Rule = RULES[name];
	return rule.byFlags?.({ ...compat }) ?? rule.models.some((pattern) => pattern.test(id));
}

/** The rule that an error says was broken. */
export function ruleNamedIn(error: string): RuleName | undefined {
	return ROWS.find(([, rule]) => rule.error?.test(error))?.[0];
}

export function writerOf({ provider, model }: AssistantMessage): ModelName {
	return { provider, id: model };
}

/** `targets`: the models that the request may go to. A router picks one only after our turn. */
export function repaired(
	request: AgentMessage[],
	targets: readonly ModelName[],
	promptChangedAt: number,
	applies: (model: ModelName, rule: RuleName) => boolean,
): AgentMessage[] {
	let messages = request;
	for (const [name, { repair, repairOldReply }] of ROWS) {
		if (repairOldReply) {
			messages = messages.map((each) => {
				const isOld = each.role === "assistant" && each.timestamp < promptChangedAt;
				return isOld && applies(writerOf(each), name) ? repairOldReply(each) : each;
			});
		}
		if (repair && targets.some((model) => applies(model, name))) messages = repair(messages);
	}
	return messages;
}

/** Headers that Pi derives from a request's messages, which are wrong for a summary (`github-copilot-headers.js`). */
export function headersFor({ provider }: Model<Api>, payload: unknown = {}): Record<string, string> | undefined {
	if (provider !== "github-copilot") return undefined;
	const hasImages = /"type":"(?:image|image_url|input_image)"/.test(JSON.stringify(payload));
	// Some plans bill each request that the user initiates.
	return { "X-Initiator": "agent", ...(hasImages && { "Copilot-Vision-Request": "true" }) };
}

function withoutThinking(reply: AssistantMessage): AssistantMessage {
	const content = reply.content
		.filter((block) => block.type !== "thinking")
		// Gateways that speak OpenAI's protocol return the signature with the call.
		.map((block) => (block.type === "toolCall" ? { ...block, thoughtSignature: undefined } : block));
	return { ...reply, content };
}

/** User messages in a row become one, and a short reply stands between a tool result and a user message. */
function withAlternatingRoles(messages: readonly AgentMessage[]): AgentMessage[] {
	const result: AgentMessage[] = [];
	let lastReply: AssistantMessage | undefined;
	let user: { at: number; message: UserMessage } | undefined;
	for (const message of messages) {
		const [sent] = convertToLlm([message]);
		if (sent?.role === "assistant") {
			if (!isSent(sent)) continue;
			lastReply = sent;
			user = undefined;
		} else if (sent?.role === "user" && user) {
			user.message = joined(user.message, sent);
			result[user.at] = user.message;
			continue;
		} else if (sent?.role === "user") {
			if (lastReply && toolCallsOf(lastReply).length > 0) result.push(fillerReplyAfter(lastReply));
			user = { at: result.length, message: sent };
		}
		result.push(message);
	}
	return result;
}

/** Pi sends neither a failed reply nor an empty one. */
function isSent(reply: AssistantMessage): boolean {
	return (
		!isFailedReply(reply) &&
		reply.content.some((block) => block.type === "toolCall" || (block.type === "text" && block.text.trim()))
	);
}

/** Templates run text blocks together, or take only so many. */
function joined(first: UserMessage, second: UserMessage): UserMessage {
	const blocksOf = ({ content }: UserMessage): Exclude<UserMessage["content"], string> =>
		typeof content === "string" ? [{ type: "text", text: content }] : content;
	const [before, [start, ...rest]] = [blocksOf(first), blocksOf(second)];
	const end = before.at(-1);
	const content =
		end?.type === "text" && start?.type === "text"
			? [...before.with(-1, { type: "text", text: `${end.text}\n\n${start.text}` }), ...rest]
			: [...before, ...blocksOf(second)];
	return { role: "user", content, timestamp: Math.max(first.timestamp, second.timestamp) };
}

function fillerReplyAfter({ api, provider, model, timestamp }: AssistantMessage): AssistantMessage {
	const content = [{ type: "text" as const, text: "I have the results." }];
	return { role: "assistant", api, provider, model, content, usage: emptyUsage(), stopReason: "stop", timestamp };
}
