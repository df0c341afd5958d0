import assert from "node:assert/strict";
import { test } from "node:test";
import { readings } from "../../bench/accuracy.ts";
import { CORPORA, code } from "../../bench/corpora.ts";
import { TOKENIZERS } from "../../bench/tokenizers.ts";
import { userDropsReasoning } from "../../dev/model/dialects.ts";
import { filler } from "../../dev/model/text.ts";
import { assertNear, compactions, hasSummary, shownTokens, start, until, work } from "./support.js";

/** The bar rounds to thousands. */
const assertShows = (bar, tokens, share = 0.02) => assertNear(shownTokens(bar), tokens, share, 500);

test("starts with a marked estimate, then shows the provider's figure, as plain text over RPC", async (t) => {
	const countTokens = await TOKENIZERS.o200k();
	const { pi, model } = await start(t, { settings: { maxTokens: 0 }, ownProcess: true, model: { countTokens } });
	const first = await until(() => pi.bar);
	assert.match(first, /^\[█░{7}│░{11} <?1%\] ~[\d.]+k\/200k, 7\dk to compaction$/);
	await pi.prompt(work(12, 11_500));
	assertNear(shownTokens(first), model.requests[0].tokens, 0.12);
	assert.match(pi.bar, /^\[██░{6}│░{11} 12%\] 23k\/200k, 57k to compaction$/);
	assertShows(pi.bar, model.requests.at(-1).tokens);
});

test("counts a tool result at the learned rate before the next reply", async (t) => {
	let bar;
	const { pi, model } = await start(t, {
		settings: { maxTokens: 0 },
		model: { countTokens: (text) => text.length / 2 },
		agent() {
			return until(() => pi.send("get_state")).then(() => {
				bar = pi.bar;
			});
		},
	});
	await pi.prompt(work(3));
	await pi.prompt(work(1, 50_000));
	assertShows(bar, model.requests.at(-1).tokens);
});

const TOKENISERS = {
	"3.2 characters a token": undefined,
	"2 characters a token": (text) => text.length / 2,
	"a prompt far lighter than the work": (text) =>
		Math.min(text.length, 6000) / 5 + Math.max(0, text.length - 6000) / 2.5,
};
for (const [name, countTokens] of Object.entries(TOKENISERS)) {
	test(`just after a compaction the estimate is within 8% of the next request, at ${name}`, async (t) => {
		const { pi, model } = await start(t, { settings: { mode: "blocking" }, model: { countTokens } });
		await pi.prompt(work(30));
		const next = model.requests.filter((_, at) => at > 0 && model.requests[at - 1].kind !== "agent");
		const estimates = pi.bars.filter((bar, at) => at > 1 && bar.includes("~") && !pi.bars[at - 1].includes("~"));
		assert.ok(next.length >= 2 && next.every(hasSummary));
		assert.equal(estimates.length, next.length);
		for (const [at, request] of next.entries()) assertNear(shownTokens(estimates[at]), request.tokens, 0.08);
	});
}

for (const [name, corpus] of Object.entries(CORPORA)) {
	test(`with a real tokenizer on ${name}, the first request is within 15% and one after a compaction within 8%`, async () => {
		const texts = { documents: corpus(), others: code() };
		const all = await readings({
			countTokens: await TOKENIZERS.o200k(),
			...texts,
			turns: 100,
			seed: 9,
			trigger: 80_000,
		});
		const worst = (when, display = "ours") =>
			Math.max(...all.filter((each) => each.when === when).map((each) => Math.abs(each[display])));
		assert.ok(worst("first") <= 0.15, `${worst("first")}`);
		assert.ok(worst("compacted") >= 0 && worst("compacted") <= 0.08, `${worst("compacted")}`);
		assert.ok(worst("later") <= worst("later", "footer"), `${worst("later")} against ${worst("later", "footer")}`);
	});
}

test("reasoning that the next prompt drops is not in the idle figure", async (t) => {
	const { pi, model } = await start(t, {
		settings: { maxTokens: 0 },
		models: [{ id: "qwen3.5-4b", reasoning: true }],
		model: { dialects: [userDropsReasoning] },
		agent: (_, usual) => ({ ...usual(), thinking: filler(12_000) }),
	});
	await pi.prompt(work(8));
	const idle = pi.bar;
	await pi.prompt("say so");
	assert.ok(model.requests.at(-2).tokens > 2 * model.requests.at(-1).tokens);
	assertShows(idle, model.requests.at(-1).tokens, 0.1);
});

test("a provider that reports no usage gets an estimate, which still triggers", async (t) => {
	const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	const { pi } = await start(t, { settings: { mode: "blocking" }, agent: (_, usual) => ({ ...usual(), usage }) });
	await pi.prompt(work(30));
	assert.equal((await compactions(pi)).length, 1);
	assert.ok(pi.bars.every((bar) => /\] ~[1-9]/.test(bar)));
});

