// Seeing what happened: the report's past, its JSON, and the debug log.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { blankSummary } from "../../dev/model/text.ts";
import { editReplies, gate, runCli, stage, start, until, work, workUntil } from "./support.js";

const blocking = { settings: { mode: "blocking" }, model: { cache: false } };
const refusal = { error: { status: 400, message: "content \x1b[31mfiltered" } };
const json = async (pi) => JSON.parse(await pi.command("/auto-compact status json"));

test("a run whose summaries were all refused leaves its failures, for status and for a script", async (t) => {
	const { sandbox, args, open } = await stage(t, { ...blocking, summary: () => refusal });
	await runCli(sandbox, [...args, "-p", work(20)]);
	assert.match(
		await open(["--continue"]).command("/auto-compact status"),
		/Tried +failed 2 times, last at turn 1\d: 400/,
	);

	const { stdout, stderr } = await runCli(sandbox, [...args, "-c", "-p", "/auto-compact status json"]);
	// Pi itself then prints the session's last answer.
	const [line, ...rest] = stdout.split("\n");
	assert.deepEqual([rest, stderr], [["done", ""], ""]);
	const { outcomes, attempts, trigger, window, model } = JSON.parse(line);
	assert.deepEqual([outcomes, trigger, window, model], [{ failed: 2 }, 30_000, 200_000, "scripted/main"]);
	assert.deepEqual([attempts[1].failure, /filtered/.test(attempts[1].cause)], ["rejection", true]);

	const events = await runCli(sandbox, [...args, "-c", "--mode", "json", "/auto-compact status json"]);
	const types = events.stdout
		.trim()
		.split("\n")
		.map((line) => JSON.parse(line).type);
	assert.ok(types.includes("auto_compact_status") && types.every(Boolean), types.join());
});

test("a script's status does not take its own short life for blocking mode, and names a trigger that does not fit", async (t) => {
	const { sandbox, args } = await stage(t, { piSettings: { compaction: { reserveTokens: 100_000 } } });
	const { stdout } = await runCli(sandbox, [...args, "--auto-compact", "150k", "-p", "/auto-compact status json"]);
	const { next, triggerSetBy } = JSON.parse(stdout);
	assert.match(next, /waits for it, but only early in a run/);
	assert.match(triggerSetBy, /Pi itself compacts there, so the trigger cannot be 150k/);
});

test("each way in which an attempt ends has its name, and the peak is no lower than any compaction", async (t) => {
	const hung = gate();
	const { pi, model } = await start(t, { summary: (_, n) => (n === 2 ? hung() : undefined) });
	await workUntil(pi, /ready/);
	await pi.command("/auto-compact 150k");
	await pi.command("/auto-compact settings mode blocking");
	await pi.command("/auto-compact 20k");
	const run = pi.prompt(work(1));
	await until(() => model.summaryRequests.length === 2);
	await pi.send("abort");
	await run;
	await pi.prompt(work(7));
	await pi.command("/auto-compact undo");
	const { attempts, peak, contents, tokens } = await json(pi);
	assert.deepEqual(
		attempts.map(({ outcome, cause, route }) => [outcome, cause ?? route].join(" ").trim()),
		["dropped the trigger was raised", "cancelled cancelled", "compacted cached", "undone"],
	);
	assert.equal(
		contents.reduce((sum, part) => sum + part.tokens, 0),
		tokens,
	);
	assert.ok(peak >= attempts[2].tokensBefore);
});

test("the peak takes in the tool results that brought a compaction on", async (t) => {
	const { pi } = await start(t, blocking);
	await pi.prompt(work(6, 16_000));
	const [, peak, before] = /(\d+)k peak[\s\S]*Past +(\d+)k/.exec(await pi.command("/auto-compact status"));
	assert.equal(peak, before);
});

test("pi mode: a failure of Pi's summary is stored too", async (t) => {
	const piSettings = { compaction: { keepRecentTokens: 4000 } };
	const { pi } = await start(t, { settings: { mode: "pi" }, piSettings, summary: () => refusal });
	await pi.prompt(work(20));
	const { outcomes, attempts } = await json(pi);
	assert.deepEqual([outcomes, attempts[0].trigger], [{ failed: 2 }, 30_000]);
});

test("each attempt names the trigger of its time", async (t) => {
	const { pi } = await start(t, blocking);
	await pi.prompt(work(18));
	await pi.command("/auto-compact 40k");
	await pi.prompt(work(18));
	const { attempts } = await json(pi);
	assert.deepEqual(
		attempts.map(({ outcome, trigger }) => `${outcome} ${trigger}`),
		["compacted 30000", "compacted 40000"],
	);
});

test("after prices have fallen, both sides of the bill go by the new ones", async (t) => {
	const { pi, open, sandbox } = await start(t, { settings: { maxTokens: 0 } });
	await pi.prompt(work(8));
	const [{ dollars }] = (await json(pi)).bills;
	await pi.close();
	const models = JSON.parse(readFileSync(join(sandbox.agentDir, "models.json"), "utf8"));
	models.providers.scripted.models[0].cost = { input: 1, output: 5, cacheRead: 0.1, cacheWrite: 1.25 };
	sandbox.write("agent/models.json", models);
	const resumed = open(["--continue"]);
	const { bills } = await json(resumed);
	assert.deepEqual(
		bills.map((row) => (row.dollars * 3).toFixed(6)),
		[dollars.toFixed(6), dollars.toFixed(6)],
	);
	assert.match(await resumed.command("/auto-compact status"), /as much as plain\s+Pi/);
});

