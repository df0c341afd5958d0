// Pauses that outlast the prompt cache.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cacheLife } from "../../dev/model/dialects.ts";
import { blankSummary } from "../../dev/model/text.ts";
import { assertNear, compactions, hasSummary, stage, start, switchTo, until, work, workUntil } from "../e2e/support.js";

/** A summary for a break starts in the last quarter of this, which a busy machine must not miss. */
const LIFE_S = 4;
const FREE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const brief = (settings, model) => ({
	settings: { maxTokens: 0, ...settings },
	models: [{ id: "main", promptCache: { short: LIFE_S }, ...model }],
	model: { dialects: [cacheLife(LIFE_S * 1000)] },
});
const breaks = brief({ afterBreak: "30k" });
const untilCold = (pi) => until(() => pi.bar.includes("cache cold"));
const untilReady = (pi) => until(() => /ready|next prompt/.test(pi.bar));
const billOf = async (pi) => (await pi.send("get_session_stats")).tokens.output;
const outputOf = (model) => model.requests.reduce((sum, { usage }) => sum + usage.output, 0);

test("one summary is bought for a break, and a cold return is small", async (t) => {
	const { pi, model } = await start(t, breaks);
	await pi.prompt(work(10, 16_000));
	await untilCold(pi);
	assert.deepEqual([model.summaryRequests.length, await compactions(pi)], [1, []]);
	await pi.prompt("say hi");
	assert.ok(hasSummary(model.requests.at(-1)) && model.requests.at(-1).tokens < 15_000);
	assert.deepEqual([model.summaryRequests.length, pi.warnings], [1, []]);
	assert.doesNotMatch(pi.bar, /cold/);
});

test("a warm return loses nothing", async (t) => {
	const { pi, model } = await start(t, {
		...breaks,
		models: [{ id: "main", promptCache: { short: 2 * LIFE_S } }],
		model: {},
	});
	await pi.prompt(work(10, 16_000));
	await untilReady(pi);
	await pi.prompt("say hi");
	const [summary, last] = model.requests.slice(-2);
	assert.ok(
		summary.kind === "cached" && summary.cachedTokens > 50_000 && !hasSummary(last) && last.cachedTokens > 50_000,
	);
});

test("a summary for a break outlives quitting, and is paid and booked once", async (t) => {
	const { pi, open, model } = await start(t, breaks);
	await pi.prompt(work(10, 16_000));
	await untilReady(pi);
	await pi.close();
	const resumed = open(["--continue"]);
	await untilCold(resumed);
	await resumed.prompt("say hi");
	assert.ok(hasSummary(model.requests.at(-1)));
	assert.deepEqual([model.summaryRequests.length, await billOf(resumed)], [1, outputOf(model)]);
});

test("a long tool call is a break too", async (t) => {
	const { pi, model } = await start(t, breaks);
	await pi.prompt(work(10, 16_000));
	await pi.prompt(`do ${JSON.stringify([{ name: "bash", args: { command: `sleep ${2 * LIFE_S}` } }])}`);
	assert.deepEqual([hasSummary(model.requests.at(-1)), model.summaryRequests.length], [true, 1]);
});

test("while Pi keeps the cache warm no summary is bought, and one is when it stops", async (t) => {
	const twice = `(pi) => { let left = 2; pi.on("cache_warming_decision", () => ({ action: left-- > 0 ? "warm" : "stop" })); }`;
	const { pi, model } = await start(t, {
		...brief({ afterBreak: "30k" }, { promptCache: { short: 11 } }),
		model: {},
		before: [twice],
	});
	await pi.prompt(work(10, 16_000));
	await untilReady(pi);
	const entries = await pi.entries();
	const [lastRefresh, ready] = [entries.findLast(({ kind }) => kind === "cache_warm"), entries.at(-1)];
	assert.ok(ready.data.startedAt - Date.parse(lastRefresh.timestamp) >= 8000);
	assert.deepEqual(
		model.summaryRequests.map(({ kind }) => kind),
		["cached"],
	);
});

test("none is bought by default, for a free local model, or on opening a session", async (t) => {
	for (const options of [brief({}), brief({ afterBreak: "30k" }, { cost: FREE })]) {
		const { pi, model } = await start(t, options);
		await pi.prompt(work(10, 16_000));
		await untilCold(pi);
		assert.equal(model.summaryRequests.length, 0);
	}
	const { open, model, plainArgs } = await stage(t, breaks);
	const plain = open([], plainArgs);
	await plain.prompt(work(10, 16_000));
	await plain.close();
	await untilCold(open(["--continue"]));
	assert.equal(model.summaryRequests.length, 0);
});

test("the first dear cold return is named, with its cost and the setting", async (t) => {
	const { pi, model } = await start(t, {
		...brief({}, { contextWindow: 1_000_000 }),
		model: { dialects: [cacheLife(1000)] },
	});
	for (const [turns, warnings] of [
		[2, 0],
		[10, 1],
		[1, 1],
	]) {
		await pi.prompt(work(turns, 48_000));
		await untilCold(pi);
		await pi.prompt("say hi");
		assert.equal(pi.warnings.length, warnings);
		if (turns === 10)
			assertNear(Number(/cost \$([\d.]+\d)/.exec(pi.warnings[0])[1]), model.requests.at(-1).tokens * 3.75e-6, 0.02);
	}
	const [command, from] = /\/auto-compact save afterBreak=(\d+)k$/.exec(pi.warnings[0]);
	assert.ok(from * 1000 < model.requests.at(-1).tokens);
	await pi.command(command);
	await pi.prompt("say hi");
	await until(() => model.summaryRequests.length > 0);
});

