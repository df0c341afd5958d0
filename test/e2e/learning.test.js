// We learn only what an error states, and test that again.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { blankSummary } from "../../dev/model/text.ts";
import { ODD_SERVERS } from "./oddities.js";
import { assertNear, compactions, lastAnswer, shownTokens, start, work } from "./support.js";

const error = (status, message) => ({ error: { status, message } });
const kinds = (model) => model.summaryRequests.map(({ kind }) => kind[0]).join("");
const miss = ({ tokens }, n) => ({ text: blankSummary(400, n), usage: { input: tokens, cacheRead: 0 } });
const blocking = { settings: { mode: "blocking" } };
const status = async (pi) => (await pi.command("/auto-compact status")).replace(/\s+/g, " ");
const slowAgent = () => sleep(3);

for (const [name, reply, expected] of [
	["cache miss", miss, "cccc"],
	["spell of 529s", () => error(529, "Overloaded"), "ctcctc"],
	["tool call", () => ({ calls: [{ name: "work", args: { chars: 1 } }] }), "ctcctc"],
]) {
	test(`one ${name} now and then does not end the cached route`, async (t) => {
		let cached = 0;
		const summary = (request, n) =>
			request.kind === "cached" && ++cached % 2 && cached < 4 ? reply(request, n) : undefined;
		const { pi, model } = await start(t, { ...blocking, summary });
		await pi.prompt(work(60));
		assert.deepEqual([kinds(model).slice(0, expected.length), pi.warnings], [expected, []]);
		assert.doesNotMatch(await status(pi), /Learned/);
	});
}

test("misses of the cache teach nothing, however many", async (t) => {
	const summary = (request, n) => (request.kind === "cached" ? miss(request, n) : undefined);
	const { pi, model } = await start(t, { ...blocking, summary });
	await pi.prompt(work(60));
	assert.match(kinds(model), /^c{4,}$/);
});

test("a refusal of two requests at once holds for eight compactions; status says so, and reset forgets", async (t) => {
	const summary = (_, n) => (n === 1 ? error(429, "Too many concurrent requests.") : undefined);
	const { pi } = await start(t, { summary, agent: slowAgent });
	await pi.prompt(work(24));
	assert.match(await status(pi), /Learned scripted\/main serves one request at a time \(tested again in 7 compactions/);
	await pi.command("/auto-compact reset");
	assert.doesNotMatch(await status(pi), /Learned|blocking/);
});

const TOKENS_A_MINUTE = error(429, "Rate limit reached: 200,000 tokens per minute");

for (const [name, failing] of [
	["once", [1]],
	["twice", [2, 4]],
]) {
	test(`a 429 about tokens a minute ${name}, leaves summaries in the background`, async (t) => {
		const summary = async (_, n) => (failing.includes(n) ? TOKENS_A_MINUTE : sleep(150));
		const { pi } = await start(t, { summary, agent: slowAgent });
		await pi.prompt(work(52));
		assert.deepEqual(pi.warnings, []);
		assert.doesNotMatch(await status(pi), /Learned|blocking/);
		assert.ok((await compactions(pi)).length >= 2);
	});
}

test("Codex's 429 for five turns pauses nothing, blames no header and teaches nothing", async (t) => {
	const isDown = () => model.agentRequests.length < 19;
	const { pi, model } = await start(t, {
		protocol: "openai-codex-responses",
		piSettings: { transport: "sse", retry: { enabled: false, provider: { maxRetries: 0 } } },
		agent: slowAgent,
		summary: () => (isDown() ? error(429, "Slow down") : undefined),
	});
	await pi.prompt(work(40));
	assert.ok(model.summaryRequests[0].error && (await compactions(pi)).length >= 1);
	assert.doesNotMatch([...pi.warnings, ...pi.bars].join(), /header|paused|second request/i);
	assert.doesNotMatch(await status(pi), /Learned/);
});

test("the real status decides where the wording has none", async (t) => {
	const { pi } = await start(t, {
		...blocking,
		protocol: "openai-codex-responses",
		piSettings: { transport: "sse", retry: { enabled: false, provider: { maxRetries: 0 } } },
		summary: () => (pi.warnings.length === 0 ? error(503, "Not now") : undefined),
	});
	await pi.prompt(work(17));
	assert.match(pi.warnings.join(), /failed: 503 .*tried again/);
});

for (const enabled of [true, false]) {
	test(`one overflow from a router costs one compaction, with Pi's compaction ${enabled ? "on" : "off"}`, async (t) => {
		const small = error(400, "This model's maximum context length is 32768 tokens.");
		const { pi, model } = await start(t, {
			settings: { maxTokens: 0 },
			piSettings: { compaction: { enabled } },
			args: ["--auto-compact", "on"],
			agent: () => (model.agentRequests.length === 20 ? small : undefined),
		});
		await pi.prompt(work(42));
		assert.deepEqual([await lastAnswer(pi), (await compactions(pi)).length, pi.warnings], ["done", 1, []]);
		assert.match(pi.bar, /k\/200k/);
	});
}

/** The agent's replies at these turns report `factor` times their prompt. */
const inflating = (isOdd, factor) => {
	let turn = 0;
	return (request, usual) => ({
		...usual(),
		usage: isOdd(++turn) ? { input: Math.round(request.tokens * (factor - 1)) } : undefined,
	});
};

test("one report of 2.1 times the prompt moves nothing, and two in a row are believed", async (t) => {
	const once = await start(t, { settings: { maxTokens: 0 }, agent: inflating((turn) => turn === 22, 2.1) });
	await once.pi.prompt(work(30));
	assert.deepEqual(once.model.summaryRequests, []);
	assert.ok(once.pi.bars.every((bar) => shownTokens(bar) < 66_000));
	const always = await start(t, { settings: { maxTokens: 0 }, agent: inflating((turn) => turn >= 10, 2.1) });
	await always.pi.prompt(work(10));
	assertNear(shownTokens(always.pi.bar), always.model.agentRequests.at(-1).tokens * 2.1, 0.05);
});

test("an agent that runs the same command for ten packages, with new output each time, is in no loop", async (t) => {
	let turns = 0;
	const tester = `(pi) => { let run = 0; pi.registerTool({ name: "tests", label: "", description: "Test.", parameters: { type: "object", properties: {} },
		execute: async () => ({ content: [{ type: "text", text: Array.from({ length: 900 }, (_, at) => "ok " + run + " case " + at * ++run).join("\\n") }] }) }); }`;
	const agent = () => (++turns > 60 ? { text: "done" } : { calls: [{ name: "tests", args: { suite: turns % 5 } }] });
	const { pi } = await start(t, {
		before: [tester],
		agent,
		settings: { mode: "blocking", keepRecentTokens: 1000, debounceTurns: 0 },
	});
	await pi.prompt("Test them all.");
	assert.ok((await compactions(pi)).length >= 6);
	assert.deepEqual(pi.warnings, []);
});

for (const [name, usageOf] of Object.entries(ODD_SERVERS)) {
	test(`a server that ${name} keeps its window`, async (t) => {
		const agent = (request, usual) => ({ ...usual(), usage: usageOf(request, model.requests.length) });
		const { pi, model } = await start(t, { agent, settings: { maxTokens: 0 } });
		await pi.prompt(work(20));
		await pi.prompt(work(30, 600));
		const { window, learned } = JSON.parse(await pi.command("/auto-compact status json"));
		assert.deepEqual([window, learned, pi.warnings, model.summaryRequests], [200_000, [], [], []]);
	});
}
