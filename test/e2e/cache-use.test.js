// What we cost in prompt cache.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { compactions, gate, start, until, work, workUntil } from "./support.js";

test("a ready summary and a higher trigger leave the tools and the cache alone", async (t) => {
	const summary = gate();
	const { pi, model } = await start(t, { summary });
	await pi.prompt(work(15));
	summary.open();
	await until(() => /ready$|next prompt/.test(pi.bar));
	await pi.command("/auto-compact 150k");
	await pi.prompt("say hi");
	const [before, after] = model.agentRequests.slice(-2);
	assert.equal(after.cachedTokens, before.tokens);
});

test("the report and the bar act on nothing", async (t) => {
	const { pi, model } = await start(t, { summary: gate() });
	await workUntil(pi, /summarising/);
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

test("Pi keeps the cache warm after a pin and a compaction", async (t) => {
	const always = `(pi) => pi.on("cache_warming_decision", () => ({ action: "warm" }))`;
	const models = [{ id: "main", promptCache: { short: 11 } }];
	const { pi } = await start(t, { models, before: [always], settings: { mode: "blocking" } });
	await pi.command("/auto-compact pin Use tabs.");
	await pi.prompt(work(18));
	assert.equal((await compactions(pi)).length, 1);
	await until(async () => (await pi.entries()).at(-1).kind === "cache_warm");
});

for (const [name, act] of Object.entries({ "a compaction": "now", "an undo": "undo" })) {
	test(`after ${name} while idle, get_messages is fresh and Pi does not warm the replaced context`, async (t) => {
		const always = `(pi) => pi.on("cache_warming_decision", () => ({ action: "warm" }))`;
		const models = [{ id: "main", promptCache: { short: 12 } }];
		const { pi } = await start(t, { models, before: [always], settings: { mode: "blocking" } });
		await pi.prompt(work(20));
		const ends = () => pi.lines.filter(({ type, result }) => type === "compaction_end" && result);
		await pi.command(`/auto-compact ${act}`);
		await until(() => ends().length === 2);
		const { messages } = await pi.send("get_messages");
		assert.equal(messages.find(({ role }) => role === "compactionSummary").summary, ends()[1].result.summary);
		// Pi would refresh this cache two seconds after the last request.
		await sleep(2600);
		assert.ok((await pi.entries()).every(({ kind }) => kind !== "cache_warm"));
	});
}