async function warningAfterBreak(t, cost, prompt) {
	const { pi } = await start(t, { ...brief({}, { cost }), model: { dialects: [cacheLife(1000)] } });
	await pi.prompt(prompt);
	await untilCold(pi);
	await pi.prompt("say hi");
	return pi.warnings[0];
}

test("at the default trigger the advice after a break names a size that the session reaches", async (t) => {
	const cost = { input: 15, output: 75, cacheRead: 1.5, cacheWrite: 18.75 };
	assert.match(await warningAfterBreak(t, cost, work(4, 48_000)), /afterBreak=[45]\dk$/);
});

test("where a summary would not make the context smaller, the warning after a break advises nothing", async (t) => {
	const cost = { input: 30, output: 150, cacheRead: 3, cacheWrite: 37.5 };
	assert.match(await warningAfterBreak(t, cost, work(2, 40_000)), /cache expired .* at list prices\.$/);
});

const two = { models: [{ id: "main" }, { id: "other" }] };
async function forkAtEnd(pi) {
	await pi.prompt("say more");
	await pi.send("fork", { entryId: (await pi.entries()).findLast(({ message }) => message?.role === "user").id });
	return pi;
}
const lastEntryId = async (pi) => (await pi.entries()).at(-1).id;
for (const [name, [isCold, act]] of Object.entries({
	"a model switch": [true, ({ pi }) => switchTo(pi, "other").then(() => pi)],
	"a reload": [false, ({ pi }) => pi.command("/restart").then(() => pi)],
	"a resume": [false, ({ pi, open }) => pi.close().then(() => open(["--continue"]))],
	"a fork": [false, ({ pi }) => forkAtEnd(pi)],
	"a move in the tree": [
		false,
		async ({ pi }) => {
			const [first, leaf] = [
				(await pi.entries()).find(({ message }) => message?.role === "assistant").id,
				await lastEntryId(pi),
			];
			for (const id of [first, leaf]) await pi.command(`/go-to ${id}`);
			return pi;
		},
	],
})) {
	test(`after ${name} a summary that is ready is used ${isCold ? "at once" : "only at the trigger"}`, async (t) => {
		const staged = await start(t, two);
		const { model } = staged;
		await workUntil(staged.pi, /summarising|ready/);
		await untilReady(staged.pi);
		const pi = await act(staged);
		await pi.prompt("say hi");
		assert.equal(hasSummary(model.requests.at(-1)), isCold);
		await pi.prompt(work(3));
		assert.deepEqual([hasSummary(model.requests.at(-1)), model.summaryRequests.length], [true, 1]);
		if (name !== "a fork") assert.equal(await billOf(pi), outputOf(model));
	});
}

test("a summary that was dropped does not come back with a resume", async (t) => {
	const { pi, open, model } = await start(t);
	await workUntil(pi, /summarising|ready/);
	await untilReady(pi);
	await pi.command("/auto-compact off");
	await pi.command("/auto-compact on");
	await pi.close();
	await open(["--continue"]).prompt("say hi");
	assert.ok(!hasSummary(model.agentRequests.at(-1)));
});

const amountOf = (report, name) => Number(new RegExp(`${name} +~?\\$([\\d.]+)`).exec(report)[1]);

test("the report's estimates for plain Pi and another trigger match what those really bill", async (t) => {
	const play = async (settings, isPlain) => {
		// The estimates take notes to be as long as was asked.
		const summary = (_, n) => ({ text: blankSummary(isPlain ? 8000 : (settings.threshold ?? 0.4) * 30_000, n) });
		const { open, plainArgs } = await stage(t, {
			settings: { mode: "blocking", ...settings },
			summary,
		});
		const pi = open([], isPlain ? plainArgs : undefined);
		await pi.prompt(work(70, 12_000));
		return { pi, cost: (await pi.send("get_session_stats")).cost };
	};
	const { pi, cost } = await play({ maxTokens: 0 });
	const report = await pi.command("/auto-compact status");
	assertNear(amountOf(report, "This session"), cost, 0.01);
	assertNear(amountOf(report, "Plain Pi"), (await play({}, true)).cost, 0.1);
	const advice = await pi.command("/auto-compact advise");
	assert.equal(amountOf(advice, "Plain Pi"), amountOf(report, "Plain Pi"));
	assertNear(amountOf(advice, "cap 60k"), (await play({ maxTokens: 0, threshold: 0.3 })).cost, 0.1);
	assert.match(report, /about \$[\d.]+ less than plain Pi, at list/);
});

test("the report shows a loss, and no bill for a free model, whose JSON still has the tokens", async (t) => {
	const { pi } = await start(t, { settings: { mode: "blocking" }, summary: () => ({ text: blankSummary(8000) }) });
	await pi.prompt(work(15));
	const report = await pi.command("/auto-compact status");
	assert.match(report, /about \$[\d.]+ more than plain Pi/);
	assert.doesNotMatch(report, /With /);
	const free = await start(t, { models: [{ id: "main", cost: FREE }] });
	await free.pi.prompt(work(30));
	assert.doesNotMatch(await free.pi.command("/auto-compact status"), /Bill/);
	const [ours, plain] = JSON.parse(await free.pi.command("/auto-compact status json")).bills;
	assert.deepEqual([ours.dollars, plain.dollars, ours.tokens < plain.tokens], [0, 0, true]);
});
