// `/auto-compact advise`, on sessions that plain Pi has recorded.

import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { blankSummary } from "../../dev/model/text.ts";
import { TerminalPi } from "../../dev/terminal.ts";
import { assertNear, editReplies, HAS_TMUX, spaceReplies, stage, start, switchTo, work } from "../e2e/support.js";

const LONG = work(80, 7000);
const VAST = { id: "main", contextWindow: 1e6 };
const FREE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const options = { piSettings: { autoCompactPct: undefined }, summary: (_, n) => ({ text: blankSummary(12_000, n) }) };
const rowOf = (page, name) => new RegExp(`\\n${name} +\\$([\\d.]+) +(\\d+)`).exec(page).slice(1).map(Number);
const filesIn = (folder) =>
	readdirSync(folder, { recursive: true }).map((name) => `${name} ${statSync(join(folder, name)).mtimeMs}`);

async function recorded(t, more = {}, prompt = LONG) {
	const staged = await stage(t, { ...options, ...more });
	const plain = staged.open([], staged.plainArgs);
	await plain.prompt(prompt);
	const [{ sessionFile: file }, { cost }] = [await plain.send("get_state"), await plain.send("get_session_stats")];
	await plain.close();
	spaceReplies(file);
	return { ...staged, file, cost };
}

test("advise prices each trigger, asks no model, writes nothing, and gives one command for all models", async (t) => {
	const { open, model, sandbox, cost } = await recorded(t, { models: [VAST, { ...VAST, id: "next" }] });
	const pi = open();
	await pi.send("get_state");
	const [requests, files] = [model.requests.length, filesIn(sandbox.home)];
	const page = await pi.command("/auto-compact advise");
	assert.deepEqual([model.requests.length, filesIn(sandbox.home)], [requests, files]);
	assert.match(
		page.replaceAll("\n", " "),
		/^Found 1 session of this project.*list prices, for 81 replies by scripted\/main/,
	);
	assertNear(rowOf(page, "Plain Pi")[0], cost, 0.02);
	assert.deepEqual(
		["Plain Pi", "40% \\(yours\\)", "cap 120k"].map((name) => rowOf(page, name)[1]),
		[0, 0, 1],
	);
	assert.ok(rowOf(page, "auto")[1] > 1);
	assert.ok(pi.lines.some(({ statusText }) => statusText === "Reading sessions: 100%"));

	assert.match(page, /\nauto .*◀ best/);
	assert.match(await pi.command(page.split("\n").at(-1)), /^Saved for all projects: the trigger is now auto\./);
	const next = open();
	await switchTo(next, "next");
	assert.match(await next.command("/auto-compact status"), /what auto picks from/);
	assert.match(await next.command("/auto-compact advise"), /\(yours\) .*◀ best[\s\S]*Keep the trigger/);
});

test("without any history advise names auto", async (t) => {
	const { pi } = await start(t, options);
	assert.match(await pi.command("/auto-compact advise all"), /too\s+little\s+history[\s\S]*save\s+auto/);
});

test("the report gives the figures and the choice of advise", async (t) => {
	const { open } = await recorded(t, { models: [VAST] });
	const pi = open(["--continue"]);
	const page = await pi.command("/auto-compact advise");
	const [, best] = /\n(auto|cap \d+k) .*◀ best/.exec(page);
	const { bills } = JSON.parse(await pi.command("/auto-compact status json"));
	assert.deepEqual(
		bills.slice(2).map(({ name, dollars, compactions }) => [name, Number(dollars.toFixed(2)), compactions]),
		[...new Set(["auto", best])].map((name) => [`With ${name}`, ...rowOf(page, name)]),
	);
});

