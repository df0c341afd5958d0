import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { blankSummary, filler } from "../../dev/model/text.ts";
import {
	compactions,
	gate,
	hasSummary,
	stage,
	start,
	staysUnderTrigger,
	switchTo,
	until,
	work,
	workUntil,
} from "./support.js";

/** Lets the agent reply only once every summary under way has been taken in, as if summaries were instant. */
function inStep(context) {
	return async () => {
		await context().pi.send("get_state");
		await until(() => !/summarising/.test(context().pi.bar));
	};
}

test("prepares ahead and commits at the trigger, which no request passes", async (t) => {
	const context = await start(t, { agent: inStep(() => context) });
	const { pi, model } = context;
	await pi.prompt(work(40));
	const stored = await compactions(pi);
	assert.ok(stored.length >= 2);
	assert.ok(staysUnderTrigger(model));
	assert.doesNotMatch(pi.bars.join(), /compacting/);
	assert.ok(stored.every(({ details: { earlyCompact } }) => earlyCompact.tokensBefore >= 30_000));
	assert.match(pi.bars.join("\n"), /summarising\n(.*\n)*.*to compaction, summary ready\n/);
	assert.match(stored[0].summary, /messages after this summary are newer and take precedence/);

	const events = pi.notices.filter((notice) => notice.startsWith("event ")).map((line) => JSON.parse(line.slice(6)));
	assert.deepEqual(
		events.map(({ id, route, tokensAfter }) => [id, route, tokensAfter]),
		stored.map(({ id, details }) => [id, "cached", details.earlyCompact.tokensAfter]),
	);
	for (const type of ["compaction_start", "compaction_end"]) {
		assert.equal(pi.lines.filter((line) => line.type === type).length, stored.length);
	}
});

test("a late summary lets the agent go on to the ceiling, and everything newer is kept", async (t) => {
	const summary = gate();
	const { pi, model } = await start(t, { summary });
	const run = pi.prompt(work(32));
	await until(() => /compacting/.test(pi.bar));
	const last = model.agentRequests.at(-1);
	assert.ok(last.tokens > 57_500 && last.tokens < 60_000, `${last.tokens}`);
	summary.open();
	await run;
	const callsIn = (request) => request.turns.flatMap((turn) => turn.resultIds);
	const seen = callsIn(model.summaryRequests[0]);
	const kept = callsIn(model.agentRequests.find(hasSummary));
	assert.ok(callsIn(last).every((id) => seen.includes(id) || kept.includes(id)));
	assert.ok(kept.length >= 5);
});

for (const mode of ["background", "blocking"]) {
	test(`${mode}: a run settles without its summary, which is in force for the next prompts`, async (t) => {
		const summary = gate();
		const agent = (request) => (request.turns.at(-1).text === "say much" ? { text: filler(24_000) } : undefined);
		const { pi, model } = await start(t, { summary, agent, settings: { mode, maxTokens: 40_000 } });
		await pi.prompt(work(16));
		await pi.prompt("say much");
		await until(() => model.summaryRequests.length);
		summary.open();
		await until(() => /ready$|next prompt/.test(pi.bar));
		const before = model.agentRequests.length;
		const first = pi.prompt("say one");
		await Promise.all([first, pi.send("prompt", { message: "say two", streamingBehavior: "followUp" })]);
		await until(() => model.agentRequests.length === before + 2);
		const next = model.agentRequests.slice(before);
		assert.deepEqual(
			next.map((request) => [request.turns.at(-1).text, hasSummary(request)]),
			[
				["say one", true],
				["say two", true],
			],
		);
		assert.deepEqual([(await compactions(pi)).length, model.summaryRequests.length], [1, 1]);
	});
}

test("a run that a tool ends does not wait either", async (t) => {
	const { pi, model } = await start(t, { summary: gate(), settings: { mode: "blocking" } });
	await pi.prompt(work(10));
	await pi.prompt(`do ${JSON.stringify([{ name: "work", args: { chars: 40_000, terminate: true } }])}`);
	assert.ok(await until(() => model.summaryRequests.length));
});

