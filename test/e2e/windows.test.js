// Small windows, and windows smaller than declared.

import assert from "node:assert/strict";
import { test } from "node:test";
import { windows } from "../../dev/model/dialects.ts";
import { filler } from "../../dev/model/text.ts";
import { canceller } from "./neighbours.js";
import { compactions, hasSummary, lastAnswer, refused, stage, start, switchTo, until, work } from "./support.js";

const model = { dialects: [windows({ small: 32_768, tiny: 16_384, boastful: 32_768 })] };
const MODELS = {
	vast: { contextWindow: 1_000_000 },
	small: { contextWindow: 32_768, maxTokens: 4000 },
	tiny: { contextWindow: 16_384, maxTokens: 4000 },
	boastful: { contextWindow: 131_072, maxTokens: 4000 },
};
const on = (...ids) => ({ model, models: ids.map((id) => ({ id, ...MODELS[id] })), settings: { maxTokens: 0 } });
const paste = `say: read this. ${filler(100_000, 5)} THE END`;

for (const position of ["on", "off"]) {
	test(`switched ${position}, what was carried on a 1M model shrinks to a 32k one`, async (t) => {
		const { pi, model } = await start(t, on("vast", "small"));
		await pi.prompt(paste);
		await pi.prompt(work(14));
		await pi.command("/auto-compact now");
		await until(async () => (await compactions(pi)).length);
		await pi.prompt("say hi");
		assert.ok(model.agentRequests.at(-1).tokens > 45_000);
		await pi.command(`/auto-compact ${position}`);
		await switchTo(pi, "small");
		await pi.prompt(work(1));
		assert.deepEqual([await lastAnswer(pi), refused(model)], ["done", []]);
		assert.match(model.agentRequests.at(-1).text, /say: read this[\s\S]*left out of entry[\s\S]*THE END/);
	});
}

test("shrinking what is carried needs no summary, and leaves room for the reply", async (t) => {
	const options = { ...on("vast", "small"), settings: { maxTokens: 0, keepRecentTokens: 1000 } };
	const { pi, model } = await start(t, options);
	await pi.prompt(paste);
	await pi.prompt(work(2));
	await pi.command("/auto-compact now");
	await until(() => pi.bar.includes("~"));
	await pi.prompt("say hi");
	await pi.prompt("say again");
	await switchTo(pi, "small");
	await pi.prompt("say more");
	assert.equal(model.agentRequests.at(-1).body.max_completion_tokens, 4000);
	assert.deepEqual([await lastAnswer(pi), refused(model), model.summaryRequests.length], ["done", [], 1]);
});

const OVERCOUNTED = {
	"an odd usage report, then none": [
		{ chars: 300 },
		{ chars: 300, usage: { input: 29_000 } },
		{ chars: 300, usage: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } },
	],
	"a long result of few tokens": [{ chars: 20_000 }, { chars: 20_000 }, { chars: 75_000 }],
	"a result that Pi takes for more than the whole request": [{ chars: 20_000 }, { chars: 84_000 }],
};

for (const [name, steps] of Object.entries(OVERCOUNTED)) {
	test(`the reply has room although Pi counts too much: ${name}`, async (t) => {
		const left = [...steps];
		const { pi, model } = await start(t, {
			...on("small"),
			model: { countTokens: (text) => text.length / 5 },
			piSettings: { compaction: { enabled: false } },
			settings: { threshold: 0.8, maxTokens: 0, mode: "blocking" },
			args: ["--auto-compact", "on"],
			agent() {
				const { chars, usage } = left.shift() ?? {};
				return chars ? { calls: [{ name: "work", args: { chars } }], usage } : { text: "done" };
			},
		});
		await pi.prompt("Go.");
		assert.deepEqual([await lastAnswer(pi), model.summaryRequests.length], ["done", 0]);
		assert.equal(model.agentRequests.at(-1).body.max_completion_tokens, 4000);
	});
}

const overcounted = (request, usual) =>
	request.turns.at(-1).text === "say much" ? { ...usual(), thinking: "Hm.", usage: { output: 3900 } } : undefined;
/** What is typed before and after the restart, our switch, how the replies end, and whether a summary comes. */
const RESUMED_FULL = {
	"comes after a compaction": ["say hi", `say ${filler(16_000)}`, "on", ["stop"], true],
	"comes after one, also if it was counted too high": ["say much", "say hi", "on", ["stop"], true],
	"is left to Pi while we are off": ["say much", "say hi", "off", ["length"], false],
};
for (const [name, [last, first, position, endings, isCompacted]] of Object.entries(RESUMED_FULL)) {
	test(`a resumed session's first request that would leave the reply no room ${name}`, async (t) => {
		const piSettings = { compaction: { enabled: false } };
		const settings = { maxTokens: 0, debounceTurns: 40 };
		const { open, plainArgs, model } = await stage(t, { ...on("small"), settings, piSettings, agent: overcounted });
		const plain = open([], plainArgs);
		await plain.prompt(work(12, 6200));
		await plain.prompt(last);
		const { length: before } = await plain.entries();
		await plain.close();
		const pi = open(["--continue", "--auto-compact", position]);
		await pi.prompt(first);
		const reasons = (await pi.entries()).slice(before).flatMap(({ message }) => message?.stopReason ?? []);
		assert.deepEqual([reasons, hasSummary(model.agentRequests.at(-1))], [endings, isCompacted]);
	});
}

test("a reply that runs to the model's own output limit is not asked for again", async (t) => {
	const { pi, model } = await start(t, { ...on("small"), agent: () => ({ text: filler(16_000) }) });
	await pi.prompt("say much");
	assert.equal(model.agentRequests.length, 1);
});