test("where nobody would have compacted, plain Pi's bill is this session's, whatever the cache did", async (t) => {
	const agent = ({ tokens }, usual) => {
		const cacheRead = Math.round(tokens * 0.6);
		return { ...usual(), usage: { input: tokens - cacheRead, cacheRead, cacheWrite: 0 } };
	};
	const { pi } = await start(t, { settings: { maxTokens: 0 }, agent });
	await pi.prompt(work(8));
	const [own, plain] = (await json(pi)).bills;
	assert.deepEqual([plain.dollars, plain.tokens], [own.dollars, own.tokens]);
});

test("the JSON lists the newest 50 attempts, and counts them all", async (t) => {
	const { pi } = await start(t, {
		...blocking,
		settings: { enabled: false, keepRecentTokens: 1000 },
		summary: () => refusal,
	});
	await pi.prompt(work(3));
	for (let tries = 1; tries <= 52; tries++) {
		await pi.command("/auto-compact now");
		await until(() => pi.warnings.length === tries);
	}
	const { attempts, outcomes } = await json(pi);
	assert.deepEqual([attempts.length, outcomes], [50, { failed: 52 }]);
});

test("the debug log has each event, decision and effect, and no text from the conversation", async (t) => {
	const summary = (_, n) =>
		n === 1 ? { text: "Sorry, SECRET." } : { text: `## Goal\nSECRET ${n}\n## Progress\n- SECRET` };
	const drafter = `(pi) => pi.on("turn_end", ({ entries }) => ({ entries: [...entries, { type: "custom", customType: "x", data: { type: "SECRET" } }] }))`;
	const { open, sandbox } = await stage(t, { ...blocking, summary, before: [drafter] });
	const file = join(sandbox.home, "debug.log");
	sandbox.env.PI_AUTO_COMPACT_DEBUG = file;
	const pi = open();
	await pi.command("/auto-compact pin SECRET");
	await pi.prompt(`${work(20)} SECRET`);
	pi.answerDialog = () => "SECRET edit";
	await pi.command("/auto-compact edit");
	await pi.command("/auto-compact now SECRET");
	await pi.close();
	const log = readFileSync(file, "utf8");
	assert.match(
		log,
		/event \{"type":"betweenTurns".*\n.*decision \{"tokens":3\d+.*\n(.*effect.*\n)*.*effect \{"type":"writeSummary"/,
	);
	assert.match(log, /"failure":"badAnswer"/);
	// The prompt, the tool's argument and a word of its output. Digits alone would turn up in a time or a price.
	assert.doesNotMatch(log, /SECRET|20x6400|"chars"|schema/);

	sandbox.env.PI_AUTO_COMPACT_DEBUG = sandbox.home;
	const next = open();
	await next.prompt(work(2));
	assert.deepEqual(
		next.warnings.map((warning) => /DEBUG names a file that cannot be written/.test(warning)),
		[true],
	);
});

test("replies by a model that Pi no longer lists count at their recorded cost", async (t) => {
	const { pi, open } = await start(t, { settings: { enabled: false } });
	await pi.prompt(work(4));
	const { sessionFile } = await pi.send("get_state");
	await pi.close();
	editReplies(sessionFile, (reply) => {
		reply.model = "retired";
		reply.usage.cost.total = 9;
	});
	const resumed = open(["--continue", "--model", "scripted/main"]);
	for (const least of [45, 45.001]) {
		const { bills } = JSON.parse(await resumed.command("/auto-compact status json"));
		assert.ok(
			bills.every(({ dollars }) => dollars >= least && dollars < 46),
			JSON.stringify(bills),
		);
		await resumed.prompt(work(1));
	}
	assert.match(await resumed.command("/auto-compact status"), /no\s+longer\s+lists\s+scripted\/retired/);
	await resumed.command("/auto-compact 30k");
	await resumed.prompt(work(20));
	const [own, plain] = (await json(resumed)).bills;
	assert.ok(own.compactions > 0 && plain.dollars > 45, "the estimate for plain Pi counts them too");
});

test("a wait for a summary that then fails is counted", async (t) => {
	const summary = async () => {
		await sleep(600);
		return { error: { status: 400, message: "No." } };
	};
	const { pi } = await start(t, { settings: { mode: "blocking" }, summary });
	await pi.prompt(work(15));
	const [failed] = (await json(pi)).attempts;
	assert.ok(failed.outcome === "failed" && failed.waitedMs >= 550, JSON.stringify(failed));
	assert.match(await pi.command("/auto-compact status"), /Tried +failed .*at turn \d+ \(waited \ds\)/);
});

test("advise prices the trigger in use near to what the session cost, however quick its model is", async (t) => {
	const { pi } = await start(t, {
		settings: { maxTokens: false },
		summary: (_, n) => ({ text: blankSummary(12_000, n) }),
	});
	await pi.prompt(work(56, 15_000));
	const [{ dollars }] = (await json(pi)).bills;
	const [, estimate] = /\(yours\) +\$([\d.]+)/.exec(await pi.command("/auto-compact advise"));
	assert.ok(Math.abs(estimate / dollars - 1) < 0.15, `${estimate} for ${dollars}`);
});
