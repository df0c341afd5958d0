// Every compaction of ours is Pi's own, run at the moment that we choose.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { windows } from "../../dev/model/dialects.ts";
import { openSdkSession } from "../../dev/sdk.ts";
import workTool from "../../dev/work-tool.ts";
import earlyCompact from "../../src/index.ts";
import { MEMBERS } from "../../src/pi/seam.ts";
import { heardBy, listener, noteSaver, router, summariser } from "./neighbours.js";
import {
	call,
	compactions,
	gate,
	hasSummary,
	lastAnswer,
	refused,
	stage,
	start,
	staysUnderTrigger,
	until,
	work,
	writersOf,
} from "./support.js";

const blocking = { mode: "blocking" };
const piSettings = { compaction: { keepRecentTokens: 4000 }, defaultThinkingLevel: "low" };
const thinking = { piSettings, models: [{ id: "main", reasoning: true }] };
const starts = (pi) => pi.lines.filter(({ type }) => type === "compaction_start").length;

async function assertAsChosen(pi) {
	const { model, thinkingLevel } = await pi.send("get_state");
	assert.deepEqual([model.id, model.contextWindow, model.reasoning, thinkingLevel], ["main", 200_000, true, "high"]);
}

/** Stops in Pi's compaction until that is aborted. */
const staller = `(pi) => pi.on("session_before_compact", ({ signal }) => new Promise((done) => signal.addEventListener("abort", () => done())))`;

test("the model and the thinking level are never touched", async (t) => {
	const witness = `(pi) => ["model_select", "session_before_compact"].forEach((name) =>
		pi.on(name, (_event, ctx) => void ctx.ui.notify(name + " " + ctx.model.contextWindow)))`;
	const { pi } = await start(t, { ...thinking, settings: blocking, before: [witness] });
	await pi.send("set_thinking_level", { level: "high" });
	await pi.prompt(work(18));
	await assertAsChosen(pi);
	assert.deepEqual(
		pi.notices.filter((notice) => / \d+$/.test(notice)),
		["session_before_compact 200000"],
	);
});

for (const ending of ["Esc", "a kill"]) {
	test(`after ${ending} in the middle of the compaction, the summary is not bought again`, async (t) => {
		const options = { ...thinking, settings: blocking, before: [staller], ownProcess: true };
		const { pi, model, open, sandbox } = await start(t, options);
		await pi.send("set_thinking_level", { level: "high" });
		await Promise.all([once(pi, "compaction_start"), pi.send("prompt", { message: work(20) })]);
		if (ending === "Esc") {
			await pi.send("abort");
			await assertAsChosen(pi);
			await pi.prompt("say hi");
			assert.ok(!model.agentRequests.some(hasSummary));
			await pi.close();
		} else await pi.kill();
		sandbox.write("before0.mjs", "export default () => {}");
		const resumed = open(["--continue"]);
		await resumed.prompt("say hi");
		await assertAsChosen(resumed);
		assert.deepEqual([hasSummary(model.requests.at(-1)), model.summaryRequests.length], [true, 1]);
	});
}

/** Starts a compaction while idle, and returns once the other extension has begun to write, which takes it a second. */
async function whileTheyWrite(t) {
	const staged = await start(t, { piSettings, settings: { mode: "pi" }, after: [summariser({ ms: 1000 })] });
	const { pi } = staged;
	await pi.prompt(work(2));
	await pi.prompt(work(8));
	await pi.command("/auto-compact now");
	await until(() => pi.notices.includes("they write"));
	return staged;
}

test("/tree and /reload are refused while another extension writes, so its summary lands on its branch", async (t) => {
	const { pi } = await whileTheyWrite(t);
	const entries = await pi.entries();
	await pi.command(`/go-to ${entries.find(({ message }) => message?.stopReason === "stop").id}`);
	await pi.command("/restart");
	assert.match(await pi.command("/auto-compact now"), /already under way/);
	const errors = pi.lines.filter(({ type }) => type === "extension_error");
	assert.deepEqual(
		errors.map(({ error }) => /^Wait for .*compaction/.test(error)),
		[true, true],
	);
	const stored = await until(async () => (await compactions(pi))[0]);
	const branch = SessionManager.open((await pi.send("get_state")).sessionFile).getBranch(stored.id);
	assert.ok(branch.some(({ id }) => id === entries.at(-1).id));
	pi.lines.length = 0;
});

