// Providers and agents under stress: the task goes on.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { compactions, discarded, gate, lastAnswer, runCli, stage, start, until, work, workUntil } from "./support.js";

const error = (status, message) => ({ error: { status, message } });
const RETRIES = {
	"with Pi's retries": { baseDelayMs: 20 },
	"without Pi's retries": { enabled: false, baseDelayMs: 20 },
};

for (const [name, retry] of Object.entries(RETRIES)) {
	test(`a summary that takes the only slot gives way, and the next attempt runs alone, ${name}`, async (t) => {
		const hung = gate();
		const { pi, model } = await start(t, {
			piSettings: { retry },
			summary: (_, n) => (n === 1 || n === 3 ? hung() : undefined),
			async agent() {
				await sleep(10);
				const isTaken = model.summaryRequests.some((request) => !request.endedAt);
				return isTaken ? error(429, "Too many requests") : undefined;
			},
		});
		await pi.prompt(work(40));
		assert.equal(await lastAnswer(pi), "done");
		assert.equal(model.agentRequests.filter((request) => request.error).length, 2);
		assert.ok(model.summaryRequests[0].cancelled && (await compactions(pi)).length >= 2);
		assert.deepEqual(pi.warnings, []);
	});
}

test("an error that speaks of concurrent requests teaches the same at once", async (t) => {
	const { pi, model } = await start(t, {
		piSettings: { retry: { baseDelayMs: 20 } },
		summary: (_, n) => (n === 1 ? error(429, "Too many concurrent requests") : undefined),
	});
	await pi.prompt(work(40));
	assert.equal(await lastAnswer(pi), "done");
	assert.deepEqual([model.requests.filter((request) => request.error).length, pi.warnings.length], [1, 1]);
	assert.ok((await compactions(pi)).length >= 2);
});

test("a failure that was not our doing is not retried behind the user's back", async (t) => {
	const { pi, model } = await start(t, { agent: () => error(429, "Too many requests") });
	await pi.prompt("say hi");
	assert.deepEqual([model.requests.length, pi.warnings], [1, []]);
});

test("after an outage it tries again by itself, at growing gaps of at most 16 turns", async (t) => {
	const attempts = [];
	const { pi, model } = await start(t, {
		settings: { mode: "blocking" },
		model: { cache: false },
		summary: () => (attempts.push(model.agentRequests.length) <= 5 ? error(503, "down") : undefined),
	});
	await pi.prompt(work(64));
	assert.deepEqual(
		attempts.slice(1).map((turn, at) => turn - attempts[at]),
		[2, 4, 8, 16, 16],
	);
	assert.deepEqual([(await compactions(pi)).length, pi.warnings.length], [1, 1]);
	assert.ok(pi.bars.some((bar) => /summary failed$/.test(bar)) && /to compaction$/.test(pi.bar));
});

test("with Pi's compaction off, -p outlives an outage of the summariser", async (t) => {
	const { sandbox, args, model } = await stage(t, {
		piSettings: { compaction: { enabled: false } },
		models: [{ id: "main", contextWindow: 64_000 }],
		summary: () => (model.agentRequests.length < 20 ? error(503, "down") : undefined),
	});
	const { stdout, code } = await runCli(sandbox, [...args, "--auto-compact", "on", "-p", work(40)]);
	assert.deepEqual([stdout, code], ["done\n", 0]);
});

for (const mode of ["background", "blocking"]) {
	test(`${mode}: a hung summariser is waited for once`, async (t) => {
		const { pi, model } = await start(t, {
			settings: { mode },
			piSettings: { retry: { baseDelayMs: 1, provider: { timeoutMs: 800 } } },
			summary: gate(),
		});
		await pi.prompt(work(40));
		assert.equal(await lastAnswer(pi), "done");
		assert.ok(model.summaryRequests.length >= 2);
		const words = pi.bars.map((bar) => /compacting|summary failed/.exec(bar)?.[0]).filter(Boolean);
		assert.ok(words.lastIndexOf("compacting") < words.indexOf("summary failed"), words.join());
		assert.ok(model.summaryRequests.every((request) => request.kind === "cached"));
	});
}