test("long pauses make auto the answer, as it has a summary ready for each", async (t) => {
	const { open, file } = await recorded(t, { models: [VAST] });
	editReplies(file, (reply, at) => {
		reply.timestamp += Math.floor(at / 12) * 3_600_000;
		const { cacheRead, cacheWrite } = reply.usage;
		if (at % 12 === 0) Object.assign(reply.usage, { cacheRead: 0, cacheWrite: cacheRead + cacheWrite });
	});
	assert.match(await open().command("/auto-compact advise"), /\nauto .*◀ best[\s\S]*save auto$/);
});

test("a plan's model without prices is weighed by those that another provider lists for it", async (t) => {
	const id = "claude-opus-4-5";
	const plan = `(pi) => pi.registerProvider("plan", { baseUrl: "https://plan.invalid", apiKey: "k", api: "anthropic-messages",
		models: [{ id: "${id}", name: "", input: ["text"], contextWindow: 1e6, maxTokens: 8000, cost: ${JSON.stringify(FREE)} }] })`;
	const { open, file } = await recorded(t, { before: [plan] });
	const text = readFileSync(file, "utf8").replaceAll(
		'"provider":"scripted","model":"main"',
		`"provider":"plan","model":"${id}"`,
	);
	writeFileSync(file, text);
	assert.match(await open().command("/auto-compact advise"), /list\s+prices[\s\S]*plan\/claude[\s\S]*◀ best/);
});

test("damaged, foreign, empty, old and other projects' files are left out, and a fork is not counted twice", async (t) => {
	const { open, sandbox, file } = await recorded(t, {}, work(60, 2000));
	const [header, ...lines] = readFileSync(file, "utf8").trim().split("\n");
	const put = (name, ...all) => writeFileSync(join(dirname(file), name), all.join("\n"));
	const headed = (fields) => JSON.stringify({ ...JSON.parse(header), ...fields });
	put("broken.jsonl", header, ...lines.with(9, "{ broken"));
	put("shapeless.jsonl", header, '{"type":"message","id":"a"}');
	put("words.jsonl", header, ...lines.map((line) => line.replace(/"output":\d+/, '"output":"many"')));
	put("other.jsonl", '{"type":"user"}');
	put("binary.jsonl", "\0\xff");
	put("nothing.jsonl");
	put("header.jsonl", header);
	put("being-written.jsonl", `\uFEFF${header}\r`, ...lines, '{"type":"mess');
	put("fork.jsonl", headed({ parentSession: file, timestamp: new Date().toISOString() }), ...lines);
	copyFileSync(file, join(dirname(file), "old.jsonl"));
	utimesSync(join(dirname(file), "old.jsonl"), 1, 1);
	sandbox.write("agent/sessions/--elsewhere--/a.jsonl", [headed({ cwd: "/elsewhere" }), ...lines].join("\n"));
	const advise = async (pi, scope = "") => (await pi.command(`/auto-compact advise ${scope}`)).replaceAll("\n", " ");
	const pi = open();
	assert.match(await advise(pi), /Found 3 sessions.*3 damaged, 2 not from Pi, 2 empty.*122 replies.*Keep the trigger/);
	assert.match(await advise(pi, "all"), /Found 4 sessions of all projects/);
	assert.match(await advise(open(["--no-session"])), /Found 3 sessions/);
	assert.match(await advise(pi, "everything"), /is not an argument of advise/);
});

test("with too little history it says so, and for one's own server it names no best trigger", async (t) => {
	// Other providers sell a model of this name.
	const free = { models: [{ id: "openai/gpt-oss-20b", cost: FREE }] };
	const { open } = await recorded(t, free, work(10));
	const pi = open(["--auto-compact", "off"]);
	assert.match(await pi.command("/auto-compact advise"), /too\s+little\s+history[\s\S]*advise\s+all/);
	await pi.prompt(work(45, 7000));
	const page = await pi.command("/auto-compact advise");
	assert.match(page, /no\s+prices\s+for\s+scripted\/openai\/gpt-oss-20b,\s+so\s+there\s+is\s+no\s+bill/);
	assert.doesNotMatch(page, /best|save/);
});

