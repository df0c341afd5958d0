// The core scenario under each provider's rule, and what is learned where the model's name says nothing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as dialects from "../../dev/model/dialects.ts";
import { blankSummary, filler } from "../../dev/model/text.ts";
import { router } from "./neighbours.js";
import {
	assertNear,
	compactions,
	count,
	hasSummary,
	lastAnswer,
	refused,
	shownTokens,
	stage,
	start,
	until,
	work,
} from "./support.js";

const { alternatingRoles, boundThinking, userDropsReasoning } = dialects;
const settings = { mode: "blocking" };
const kinds = (model) => model.summaryRequests.map((request) => request.kind);
const missed = (model) =>
	model.summaryRequests.filter((each) => each.kind === "cached" && each.cachedTokens < each.tokens * 0.8);
const thinker = (request, usual) => ({ ...usual(), thinking: filler(900, request.tokens) });
const free = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const anthropic = { protocol: "anthropic-messages" };

function under(dialect, model, options) {
	const piSettings = { defaultThinkingLevel: "medium", ...options?.piSettings };
	return {
		settings,
		agent: thinker,
		...options,
		piSettings,
		model: { dialects: [dialect] },
		models: [{ reasoning: true, ...model }],
	};
}

/** Rule, model, how many requests may be refused, and how many summaries may miss the cache. */
const CASES = {
	"alternating roles, known by name": [under(alternatingRoles, { id: "ministral-3-14b" }), 0, 0],
	"alternating roles, known by compat": [
		under(alternatingRoles, { id: "main", compat: { requiresAssistantAfterToolResult: true } }),
		0,
		0,
	],
	"alternating roles, learned": [under(alternatingRoles, { id: "main" }), 1, 0],
	"dropped reasoning, known by name": [under(userDropsReasoning, { id: "Qwen3.5-27B" }), 0, 0],
	"dropped reasoning, self-hosted": [under(userDropsReasoning, { id: "main", cost: free }), 0, 0],
	"dropped reasoning, Claude": [under(userDropsReasoning, { id: "claude-haiku-4-5" }, anthropic), 0, 0],
	"bound thinking, known by name": [under(boundThinking, { id: "anthropic/claude-opus-5.5" }, anthropic), 0, 0],
	"bound thinking, learned": [under(boundThinking, { id: "main" }, anthropic), 1, 0],
	"a slow model": [
		under(dialects.slowerThanTenMinutes, { id: "main" }, { ...anthropic, piSettings: { httpIdleTimeoutMs: 0 } }),
		0,
		0,
	],
	"one request at a time": [under(dialects.oneAtATime, { id: "main" }), 0, 0],
	"a cache that expires": [under(dialects.cacheLife(300_000), { id: "main" }), 0, 0],
};

for (const [name, [options, refusals, misses]] of Object.entries(CASES)) {
	test(`${name}: pins, compactions and a restart keep every request valid`, async (t) => {
		const { pi, model, open } = await start(t, options);
		await pi.command("/auto-compact pin Use tabs.");
		pi.once("tool_execution_start", () => void pi.command("/auto-compact pin No mocks."));
		await pi.prompt(work(36));
		await pi.command("/auto-compact unpin 1");
		await pi.prompt("say hi");
		await pi.prompt(work(1));
		await pi.command("/auto-compact now");
		await until(() => pi.bar.includes("~"));
		await pi.close();
		const resumed = open(["--continue"]);
		await resumed.prompt(work(2));

		assert.equal(await lastAnswer(resumed), "done");
		assert.equal(model.agentRequests.filter((request) => !request.error).length, 37 + 1 + 2 + 3);
		assert.match(model.agentRequests.at(-1).text, /No mocks\./);
		assert.deepEqual([refused(model).length, missed(model).length, pi.warnings], [refusals, misses, []]);
		assert.ok(kinds(model).length >= 3 && kinds(model).every((kind) => kind === "cached"), kinds(model).join());
	});
}

const cutter = `(pi) => pi.on("session_before_compact", ({ branchEntries }) => ({ compaction: {
	summary: "Old.", tokensBefore: 0, firstKeptEntryId: branchEntries.findLast((entry) => entry.message?.role === "user").id } }))`;

for (const [name, dialect, id, options] of [
	["a user message first", alternatingRoles, "devstral-2"],
	["signed thinking", boundThinking, "claude-fable-5-1", anthropic],
]) {
	test(`a session whose kept history has ${name}, which plain Pi cannot go on with, works again`, async (t) => {
		const piSettings = { compaction: { keepRecentTokens: 1000 } };
		const { open, plainArgs } = await stage(t, under(dialect, { id }, { ...options, piSettings, before: [cutter] }));
		const plain = open([], plainArgs);
		await plain.prompt(work(2));
		await plain.prompt(work(1));
		await plain.send("compact");
		await plain.prompt("say hi");
		assert.equal((await plain.entries()).at(-1).message.stopReason, "error");
		await plain.close();
		const pi = open(["--continue"]);
		await pi.prompt(work(1));
		assert.equal((await pi.entries()).filter((entry) => entry.message?.stopReason === "error").length, 1);
	});
}

