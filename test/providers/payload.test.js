// For the APIs that the scripted model does not speak, on the payloads that Pi's own adapters build. Nothing is sent.
import assert from "node:assert/strict";
import { test } from "node:test";
import { normalizeContext } from "@earendil-works/pi-ai";
import { ModelRuntime } from "@earendil-works/pi-coding-agent";
import { Sandbox } from "../../dev/sandbox.ts";
import { cacheLifeMs, isSelfHosted, retentionOf } from "../../src/providers/hosts.ts";
import { withInstruction, withOwnSignal } from "../../src/providers/payload.ts";
import { isKnownToApply } from "../../src/providers/rules.ts";
import { usage } from "../branch.js";

const sandbox = new Sandbox({ url: "http://127.0.0.1:9" });
sandbox.enter();
const runtime = await ModelRuntime.create({ authPath: `${sandbox.agentDir}/auth.json`, modelsPath: null });
test.after(() => sandbox.remove());
const catalogue = runtime.getModels();
const find = (api, id = /./) =>
	catalogue.find((model) => model.api === api && id.test(model.id) && model.input.includes("image"));

async function payloadOf(found, options = {}) {
	const model = { ...found, baseUrl: "http://127.0.0.1:9" };
	const reply = { api: model.api, provider: model.provider, model: model.id, usage: usage(9), stopReason: "toolUse" };
	const messages = [
		{
			role: "user",
			content: [
				{ type: "text", text: "Look." },
				{ type: "image", mimeType: "image/png", data: "AAEC" },
			],
		},
		{ role: "assistant", ...reply, content: [{ type: "toolCall", id: "abcdefghi", name: "read", arguments: {} }] },
		{ role: "toolResult", toolCallId: "abcdefghi", toolName: "read", content: [{ type: "text", text: "Result." }] },
	].map((message) => ({ ...message, timestamp: 1 }));
	const tools = [{ name: "read", description: "Reads.", parameters: { type: "object", properties: {} } }];
	let payload;
	const api = await import(`@earendil-works/pi-ai/api/${model.api}`);
	const result = await api
		.streamSimple(model, normalizeContext({ systemPrompt: "Be good.", tools, messages }), {
			apiKey: "scripted",
			headers: { authorization: "Bearer scripted" },
			signal: new AbortController().signal,
			...options,
			onPayload(built) {
				payload = built;
				throw new Error("Built.");
			},
		})
		.result();
	assert.ok(payload, result.errorMessage);
	return payload;
}

/** Every value with its path, in order. */
function leaves(node, path = "") {
	const isLeaf = typeof node !== "object" || node === null || ArrayBuffer.isView(node) || node instanceof AbortSignal;
	return isLeaf ? [[path, node]] : Object.entries(node).flatMap(([key, inner]) => leaves(inner, `${path}.${key}`));
}

for (const [api, shapes, id] of [
	["bedrock-converse-stream", ["user", "inTurn"], /claude-haiku-4-5/],
	["google-generative-ai", ["user"]],
	["google-vertex", ["user"]],
	["google-interactions", ["user"]],
	["azure-openai-responses", ["user", "inTurn"]],
	["pi-messages", ["user", "inTurn"]],
	["mistral-conversations", ["user", "inTurn"]],
	["openai-responses", ["inTurn"]],
]) {
	test(`${api}: the prefix stays identical, and the live payload untouched`, async () => {
		const live = await payloadOf(find(api, id));
		const before = leaves(live);
		for (const shape of shapes) {
			const after = new Map(leaves(withInstruction(api, live, shape, "SUM UP")));
			const changed = before.filter(([path, value]) => after.get(path) !== value);
			assert.deepEqual(
				changed.map(([path]) => after.get(path)),
				changed.length > 0 && shape === "inTurn" ? ["Result.\n\nSUM UP"] : [],
			);
			const texts = [...after.values()].join().match(/Result\.|SUM UP/g);
			assert.deepEqual([texts, leaves(live)], [["Result.", "SUM UP"], before]);
		}
	});
}

test("Bedrock: the instruction follows the cache point, in the same message", async () => {
	const live = await payloadOf(find("bedrock-converse-stream", /claude/));
	const { content } = withInstruction("bedrock-converse-stream", live, "user", "x").messages.at(-1);
	assert.deepEqual(content.flatMap(Object.keys), ["toolResult", "cachePoint", "text"]);
});

test("Google: the repeated payload listens to its own signal, not to the run's", async () => {
	const model = find("google-generative-ai");
	const [live, own] = [await payloadOf(model), await payloadOf(model)];
	const { abortSignal } = live.config;
	assert.equal(withOwnSignal(live, own).config.abortSignal, own.config.abortSignal);
	assert.ok(live.config.abortSignal === abortSignal && abortSignal !== own.config.abortSignal);
});