/** Needs all its files in the context for five turns in a row, and reads again what is missing. */
function forgetfulAgent(files) {
	let [steps, turns] = [0, 0];
	return (request) => {
		const missing = files.find(
			(name) => !request.turns.some(({ role, text }) => role === "tool" && text.includes(name)),
		);
		steps = missing ? 0 : steps + 1;
		if (++turns > 60) return { text: "gave up" };
		if (missing) return { calls: [{ name: "work", args: { chars: 48_000, middle: btoa(missing) } }] };
		return steps < 5 ? { calls: [{ name: "work", args: { chars: 100 + turns } }] } : { text: "done" };
	};
}

for (const mode of ["background", "blocking"]) {
	test(`${mode}: an agent that keeps reading again what was removed gets a higher trigger`, async (t) => {
		const agent = forgetfulAgent(["ALPHA", "BETA", "GAMMA"]);
		const { pi } = await start(t, { agent, settings: { mode, maxTokens: 40_000 } });
		await pi.prompt("Compare the three files.");
		assert.equal(await lastAnswer(pi), "done");
		assert.ok((await compactions(pi)).length <= 3);
		assert.equal(pi.warnings.length, 1);
		assert.match(pi.warnings[0], /keeps re-reading.*now compacts at \d+k/);
		assert.match(await pi.command("/auto-compact status"), /It was raised because the agent/);
		assert.match(await pi.command("/auto-compact 45k"), /at 45k/);
	});
}

test("reasoning that is billed but not sent back wastes no summary", async (t) => {
	let turns = 0;
	const agent = (_, usual) => ({ ...usual(), usage: ++turns % 2 ? undefined : { output: 30_000 } });
	const { pi, model } = await start(t, { agent, settings: { maxTokens: 0 } });
	await pi.prompt(work(62));
	assert.deepEqual(await discarded(pi), []);
	assert.ok(model.summaryRequests.length <= (await compactions(pi)).length + 1);
});

test("whatever discards them, at most two summaries are wasted between compactions", async (t) => {
	const { pi, model } = await start(t);
	await workUntil(pi, /summarising|ready/);
	for (let round = 0; round < 4; round++) {
		await until(() => !/summarising/.test(pi.bar));
		await pi.command("/auto-compact 150k");
		await pi.command("/auto-compact 30k");
		await pi.prompt("say hi");
	}
	await pi.prompt(work(4));
	assert.deepEqual([model.summaryRequests.length, (await compactions(pi)).length], [3, 1]);
});

const idle = { settings: { mode: "idle" }, piSettings: { compaction: { keepRecentTokens: 4000 } } };

test("idle mode: an error that speaks of aborting is reported, and Esc is not", async (t) => {
	const hung = gate();
	const summary = (_, n) => (n <= 2 ? error(400, "upstream request aborted") : hung());
	const { pi, model } = await start(t, { ...idle, summary });
	await pi.prompt(work(18));
	await pi.prompt(work(2));
	await pi.prompt("say hi");
	assert.match(pi.warnings.join(), /The summary failed: .*upstream request aborted/);
	await pi.command("/auto-compact on");
	const run = pi.prompt("say more");
	await until(() => model.summaryRequests.length === 3);
	await pi.send("abort");
	await run;
	assert.equal(pi.warnings.length, 1);
	assert.match(await pi.command("/auto-compact status"), /another extension cancelled/);
});

test("an error of Pi's in storing our summary is reported, and the summary is kept for the next attempt", async (t) => {
	const breaker = `(pi) => {
		const stop = pi.on("session_before_compact", () => (stop(), { compaction: { get summary() { throw new Error("disk full"); } } }));
	}`;
	const { pi, model } = await start(t, { piSettings: idle.piSettings, after: [breaker] });
	await pi.prompt(work(10));
	await pi.command("/auto-compact now");
	await until(() => pi.warnings.length);
	assert.match(pi.warnings[0], /could not store the summary: disk full/);
	await pi.prompt("say hi");
	assert.deepEqual(await compactions(pi), []);
	await pi.prompt(work(2, 100));
	assert.ok(model.agentRequests.at(-1).tokens < 10_000);
	assert.deepEqual([(await compactions(pi)).length, model.summaryRequests.length], [1, 1]);
});

test("a gateway's timeout is not sat through again for each of Pi's retries", async (t) => {
	const summary = () => error(504, "Gateway Timeout");
	const { pi, model } = await start(t, {
		summary,
		settings: { mode: "blocking" },
		piSettings: { retry: { baseDelayMs: 1 } },
	});
	await pi.prompt(work(14, 6600));
	assert.equal(model.summaryRequests.length, 1);
});