const neverSatisfied = {
	refuse: ({ text }) => (text.includes("Old.") ? { status: 400, message: "Roles must alternate." } : undefined),
};
for (const [name, rules, refusals, ending] of [
	["two unknown rules gets a try for each", [alternatingRoles, boundThinking], 2, "stop"],
	["a rule that our repair does not satisfy gets one more try", [neverSatisfied], 2, "error"],
]) {
	test(`a request that breaks ${name}`, async (t) => {
		const piSettings = { compaction: { keepRecentTokens: 1000 } };
		const options = under(undefined, { id: "main" }, { ...anthropic, piSettings, before: [cutter] });
		const { pi, model } = await start(t, { ...options, model: { dialects: rules } });
		await pi.prompt(work(2));
		await pi.prompt(work(1));
		await pi.send("compact");
		await pi.prompt("say hi");
		const { message } = (await pi.entries()).findLast((entry) => entry.message?.role === "assistant");
		assert.deepEqual([refused(model).length, message.stopReason], [refusals, ending]);
	});
}

test("thinking is left alone where no rule binds it", async (t) => {
	const { pi, model } = await start(t, under({}, { id: "claude-sonnet-4-6" }, anthropic));
	await pi.prompt(work(16));
	assert.ok(model.agentRequests.at(-1).turns.every((turn) => turn.role !== "assistant" || turn.thinking));
});

const WASTES = {
	"a rejection": () => ({ error: { status: 400, message: "no" } }),
	"a tool call": () => ({ calls: [{ name: "work", args: { chars: 1 } }] }),
	"a partial miss": ({ tokens }) => ({
		text: blankSummary(),
		usage: { input: Math.round(tokens * 0.3), cacheRead: Math.round(tokens * 0.7) },
	}),
};
for (const [name, reply] of Object.entries(WASTES)) {
	test(`after ${name} on the cached route a summary comes all the same, and the route is tried again`, async (t) => {
		const summary = (request) => (request.kind === "cached" ? reply(request) : undefined);
		const { pi, model } = await start(t, { settings, summary });
		await pi.prompt(work(42));
		assert.deepEqual([count(kinds(model).join(), "cached"), (await compactions(pi)).length], [3, 3]);
	});
}

test("a summary request that is refused for its roles teaches the agent's requests too", async (t) => {
	const { pi, model } = await start(t, under(alternatingRoles, { id: "main" }));
	await pi.prompt(work(30));
	await pi.command("/auto-compact pin Use tabs.");
	await pi.prompt("say hi");
	assert.deepEqual([refused(model).length, await lastAnswer(pi)], [1, "done"]);
});

test("a model that passes over an instruction in a tool result gets a transcript", async (t) => {
	const summary = (request) => (request.turns.at(-1).role === "tool" ? { text: "Done. All tests pass." } : undefined);
	const { pi, model } = await start(t, under(userDropsReasoning, { id: "qwen3-32b" }, { summary }));
	await pi.prompt(work(18));
	assert.deepEqual([kinds(model), (await compactions(pi)).length], [["cached", "transcript"], 1]);
});

for (const [isWarmed, kind] of [
	[false, "transcript"],
	[true, "cached"],
]) {
	test(`past the life that the model declares, ${isWarmed ? "with" : "without"} a refresh, the route is the ${kind} one`, async (t) => {
		const refresher = `(pi) => pi.registerCommand("refresh", { handler: async (_, { sessionManager }) => {
			const { provider, model, usage } = sessionManager.getEntries().findLast((entry) => entry.message?.usage).message;
			pi.appendUsage({ kind: "cache_warm", provider, model, usage });
		} })`;
		const { pi, model } = await start(t, { models: [{ id: "main", promptCache: { short: 1 } }], before: [refresher] });
		await pi.prompt(work(8));
		await sleep(1000);
		if (isWarmed) await pi.command("/refresh");
		await pi.command("/auto-compact now");
		assert.equal((await until(() => model.summaryRequests[0])).kind, kind);
	});
}

test("summary requests name the client as Pi's own do, and ask for the user's language", async (t) => {
	const summary = (request) => (request.kind === "cached" ? { text: "" } : undefined);
	const { pi, model } = await start(t, { settings, summary, provider: "openrouter", models: [{ id: "main" }] });
	await pi.prompt(work(16));
	const headersOf = ({ headers }) => ["user-agent", "http-referer", "x-openrouter-title"].map((name) => headers[name]);
	assert.ok(headersOf(model.agentRequests[0]).every(Boolean) && model.summaryRequests.length === 2);
	for (const request of model.summaryRequests) {
		assert.deepEqual(headersOf(request), headersOf(model.agentRequests[0]));
		assert.match(request.text, /language that the user writes in/);
	}
});

test("Copilot: the cached request declares its images, and is not billed as the user's", async (t) => {
	const piSettings = { images: { autoResize: false } };
	const { pi, model } = await start(t, {
		settings,
		piSettings,
		provider: "github-copilot",
		model: { dialects: [dialects.visionHeader] },
	});
	const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
	await pi.send("prompt", { message: work(16), images: [{ type: "image", data, mimeType: "image/png" }] });
	await until(() => pi.lines.some((line) => line.type === "agent_settled"));
	assert.deepEqual(
		[kinds(model), refused(model), model.summaryRequests[0].headers["x-initiator"]],
		[["cached"], [], "agent"],
	);
});