test("at least 99% of Pi's catalogue has a cached route", () => {
	const list = [{ content: [] }];
	const payload = { messages: list, input: list, contents: list, context: { messages: list } };
	const covered = catalogue.filter(({ api }) => withInstruction(api, payload, "user", ""));
	assert.ok(catalogue.length > 1000 && covered.length >= catalogue.length * 0.99);
	assert.equal(withInstruction("unknown", payload, "user", ""), undefined);
});

test("the cache's life follows the model and the retention that the payload asks for", async () => {
	const minutes = async (model, cacheRetention) =>
		cacheLifeMs(model, retentionOf(model, await payloadOf(model, { cacheRetention }))) / 60_000;
	const [claude, bedrock] = [find("anthropic-messages", /^claude/), find("bedrock-converse-stream", /claude/)];
	const gpt = catalogue.find(({ provider, id }) => provider === "openai" && id === "gpt-5.4");
	const lives = [];
	for (const model of [claude, bedrock, gpt, find("google-generative-ai")])
		lives.push([await minutes(model), await minutes(model, "long")]);
	assert.deepEqual(lives, [
		[5, 60],
		[5, 60],
		[30, 1440],
		[5, 5],
	]);
});

test("the cache's life is known for Bedrock's GPT, DeepSeek and GLM, and long retention adds nothing on GPT-6", (t) => {
	const minutes = (model) => cacheLifeMs(model, retentionOf(model, undefined)) / 60_000;
	const named = (provider, id) => catalogue.find((model) => model.provider === provider && id.test(model.id));
	const models = [named("amazon-bedrock", /openai\.gpt-5\.4/), named("deepseek", /./), named("zai", /glm/)];
	assert.deepEqual(models.map(minutes), [30, 180, 30]);
	assert.equal(minutes(find("azure-openai-responses", /gpt-5/)), 5);
	const elsewhere = [
		named("fireworks", /deepseek/),
		named("openrouter", /glm/),
		catalogue.find(({ api, id }) => api === "openai-responses" && /grok/.test(id)),
	];
	assert.deepEqual(elsewhere.map(minutes), [5, 5, 5]);
	process.env.PI_CACHE_RETENTION = "long";
	t.after(() => delete process.env.PI_CACHE_RETENTION);
	assert.deepEqual([named("openai", /^gpt-6/), named("openai", /^gpt-5\.4$/)].map(minutes), [30, 1440]);
});

test("a Claude without prices behind a local proxy is not the user's own server", () => {
	const isOwn = (id) => isSelfHosted({ id, baseUrl: "http://localhost:4000", cost: { input: 0, output: 0 } });
	const own = ["qwen3-8b", "gpt-oss-20b", "Qwen3-Claude-Distill"];
	assert.deepEqual(
		[...own, "claude-opus-5-5", "anthropic/claude-sonnet-5", "gpt-6", "glm-5:cloud", "gpt-oss:120b-cloud"].filter(
			isOwn,
		),
		own,
	);
	assert.ok(isSelfHosted({ provider: "llama.cpp", id: "a", baseUrl: "https://gpu.example.com", cost: {} }));
});

test("rules are known by the models' names, in each gateway's spelling", () => {
	const CASES = {
		alternatingRoles: [
			["Mistral-Small-3.2", "mistralai/ministral-3b", "pixtral-12b"],
			["nemotron-3-nano", "gemma-4-31b"],
		],
		userDropsReasoning: [
			[
				"qwen3.5:9b",
				"z-ai/glm-4.7-flash",
				"claude-sonnet-4-5-20250929",
				"claude-opus-4-20250514",
				"claude-opus-4.1",
				"openai/gpt-5.5",
				"openai.gpt-5.4",
				"Qwen/Qwen4-35B-A3B",
				"deepseek.v3.2",
				"nvidia.nemotron-nano-3-30b",
			],
			["claude-sonnet-4.6", "claude-opus-4-5-20251101", "gpt-5.6", "qwen2.5"],
		],
		compactionDropsReasoning: [
			["gpt-6.2", "global.openai.gpt-6.3-sol", "~openai/gpt-astra-latest", "~openai/gpt-sol-latest"],
			["gpt-6", "gpt-6.1", "gpt-oss-120b"],
		],
		boundThinking: [
			["claude-fable-5.1:batch", "us.anthropic.claude-haiku-5-5"],
			["claude-fable-5", "claude-opus-5", "claude-sonnet-4-5"],
		],
	};
	for (const [rule, [yes, no]] of Object.entries(CASES)) {
		assert.deepEqual(
			[...yes, ...no].filter((id) => isKnownToApply(rule, { id })),
			yes,
		);
	}
});

test("where Pi asks the server to keep reasoning, a user message does not drop it", () => {
	const drops = (thinkingFormat) => isKnownToApply("userDropsReasoning", { id: "glm-4.7", compat: { thinkingFormat } });
	assert.deepEqual(["zai", "qwen-chat-template", "openai"].map(drops), [false, false, true]);
});