test("Esc while another extension writes leaves the history as it is", async (t) => {
	const { pi, model } = await whileTheyWrite(t);
	await pi.send("abort");
	await pi.prompt("say hi");
	assert.deepEqual([await compactions(pi), hasSummary(model.requests.at(-1))], [[], false]);
});

test("/compact while another extension writes gives one compaction", async (t) => {
	const { pi } = await whileTheyWrite(t);
	await pi.send("compact");
	assert.deepEqual(await writersOf(pi), ["them"]);
});

test("Pi counts as compacting while an extension is hearing of an undo", async (t) => {
	const slow = `(pi) => pi.on("session_compact", ({ reason }, ctx) => reason === "manual" &&
		new Promise((done) => { ctx.ui.notify("hearing"); setTimeout(done, 1000); }))`;
	const { pi } = await start(t, { settings: blocking, after: [slow] });
	await pi.prompt(work(30));
	const undone = pi.command("/auto-compact undo");
	await until(() => pi.notices.includes("hearing"));
	assert.equal((await pi.send("get_state")).isCompacting, true);
	assert.match(await pi.command("/auto-compact undo"), /Pi is compacting/);
	await pi.send("abort");
	await undone;
	assert.equal((await pi.send("get_state")).isCompacting, false);
});

test("reloads leave no wrap behind, so each compaction comes once", async (t) => {
	const { sandbox, model } = await stage(t, { settings: blocking });
	const session = await openSdkSession(sandbox, [workTool, earlyCompact]);
	t.after(() => session.dispose());
	await session.bindExtensions({});
	for (let reloads = 0; reloads < 3; reloads++) await session.reload();
	await session.prompt(work(18));
	assert.equal(model.summaryRequests.length, 1);
	await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
	const wrapsOn = (object, names) => names.filter((name) => Object.hasOwn(object, name) && object[name]);
	const left = Object.entries(MEMBERS).flatMap(([holder, names]) => wrapsOn(session[holder] ?? session, names));
	assert.deepEqual(left, []);
});

/** Shortens each new result, which no summary has seen. */
const trimmer = `(pi) => pi.on("turn_end", ({ entries, toolResults, toolResultEntryIds: [targetId] }) => targetId && toolResults[0].content[0].text.length > 1000 &&
	{ entries: [...entries, { type: "context_edit", targetId, replacement: { content: "x ".repeat(3000) } }] })`;

for (const [name, options, prompt] of [
	["a large tool result", {}, work(4, 44_000)],
	["an earlier extension's context edit", { before: [trimmer] }, work(22)],
	["a later extension's context edit", { after: [trimmer, listener] }, work(22)],
]) {
	test(`Pi comes after ${name}`, async (t) => {
		const settings = { ...blocking, debounceTurns: 0 };
		const { pi } = await start(t, { piSettings, settings, after: [listener], ...options });
		await pi.prompt(prompt);
		const [first] = await compactions(pi);
		assert.deepEqual(heardBy(pi).slice(0, 2), ["before", first.id]);
	});
}

test("Pi is not given a summary whose history a handler has just edited", async (t) => {
	const editor = `(pi) => { const stop = pi.on("session_before_compact", ({ branchEntries }, ctx) => {
		stop();
		ctx.sessionManager.appendContextEdit(branchEntries.find(({ message }) => message?.role === "toolResult").id, { content: "REWRITTEN" });
	}); }`;
	const { pi, model } = await start(t, { piSettings, settings: blocking, after: [editor] });
	await pi.prompt(work(18));
	assert.deepEqual(
		model.summaryRequests.map(({ text }) => text.includes("REWRITTEN")),
		[false, true],
	);
	assert.deepEqual(
		(await compactions(pi)).map(({ summary }) => /Scripted summary 2/.test(summary)),
		[true],
	);
});