test("TUI: s saves the setting and a model's exception, and says both", {
	skip: !HAS_TMUX && "needs tmux",
}, async (t) => {
	let terminal;
	t.after(() => terminal.close());
	// Reading this model's cache is nearly free, so it pays to compact later than any setting for all models does.
	const odd = { id: "odd", cost: { input: 3000, output: 15_000, cacheRead: 1, cacheWrite: 3750 } };
	const { sandbox, args, file } = await recorded(t, { models: [VAST, odd] }, work(130, 100));
	editReplies(file, (reply, turn) => {
		reply.timestamp = turn * 60_000;
		Object.assign(reply.usage, { input: 0, output: 10, cacheRead: turn * 1000, cacheWrite: 1000 });
	});
	const text = readFileSync(file, "utf8").replaceAll('"model":"main"', '"model":"odd"');
	writeFileSync(join(dirname(file), "odd.jsonl"), text);
	terminal = new TerminalPi(sandbox, args, 200, 40);
	await terminal.shows(/k\/1M/);
	terminal.submit("/auto-compact advise");
	await terminal.shows(/scripted\/\w+\s+saves\s+\$[\d.]+\s+more[\s\S]*s saves this/);
	terminal.press("s");
	await terminal.shows(/Saved for all projects.*\n.*Saved for scripted\/\w+ in/);
	const { models, ...general } = JSON.parse(
		readFileSync(join(sandbox.agentDir, "settings.json"), "utf8"),
	).autoCompactPct;
	assert.deepEqual([Object.keys(models).length, Object.keys(general).length], [1, 1]);
});

test("TUI: advice that scrolls in a narrow terminal still says how to save and close", {
	skip: !HAS_TMUX && "needs tmux",
}, async (t) => {
	let terminal;
	t.after(() => terminal.close());
	const { sandbox, args } = await recorded(t, { models: [VAST] });
	terminal = new TerminalPi(sandbox, args, 44, 40);
	await terminal.shows(/k\/1M/);
	terminal.submit("/auto-compact advise");
	assert.match(await terminal.shows(/◀ best[\s\S]*s saves this/), /s saves this, \d+\/\d+ ↑↓, Esc closes/);
});

test("TUI: Esc stops the reading, and one key saves the advice", { skip: !HAS_TMUX && "needs tmux" }, async (t) => {
	let terminal;
	t.after(() => terminal.close());
	const { sandbox, args, file } = await recorded(t, { models: [VAST] });
	terminal = new TerminalPi(sandbox, args, 44, 50);
	await terminal.shows(/k\/1M/);
	terminal.submit("/auto-compact advise");
	await terminal.shows(/◀ best[\s\S]*s saves this, Esc closes/);
	terminal.press("s");
	await terminal.shows(/Saved for all projects/);
	assert.match(
		readFileSync(join(sandbox.agentDir, "settings.json"), "utf8"),
		/"autoCompactPct": \{\s*"threshold": "auto"\s*\}/,
	);

	for (let copy = 0; copy < 4000; copy++) symlinkSync(file, join(dirname(file), `${copy}.jsonl`));
	terminal.submit("/auto-compact advise");
	await terminal.shows(/Reading sessions: [<\d]+%/);
	terminal.press("Escape");
	await terminal.shows(/Stopped reading sessions/);
});

test("the estimate for the trigger at which a session ran is near what it cost", async (t) => {
	let turns = 0;
	const agent = () =>
		sleep(20, ++turns > 60 ? { text: "done" } : { calls: [{ name: "work", args: { chars: 13_000 + turns } }] });
	// The estimate takes notes to be as long as was asked, and slower than so quick an agent.
	const summary = (_, n) => sleep(1500, { text: blankSummary(12_000, n) });
	const { pi } = await start(t, { piSettings: options.piSettings, agent, summary });
	await pi.prompt("Go.");
	const { cost } = await pi.send("get_session_stats");
	assertNear(rowOf(await pi.command("/auto-compact advise"), "40% \\(yours\\)")[0], cost, 0.1);
});