for (const [name, settings, prompt] of [
	["history is under Pi's keepRecentTokens", { maxTokens: 16_000 }, "say hi"],
	["the user sends a prompt", {}, "say hi"],
]) {
	test(`an idle summary is in force by the next request when ${name}`, async (t) => {
		const summary = gate();
		const { pi, model } = await start(t, { summary, settings });
		await pi.prompt(work(settings.maxTokens ? 8 : 15));
		summary.open();
		await until(() => /ready$|next prompt/.test(pi.bar));
		await pi.prompt(prompt);
		const first = model.agentRequests.at(-1);
		await pi.prompt("say more");
		assert.ok(hasSummary(first) && first.tokens < 10_000);
		assert.deepEqual(model.agentRequests.at(-1).turns.slice(0, first.turns.length), first.turns);
		assert.equal((await compactions(pi)).length, 1);
		assert.ok(!pi.lines.some((line) => line.errorMessage));
	});
}

async function storedSession(t, options) {
	const staged = await stage(t, options);
	const earlier = staged.open([], staged.plainArgs);
	await earlier.prompt(work(30));
	await earlier.close();
	return staged;
}

test("opening a session past its trigger spends nothing, and its first prompt does not wait", async (t) => {
	const summary = gate();
	const { open, model } = await storedSession(t, { summary });
	const pi = open(["--continue"]);
	await until(() => /compaction due$/.test(pi.bar));
	await sleep(600);
	assert.equal(model.summaryRequests.length, 0);
	await pi.prompt("say hi");
	summary.open();
	await until(() => /ready$|next prompt/.test(pi.bar));
	await pi.prompt("say more");
	assert.ok(hasSummary(model.agentRequests.at(-1)));
});