test("a learned window outlasts a compaction through Pi, and a restart", async (t) => {
	const { pi, model, open } = await start(t, {
		piSettings,
		settings: { maxTokens: 0 },
		model: { dialects: [windows({ main: 50_000 })] },
	});
	await pi.prompt(work(60));
	assert.ok(pi.lines.some(({ reason }) => reason === "threshold") && refused(model).length === 2);
	await pi.close();
	const resumed = open(["--continue"]);
	assert.match(await until(() => resumed.bar), /k\/50k/);
});

const piOff = {
	piSettings: { compaction: { enabled: false, keepRecentTokens: 4000 } },
	args: ["--auto-compact", "on"],
};

for (const [name, options] of [
	["Pi's compaction is off", piOff],
	["the model is virtual", { before: [router] }],
	["Pi finds the history too short", { piSettings: { compaction: { keepRecentTokens: 40_000 } } }],
]) {
	test(`where ${name}, extensions and clients hear of each compaction all the same`, async (t) => {
		const settings = { ...blocking, keepRecentTokens: 4000 };
		const { pi, model } = await start(t, { piSettings, settings, after: [listener], ...options });
		if (options.before) await pi.send("set_model", { provider: "router", modelId: "auto" });
		await pi.prompt(work(30));
		const ids = (await compactions(pi)).map(({ id }) => id);
		const ends = pi.lines.filter(({ type, result }) => type === "compaction_end" && result);
		assert.deepEqual([model.summaryRequests.length, starts(pi), ends.length, pi.warnings], [2, 2, 2, []]);
		assert.deepEqual(
			heardBy(pi),
			ids.flatMap((id) => ["before", id]),
		);
		assert.ok(staysUnderTrigger(model));
	});
}

test("in blocking mode a resumed session past the trigger is compacted before its first request", async (t) => {
	const { open, plainArgs, model } = await stage(t, { piSettings, settings: blocking, after: [listener] });
	await open([], plainArgs).prompt(work(20));
	const before = model.agentRequests.length;
	const pi = open(["--continue"]);
	await pi.prompt(work(2));
	assert.deepEqual(heardBy(pi), ["before", (await compactions(pi))[0].id]);
	assert.ok(
		hasSummary(model.agentRequests[before]) && model.agentRequests[before].toolNames.includes("recall_history"),
	);
});

test("pi mode: we choose the moment within the run, and Pi writes with the real window", async (t) => {
	const { pi, model } = await start(t, { piSettings, settings: { mode: "pi" }, before: [noteSaver()] });
	await pi.prompt(`${work(30)} and keep the API`);
	assert.deepEqual(
		[await lastAnswer(pi), (await compactions(pi)).map(({ fromHook }) => fromHook)],
		["done", [false, false]],
	);
	assert.ok(staysUnderTrigger(model));
	assert.ok(
		model.summaryRequests.every(({ kind, body }) => kind === "transcript" && body.max_completion_tokens > 8000),
	);
	assert.match(model.agentRequests.at(-1).text, /<running-request>[\s\S]*keep the API/);
	assert.ok(model.agentRequests.find(hasSummary).toolNames.includes("recall_history"));
	assert.equal(pi.notices.filter((notice) => /^event .*"route":"pi"/.test(notice)).length, 2);
});

test("pi mode compacts within the run also with Pi's compaction off, and Pi gets the instructions", async (t) => {
	const { pi, model } = await start(t, { ...piOff, settings: { mode: "pi", compactionInstructions: "Mind the gap." } });
	await pi.prompt("say hi");
	await pi.prompt(work(20));
	assert.deepEqual(await writersOf(pi), ["pi"]);
	assert.ok(model.summaryRequests.some(({ text }) => text.includes("Mind the gap.")));
});

test("pi mode: now compacts at the end of the running turn, and a failure is told once", async (t) => {
	const held = gate(undefined);
	const agent = () => (model.agentRequests.length === 6 ? held().then(() => undefined) : undefined);
	const summary = () => (model.agentRequests.length > 8 ? { error: { status: 400, message: "no" } } : undefined);
	const { pi, model } = await start(t, { piSettings, agent, summary, settings: { mode: "pi" } });
	const run = pi.prompt(work(30));
	await until(() => model.agentRequests.length === 6);
	await pi.command("/auto-compact now");
	held.open();
	await run;
	assert.deepEqual([model.agentRequests.findIndex(hasSummary), starts(pi), pi.warnings.length], [6, 4, 1]);
	assert.equal(await lastAnswer(pi), "done");
});

