// A summary that requests show before Pi has stored it, and what we cost in cache.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
	assertNear,
	compactions,
	costOf,
	gate,
	hasSummary,
	IS_OLDEST_PI,
	shownTokens,
	stage,
	start,
	until,
	work,
	workUntil,
} from "./support.js";

/** A request that uses a summary which Pi could not be asked to store, and is still unanswered. */
async function inUse(t, options) {
	const held = gate({ text: "at last" });
	const agent = (request) => (request.turns.at(-1).text === "say slowly" ? held() : undefined);
	const staged = await stage(t, {
		agent,
		settings: { mode: "blocking" },
		piSettings: { compaction: { enabled: false } },
		...options,
	});
	const earlier = staged.open([], staged.plainArgs);
	await earlier.prompt(work(30));
	await earlier.close();
	const pi = staged.open(["--continue", "--auto-compact", "on"]);
	await pi.prompt("say hi");
	await pi.send("prompt", { message: "/wake say slowly" });
	await until(() => staged.model.agentRequests.some(hasSummary));
	return { ...staged, pi, held };
}

async function assertStillInUse({ model }, pi) {
	const shown = shownTokens(await until(() => pi.bar));
	await pi.prompt("say hi");
	assert.ok(hasSummary(model.agentRequests.at(-1)) && shown < 10_000);
	assertNear(shown, model.agentRequests.at(-1).tokens, 0.1);
	const stored = await compactions(pi);
	assert.deepEqual([stored.length, model.summaryRequests.length], [1, 1]);
	assert.equal(costOf(stored[0]).output, model.summaryRequests[0].usage.output);
	assert.equal(pi.notices.filter((notice) => notice.startsWith("Compacted")).length, 1);
}

for (const ending of ["the reply", "Esc"]) {
	test(`a summary stays in use after off and ${ending}`, async (t) => {
		const context = await inUse(t);
		const { pi, held } = context;
		await pi.command("/auto-compact off");
		if (ending === "Esc") await pi.send("abort");
		else held.open();
		await until(async () => !(await pi.send("get_state")).isStreaming);
		await assertStillInUse(context, pi);
	});
}

test("a summary stays in use after a kill, and what it replaced can be recalled", async (t) => {
	const context = await inUse(t, { ownProcess: true });
	await context.pi.kill();
	const pi = context.open(["--continue", "--auto-compact", "off"]);
	assert.match(await pi.command("/auto-compact recall 30x6400"), /^1 passage/);
	await assertStillInUse(context, pi);
});

test("a summary in use that /compact overtakes is still paid for", { skip: IS_OLDEST_PI }, async (t) => {
	const { pi, model } = await inUse(t);
	await pi.send("compact");
	const billed = model.requests.flatMap((request) => Object.values(request.usage ?? {})).reduce((a, b) => a + b);
	assert.equal((await pi.send("get_session_stats")).tokens.total, billed);
});

test("a ready summary and a higher trigger leave the tools and the cache alone", async (t) => {
	const summary = gate();
	const { pi, model } = await start(t, { summary });
	await pi.prompt(work(15));
	summary.open();
	await until(() => /ready$/.test(pi.bar));
	await pi.command("/auto-compact 150k");
	await pi.prompt("say hi");
	const [before, after] = model.agentRequests.slice(-2);
	assert.equal(after.cachedTokens, before.tokens);
});

test("the report and the bar act on nothing", async (t) => {
	const { pi, model } = await start(t, { summary: gate() });
	await workUntil(pi, /preparing/);
	await until(() => model.summaryRequests.length);
	await sleep(20);
	await pi.send("set_auto_compaction", { enabled: false });
	const entries = await pi.entries();
	await pi.command("/auto-compact status");
	await sleep(600);
	assert.deepEqual([await pi.entries(), model.summaryRequests[0].cancelled], [entries, false]);
	await pi.prompt("say hi");
	await until(() => model.summaryRequests[0].cancelled);
});

test("Pi keeps the cache warm after a pin and a compaction", { skip: IS_OLDEST_PI }, async (t) => {
	const always = `(pi) => pi.on("cache_warming_decision", () => ({ action: "warm" }))`;
	const models = [{ id: "main", promptCache: { short: 11 } }];
	const { pi } = await start(t, { models, before: [always], settings: { mode: "blocking" } });
	await pi.command("/auto-compact pin Use tabs.");
	await pi.prompt(work(18));
	assert.equal((await compactions(pi)).length, 1);
	await until(async () => (await pi.entries()).at(-1).kind === "cache_warm");
});