test("a history too long for the smaller model is summarised in parts", async (t) => {
	const models = [{ id: "main" }, { id: "small", contextWindow: 64_000, maxTokens: 4000 }];
	const piSettings = { compaction: { reserveTokens: 4000 } };
	const { pi, model } = await start(t, { models, piSettings, settings: { maxTokens: 0, mode: "blocking" } });
	await pi.prompt(work(84, 1900));
	await pi.send("set_model", { provider: "scripted", modelId: "small" });
	assert.match(pi.bar, /compacts at next prompt, cache cold$/);
	assert.equal(model.summaryRequests.length, 0);
	await pi.prompt("say hi");
	assert.equal(model.summaryRequests.length, 2);
	assert.match(model.summaryRequests[1].text, /<previous-summary>\n## Goal\nScripted summary 1/);
	assert.ok(model.agentRequests.at(-1).tokens < 10_000);
});

test("takes over on a window so small that Pi would compact every turn", async (t) => {
	const models = [{ id: "main" }, { id: "small", contextWindow: 32_768, maxTokens: 4000 }];
	const { pi, model } = await start(t, { models, settings: { maxTokens: 0 } });
	await pi.prompt(work(15));
	await pi.send("set_model", { provider: "scripted", modelId: "small" });
	await pi.prompt(work(15, 3200));
	assert.equal((await compactions(pi)).filter((entry) => !entry.fromHook).length, 0);
	assert.ok(model.agentRequests.slice(-14).every((request) => request.tokens < 16_384));
});

test("a hung summary times out, and a slow one that keeps writing does not", async (t) => {
	const hung = gate();
	const { pi } = await start(t, {
		settings: { mode: "blocking" },
		piSettings: { retry: { enabled: false, provider: { timeoutMs: 1500 } } },
		model: { cache: false },
		summary: (_, n) => (n === 1 ? hung() : { text: blankSummary(), streamMs: 2000 }),
	});
	await pi.prompt(work(16));
	assert.match(pi.warnings.join(), /timed out/);
	await pi.command("/auto-compact on");
	await pi.prompt(work(1));
	assert.equal((await compactions(pi)).length, 1);
});

test("Pi's own automatic compaction is handed our summary", async (t) => {
	const summary = gate({ text: blankSummary(400, 77) });
	const agent = (request) => (request.turns.at(-1).text === "say much" ? { text: filler(32_000) } : undefined);
	const { pi, model } = await start(t, { summary, agent, piSettings: { compaction: { reserveTokens: 166_000 } } });
	await workUntil(pi, /summarising/);
	const run = pi.prompt("say much");
	await until(() => pi.lines.some((line) => line.type === "compaction_start" && line.reason === "threshold"));
	summary.open();
	await run;
	const [entry, ...others] = await compactions(pi);
	assert.match(entry.summary, /Scripted summary 77/);
	assert.deepEqual([others, model.summaryRequests.length], [[], 1]);
	await until(() => pi.notices.some((notice) => notice.startsWith("Compacted")));
});

test("overflow recovery is handed a ready summary", async (t) => {
	const overflow = { error: { status: 400, message: "prompt is too long: 250000 tokens > 200000 maximum" } };
	const agent = (request) => (request.turns.at(-1).text === "say big" && !hasSummary(request) ? overflow : undefined);
	const { pi, model } = await start(t, { agent, piSettings: { compaction: { keepRecentTokens: 4000 } } });
	await workUntil(pi, /summarising|ready/);
	await until(() => /ready$|next prompt/.test(pi.bar));
	await pi.prompt("say big");
	assert.equal((await pi.send("get_last_assistant_text")).text, "done");
	assert.deepEqual([(await compactions(pi)).length, model.summaryRequests.length], [1, 1]);
});

test("the default mode blocks for a free model on a local address", async (t) => {
	const models = [{ id: "main", cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }];
	const { pi } = await start(t, { models });
	await pi.prompt(work(16));
	assert.ok(pi.bars.some((bar) => /compacting/.test(bar)) && !pi.bars.some((bar) => /summarising/.test(bar)));
});

test("idle mode compacts between runs, through Pi's pipeline and other extensions' hooks", async (t) => {
	const writer = `(pi) => pi.on("session_before_compact", ({ preparation, customInstructions }) => ({
		compaction: { ...preparation, summary: "Theirs. " + customInstructions },
	}))`;
	const { pi, model } = await start(t, {
		settings: { mode: "idle" },
		piSettings: { compaction: { keepRecentTokens: 4000 } },
		before: [writer],
	});
	await pi.prompt(work(24));
	assert.equal((await compactions(pi)).length, 0);
	await pi.prompt("say hi");
	assert.match(model.agentRequests.at(-1).text, /Theirs\. Focus on the most recent work/);
	assert.equal(model.summaryRequests.length, 0);
	assert.ok(pi.notices.some((notice) => /^event .*"route":"pi"/.test(notice)));
});

for (const [contextWindow, threshold, isCompacted] of [
	[1e6, "40%", false],
	[1e6, "80k", false],
	[200_000, "40%", true],
]) {
	test(`at ${threshold}, a switch to a window of ${contextWindow} with a summary ready does what the bar says`, async (t) => {
		const models = [{ id: "main" }, { id: "other", contextWindow }];
		const { pi } = await start(t, { models, settings: { maxTokens: 0, threshold } });
		await pi.prompt(work(32));
		while (!/ready|summarising/.test(pi.bar)) await pi.prompt(work(1));
		await until(() => /ready/.test(pi.bar));
		await switchTo(pi, "other");
		assert.deepEqual([/next prompt/.test(pi.bar), /to compaction/.test(pi.bar)], [isCompacted, !isCompacted]);
		await pi.prompt("say hello");
		assert.equal((await compactions(pi)).length, Number(isCompacted));
	});
}

test("the bar says compacting, and the chat that the agent waits, only while it does", async (t) => {
	const held = gate();
	const { pi, model } = await start(t, { summary: held });
	await pi.prompt(work(8));
	assert.match(await pi.command("/auto-compact now"), /in the background/);
	await pi.prompt(work(2));
	assert.match(pi.bar, /200k, summarising$/);
	const run = pi.prompt(work(22));
	await until(() => /compacting/.test(pi.bar));
	assert.ok(model.agentRequests.at(-1).tokens > 55_000);
	held.open();
	await run;
});

test("a summary that starts past the ceiling is not said to be in the background", async (t) => {
	const { pi } = await start(t);
	await pi.prompt(work(8));
	await pi.prompt(work(1, 200_000));
	assert.match(pi.notices[0], /^Summarising .* The agent waits/);
});