/** Never splits the running request: it keeps from the last user message. */
const wholeTurnSummariser = `(pi) => { let n = 0; pi.on("session_before_compact", ({ preparation, branchEntries }) => ({ compaction: {
	summary: "Their summary " + ++n, tokensBefore: preparation.tokensBefore,
	firstKeptEntryId: branchEntries.findLast(({ message }) => message?.role === "user").id } })); }`;

const smallWindow = [{ id: "main", contextWindow: 64_000, maxTokens: 4000 }];

for (const how of ["refused", "cut short"]) {
	test(`beside a summariser that frees nothing, a run whose replies are ${how} at the window ends`, async (t) => {
		const error = { status: 400, message: "prompt is too long: 70000 tokens > 64000 maximum" };
		const agent = ({ tokens }) => {
			if (model.requests.length > 40) return { text: "This would have gone on for ever." };
			return how === "refused" && tokens > 64_000 ? { error } : undefined;
		};
		const { pi, model } = await start(t, { models: smallWindow, before: [wholeTurnSummariser], agent });
		await pi.prompt(work(12, 25_600));
		assert.ok(model.requests.length < 20, `${model.requests.length} requests`);
	});
}

test("one Esc ends a wait at Pi's limit, and Pi begins no compaction of its own", async (t) => {
	const held = gate();
	t.after(() => held.open());
	const { pi, model } = await start(t, { models: smallWindow, summary: held });
	await pi.send("prompt", { message: work(30, 19_200) });
	await until(() => model.agentRequests.at(-1)?.tokens > 43_000 && /waiting|compacting/.test(pi.bar));
	const before = model.requests.length;
	await pi.send("abort");
	assert.deepEqual([model.requests.slice(before), await writersOf(pi)], [[], []]);
});

test("a prompt after a summariser has kept one huge result asks Pi to compact only once", async (t) => {
	const { pi } = await start(t, { models: smallWindow, before: [summariser()] });
	await pi.prompt(work(3));
	await pi.prompt(call("work", { chars: 260_000, terminate: true }));
	if ((await compactions(pi)).length === 0) await pi.send("compact");
	await pi.prompt("say hello");
	assert.doesNotMatch(pi.warnings.join(), /Unexpected/);
});

test("one Esc ends a prompt's wait at Pi's limit too", async (t) => {
	const held = gate();
	t.after(() => held.open());
	const { pi, model } = await start(t, {
		models: [{ id: "main" }, { ...smallWindow[0], id: "small" }],
		settings: { mode: "blocking", maxTokens: 0 },
		summary: held,
	});
	await pi.prompt(work(25));
	await pi.send("set_model", { provider: "scripted", modelId: "small" });
	void pi.send("prompt", { message: "say hello" });
	await until(() => model.summaryRequests.length > 0);
	const before = model.requests.length;
	const aborted = pi.send("abort");
	await Promise.race([aborted, until(() => model.requests.length > before).catch(() => {})]);
	assert.deepEqual(
		model.requests.slice(before).map(({ kind }) => kind),
		[],
	);
});

test("a client's get_messages follows an undo at once", async (t) => {
	const { pi } = await start(t, { settings: { mode: "blocking" } });
	await pi.prompt(work(16));
	const count = async () => (await pi.send("get_messages")).messages.length;
	const before = await count();
	await pi.command("/auto-compact undo");
	assert.ok((await count()) > before + 20);
});

test("a first prompt that is too large for the window, in which Pi sees nothing to replace, is compacted", async (t) => {
	const { pi, model } = await start(t, { models: smallWindow, before: [listener] });
	await pi.prompt(`say ${"many words ".repeat(22_000)}`);
	assert.deepEqual([await writersOf(pi), heardBy(pi).includes("before")], [["us"], false]);
	assert.ok(model.agentRequests.at(-1).tokens < 30_000);
});