test("failed, aborted and all-zero replies leave the figure standing", async (t) => {
	const odd = {
		fail: { error: { status: 400, message: "no" } },
		zero: { text: "ok", usage: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } },
		slow: { text: filler(20_000), streamMs: 20_000 },
	};
	const { pi, model } = await start(t, { agent: (request) => odd[request.turns.at(-1).text] });
	await pi.prompt(work(6));
	const settled = pi.bar;
	await pi.prompt("fail");
	await pi.prompt("zero");
	const run = pi.prompt("slow");
	await until(() => model.requests.at(-1).turns.at(-1).text === "slow");
	await pi.send("abort");
	await run;
	assert.equal(pi.bar, settled);
});

test("moves while a long reply streams, less often than the stream", async (t) => {
	const { pi } = await start(t, { agent: () => ({ text: filler(60_000), streamMs: 1500 }) });
	await pi.prompt("say a lot");
	const sizes = pi.bars.map(shownTokens);
	assert.ok(new Set(sizes.filter((size) => size > 3000 && size < 19_000)).size >= 3, sizes.join());
});

test("is right after /tree, reload, fork, resume and a model switch", async (t) => {
	const models = [{ id: "main" }, { id: "vast", contextWindow: 1_000_000 }];
	const { pi, open } = await start(t, { models, settings: { maxTokens: 0 } });
	await pi.prompt(work(4));
	const [early, earlyLeaf] = [pi.bar, (await pi.entries()).at(-1).id];
	await pi.prompt(work(6));
	const [late, lateLeaf] = [pi.bar, (await pi.entries()).at(-1).id];
	assert.notEqual(early, late);

	await pi.command(`/go-to ${earlyLeaf}`);
	assert.equal(pi.bar, early);
	await pi.command(`/go-to ${lateLeaf}`);
	await pi.command("/restart");
	assert.equal(pi.bar, late);
	const resumed = open(["--continue"]);
	assert.equal(await until(() => resumed.bar), late);

	await pi.send("fork", { entryId: (await pi.send("get_fork_messages")).messages[1].entryId });
	assert.equal(pi.bar, early);
	await pi.send("set_model", { provider: "scripted", modelId: "vast" });
	assert.match(pi.bar, / 1%\] [\d.]+k\/1M, 39\dk to compaction, cache cold$/);
});

test("counts the output of ! but not of !!", async (t) => {
	const { pi, model } = await start(t);
	await pi.prompt(work(2));
	const before = pi.bar;
	await pi.send("bash", { command: "seq 1000 2900 | tr '\\n' ' '", excludeFromContext: true });
	await pi.command("/auto-compact status");
	assert.equal(pi.bar, before);
	await pi.send("bash", { command: `echo "${filler(20_000)}"` });
	const after = await until(() => pi.bar !== before && pi.bar);
	await pi.prompt("say hi");
	assertShows(after, model.requests.at(-1).tokens, 0.08);
});

test("is right after Pi's /compact and after another extension's draft", async (t) => {
	const drafter = `(pi) => pi.on("agent_before_settle", (event) => {
		const last = event.context.contextEntries.findLast((entry) => entry.messages[0]?.role === "user");
		if (!JSON.stringify(last.messages).includes("say draft")) return;
		return { entries: [{ type: "compaction", summary: "Theirs.", firstKeptEntryId: last.sourceEntry.id }] };
	})`;
	const { pi, model } = await start(t, { settings: { maxTokens: 0 }, after: [drafter] });
	await pi.prompt(work(22));
	for (const compact of [() => pi.send("compact"), () => pi.prompt("say draft")]) {
		await compact();
		const estimate = await until(() => pi.bar.includes("~") && pi.bar);
		await pi.prompt("say hi");
		assertNear(shownTokens(estimate), model.requests.at(-1).tokens, 0.08);
	}
});

test("under a virtual model the window is that of the model that replied", async (t) => {
	const router = `(pi) => pi.registerVirtualModel({
		provider: "router", id: "auto", name: "Auto",
		route: (_request, ctx) => ({ model: ctx.modelRegistry.find("scripted", "main"), thinkingLevel: "off" }),
	})`;
	const { pi, model } = await start(t, { before: [router], settings: { mode: "blocking" } });
	await pi.send("set_model", { provider: "router", modelId: "auto" });
	assert.match(pi.bar, /^~[\d.]+k, window unknown$/);
	await pi.prompt(work(16));
	assert.match(pi.bar, /\/200k/);
	assert.deepEqual(
		model.summaryRequests.map((request) => request.kind),
		["cached"],
	);
});

test("showBar: false hides the bar and still compacts", async (t) => {
	const { pi } = await start(t, { settings: { showBar: "false", mode: "blocking" } });
	await pi.prompt(work(16));
	assert.deepEqual([pi.bars, (await compactions(pi)).length], [[], 1]);
});