for (const [name, options, problem] of [
	[
		"refuses",
		{ summary: (request) => (request.model === "cheap" ? { text: "Sorry, I can't." } : undefined) },
		/refused/,
	],
	["insists on reasoning", { model: { dialects: [dialects.needsReasoning("cheap")] } }, /mandatory.*":low"/],
]) {
	test(`a summaryModel that ${name} is asked each time, and the session's model takes over with one warning`, async (t) => {
		const models = [{ id: "main" }, { id: "cheap", reasoning: true }];
		const { pi, model } = await start(t, {
			...options,
			models,
			settings: { ...settings, summaryModel: "scripted/cheap" },
		});
		await pi.prompt(work(42));
		assert.deepEqual(
			[model.summaryRequests.map((request) => request.model), pi.warnings.length],
			[["cheap", "main", "cheap", "main", "cheap", "main"], 1],
		);
		assert.match(pi.warnings[0], problem);
	});
}

test("Copilot: a transcript is not billed as the user's either", async (t) => {
	const { pi, model } = await start(t, { settings, provider: "github-copilot", model: { cache: false } });
	await pi.prompt(work(16));
	assert.deepEqual([kinds(model), model.summaryRequests[0].headers["x-initiator"]], [["transcript"], "agent"]);
});

test("a transcript thinks at no more than medium, and the cached request at the session's level", async (t) => {
	const summary = (request) => (request.kind === "cached" ? { text: "" } : undefined);
	const { pi, model } = await start(
		t,
		under({}, { id: "main" }, { summary, piSettings: { defaultThinkingLevel: "high" } }),
	);
	await pi.prompt(work(16));
	assert.deepEqual(
		model.summaryRequests.map(({ body }) => body.reasoning_effort),
		["high", "medium"],
	);
});

test("GPT-6: the instruction goes before a last configuration_update item, which stays as it is", async (t) => {
	// This model's name makes the instruction continue the last tool result.
	const gpt = { id: "gpt-5.5", compat: { supportsMidConvoEffort: true } };
	const thinks = `(pi) => pi.on("message_end", ({ message }) => { if (message.role === "assistant") message.content.unshift({ type: "thinking", thinking: "" }); })`;
	const { pi, model } = await start(t, under({}, gpt, { protocol: "openai-responses", before: [thinks] }));
	await pi.prompt(work(16));
	const { input } = model.requests.find(({ text }) => text.includes("Pause the task")).body;
	assert.deepEqual(input.at(-1), { type: "configuration_update", reasoning: { effort: "medium" } });
	assert.match(input.at(-2).output, /Pause the task/);
});

for (const [id, dialect, options] of [
	["claude-opus-5-5", boundThinking, anthropic],
	["openai/gpt-6.2", dialects.compactionDropsReasoning()],
]) {
	test(`${id}: reasoning that a compaction drops counts neither in the announced size nor in what is kept`, async (t) => {
		const agent = (request, usual) => ({ ...usual(), thinking: filler(9000, request.tokens) });
		const { pi, model } = await start(
			t,
			under(dialect, { id }, { ...options, agent, settings: { ...settings, keepRecentTokens: 6000 } }),
		);
		await pi.prompt(work(8));
		const { tokensAfter } = (await compactions(pi))[0].details.earlyCompact;
		const next = model.agentRequests.find(hasSummary);
		assertNear(tokensAfter, next.tokens, 0.1);
		assertNear(
			shownTokens(
				pi.bars.find((bar) => bar.includes("] ~") && !/ready|compacting/.test(bar) && shownTokens(bar) > 5000),
			),
			next.tokens,
			0.1,
		);
		assert.ok(next.turns.filter(({ role }) => role === "tool").length >= 2);
	});
}

test("a router that leaves Claude and comes back after a compaction sends it no stale thinking", async (t) => {
	const claude = "claude-opus-5-5";
	const onlyClaude = {
		...dialects.boundThinking,
		refuse: (request) => (request.model === claude ? dialects.boundThinking.refuse(request) : undefined),
	};
	const { pi, model, sandbox } = await start(t, {
		settings,
		protocol: "anthropic-messages",
		models: [{ id: "main" }, { id: claude, reasoning: true }],
		model: { dialects: [onlyClaude] },
		agent: (request, usual) => ({ ...usual(), thinking: request.model === claude ? "Hm." : undefined }),
		before: [router],
	});
	await pi.send("set_model", { provider: "router", modelId: "auto" });
	for (const [id, prompt] of [
		[claude, work(17)],
		["main", "say hi"],
		[claude, "say hi"],
	]) {
		sandbox.write("project/route", id);
		await pi.prompt(prompt);
	}
	assert.deepEqual([model.summaryRequests.length, refused(model), await lastAnswer(pi)], [1, [], "done"]);
});