test("one message too large for a summary request is split, and all of it is read", async (t) => {
	const { pi, model } = await start(t, on("vast", "small"));
	await pi.prompt(`${paste} ${filler(60_000)} THE VERY END`);
	await pi.prompt(work(14));
	await switchTo(pi, "small");
	await pi.prompt("say hi");
	assert.deepEqual([await lastAnswer(pi), refused(model)], ["done", []]);
	const read = model.summaryRequests.map((request) => request.text).join();
	assert.match(read, /say: read this[\s\S]*THE END[\s\S]*THE VERY END/);
});

test("a summary request that overflows against the estimate is sent again in smaller parts", async (t) => {
	const overflow = { error: { status: 400, message: "context length exceeded" } };
	const { pi } = await start(t, {
		settings: { mode: "blocking" },
		model: { cache: false },
		summary: (request) => (request.tokens > 5000 ? overflow : undefined),
	});
	await pi.prompt(work(16));
	assert.deepEqual([(await compactions(pi)).length, pi.warnings], [1, []]);
});

test("a full window outranks the debounce and the gap after a failure", async (t) => {
	const { pi, model } = await start(t, {
		...on("small"),
		settings: { maxTokens: 0, debounceTurns: 3 },
		piSettings: { compaction: { enabled: false } },
		args: ["--auto-compact", "on"],
		summary: (_, n) => (n <= 4 ? { error: { status: 400, message: "no" } } : undefined),
	});
	await pi.prompt(work(14, 5000));
	await until(() => pi.bars.some((bar) => /summary failed$/.test(bar)));
	await pi.prompt(work(6, 36_000));
	assert.deepEqual([await lastAnswer(pi), refused(model).length], ["done", 4]);
	assert.doesNotMatch(model.agentRequests.at(-1).text, /This is a digest/);
});

test("at 16k it stays off, says in time how to turn it on, and then finishes 80 turns", async (t) => {
	const { pi, model } = await start(t, on("tiny"));
	await pi.prompt("say hi");
	assert.deepEqual(pi.warnings, []);
	await pi.prompt(work(3));
	assert.match(pi.bar, /off$/);
	assert.match(pi.warnings.join(), /16k window is under 32k.*\/auto-compact on/);
	assert.match(await pi.command("/auto-compact on"), /is on for this session, at 8k/);
	await pi.prompt(work(80));
	assert.deepEqual([await lastAnswer(pi), refused(model), pi.warnings.slice(1)], ["done", [], []]);
	assert.ok(model.requests.every(({ body }) => body.max_completion_tokens >= 1000));
});

test("a result that could never be sent is summarised too, but not for ever", async (t) => {
	let reads = 1;
	const agent = () => (reads-- > 0 ? { calls: [{ name: "work", args: { chars: 60_000 } }] } : { text: "done" });
	const { pi, model } = await start(t, { ...on("tiny"), agent, args: ["--auto-compact", "on"] });
	await pi.prompt("Read it.");
	assert.deepEqual([await lastAnswer(pi), refused(model)], ["done", []]);
	reads = 30;
	await pi.prompt("Read it again.");
	assert.ok(model.agentRequests.length < 10 && refused(model).length > 0);
});

for (const enabled of [true, false]) {
	test(`the real window is learned from two overflows, with Pi's compaction ${enabled ? "on" : "off"}`, async (t) => {
		const args = ["--auto-compact", "on"];
		const { pi, model, open } = await start(t, { ...on("boastful"), args, piSettings: { compaction: { enabled } } });
		await pi.prompt(work(50));
		assert.deepEqual([await lastAnswer(pi), refused(model).length, pi.warnings.length], ["done", 2, 1]);
		assert.match(pi.warnings[0], /boastful has a 33k window, not 131k/);
		assert.match(pi.bar, /k\/33k/);
		await pi.close();
		const resumed = open(["--continue"]);
		assert.match(await until(() => resumed.bar), /k\/33k/);
		await resumed.command("/auto-compact reset");
		await until(() => /k\/131k/.test(resumed.bar));
	});
}

test("an extension that cancels Pi's last resort does not end the run", async (t) => {
	const { pi } = await start(t, { ...on("boastful"), before: [canceller()] });
	await pi.prompt(work(20));
	assert.equal(await lastAnswer(pi), "done");
});

const windowless = (contextWindow) => `(pi) => pi.on("session_start", (_event, { model }) => {
	const { baseUrl, api, cost, input } = model;
	pi.registerProvider("bare", { baseUrl, api, apiKey: "none", models: [{ id: "m", name: "m", cost, input, maxTokens: 8000, contextWindow: ${contextWindow} }] });
})`;

for (const contextWindow of ["undefined", "NaN"]) {
	test(`with a contextWindow of ${contextWindow} the bar says that it is unknown, and the run goes on`, async (t) => {
		const piSettings = { compaction: { keepRecentTokens: 4000 } };
		const { pi } = await start(t, { piSettings, before: [windowless(contextWindow)] });
		await pi.send("set_model", { provider: "bare", modelId: "m" });
		await pi.prompt(work(8));
		// With no window at all, Pi has compacted by itself.
		if ((await compactions(pi)).length === 0) await pi.send("compact");
		await pi.prompt(work(2));
		assert.equal(await lastAnswer(pi), "done");
		assert.match(pi.bar, /^~?[\d.]+k, window unknown$/);
		const status = await pi.command("/auto-compact status");
		assert.match(status, /window is unknown/);
		assert.doesNotMatch(status + (await pi.command("/auto-compact advise")), /NaN/);
		const carried = (await pi.entries()).filter(({ customType }) => customType === "pi-early-compact:carry");
		assert.equal(carried.length, (await compactions(pi)).length);
	});
}
