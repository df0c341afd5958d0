// Having Pi compact within a run: what must stay as the user chose it, and the draft where Pi does not come.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { windows } from "../../dev/model/dialects.ts";
import { openSdkSession } from "../../dev/sdk.ts";
import workTool from "../../dev/work-tool.ts";
import earlyCompact from "../../src/index.ts";
import { heardBy, listener, noteSaver, router } from "./neighbours.js";
import {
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
const breaker = `(pi) => pi.on("session_before_compact", () => ({ compaction: { get summary() { throw new Error("disk full"); } } }))`;

for (const [name, options] of Object.entries({ "a compaction": {}, "an error": { after: [breaker] } })) {
	test(`the model, its window and the thinking level stay as chosen after ${name}`, async (t) => {
		const { pi, model } = await start(t, { ...thinking, ...options, settings: blocking });
		await pi.send("set_thinking_level", { level: "high" });
		await pi.prompt(work(30));
		await assertAsChosen(pi);
		assert.deepEqual([(await compactions(pi)).length, starts(pi)], [2, 2]);
		assert.ok(
			model.agentRequests.every(
				({ body }) => body.reasoning_effort === "high" && body.max_completion_tokens === 32_000,
			),
		);
		assert.equal((await pi.entries()).filter(({ thinkingLevel }) => thinkingLevel === "low").length, 1);
	});
}

for (const ending of ["Esc", "a kill"]) {
	test(`they stay after ${ending} in that very moment, and the summary is not bought again`, async (t) => {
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

test("a model and a level that the user picks while Pi checks our login win", async (t) => {
	const models = ["main", "other"].map((id) => ({ id, reasoning: true }));
	const { sandbox, model } = await stage(t, { piSettings, models, settings: blocking });
	const session = await openSdkSession(sandbox, [workTool, earlyCompact]);
	t.after(() => session.dispose());
	const { modelRuntime } = session;
	const checkAuth = modelRuntime.checkAuth.bind(modelRuntime);
	const slow = t.mock.method(modelRuntime, "checkAuth", async (provider) => {
		slow.mock.restore();
		await session.setModel(modelRuntime.getModel("scripted", "other"));
		session.setThinkingLevel("high");
		return checkAuth(provider);
	});
	await session.prompt(work(18));
	assert.deepEqual([session.model.id, session.model.contextWindow, session.thinkingLevel], ["other", 200_000, "high"]);
	assert.ok(model.agentRequests.filter(hasSummary).every((request) => request.model === "other"));
});

test("if the login has just run out, the summary is in force all the same", async (t) => {
	const { sandbox, model } = await stage(t, { piSettings, settings: blocking });
	const session = await openSdkSession(sandbox, [workTool, earlyCompact]);
	t.after(() => session.dispose());
	t.mock.method(session.modelRuntime, "checkAuth", async () => undefined);
	const stderr = t.mock.method(process.stderr, "write", () => true);
	await session.prompt(work(18));
	assert.equal(stderr.mock.callCount(), 0);
	assert.ok(staysUnderTrigger(model));
	assert.ok(session.sessionManager.getEntries().some(({ type }) => type === "compaction"));
});

test("Esc just before Pi's check starts no compaction", async (t) => {
	const stopper = `(pi) => pi.on("turn_end", (event, ctx) => { if (event.entries.length > 0) ctx.abort(); })`;
	const { pi, model } = await start(t, { piSettings, settings: { mode: "pi" }, after: [stopper] });
	await pi.prompt(work(20));
	assert.deepEqual([starts(pi), model.summaryRequests], [0, []]);
	assert.ok(model.agentRequests.length < 20);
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

/** In the very turn in which Pi is asked, it rewrites the oldest or the newest result. */
const lateEditor = (find) => `(pi) => {
	pi.on("turn_end", ({ entries, context }, ctx) => entries.length > 0 ? { entries: [...entries, { type: "context_edit",
		targetId: context.contextEntries.${find}(({ messages }) => messages[0]?.role === "toolResult").sourceEntry.id, replacement: { content: "cut" } }] } : undefined);
	pi.on("context", (_event, ctx) => void ctx.ui.notify("window " + ctx.model.contextWindow));
}`;

test("if an edit keeps Pi from coming, the window is real again by the next request", async (t) => {
	const { pi, model } = await start(t, { piSettings, settings: blocking, after: [lateEditor("findLast")] });
	await pi.prompt(work(18));
	assert.deepEqual([starts(pi), model.summaryRequests.length], [0, 1]);
	assert.deepEqual(new Set(pi.notices.filter((notice) => notice.startsWith("window"))), new Set(["window 200000"]));
});

test("Pi is not given a summary whose history a later handler has just edited", async (t) => {
	const { pi } = await start(t, { piSettings, settings: blocking, before: [trimmer], after: [lateEditor("find")] });
	await pi.prompt(work(1, 10));
	await pi.prompt(work(18));
	assert.deepEqual(
		(await compactions(pi)).map(({ fromHook }) => fromHook),
		[false],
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

/** As a Pi would behave that no longer looks at the session's model. */
const spoiler = `(pi) => pi.on("turn_end", async (event, ctx) => {
	if (event.entries.length > 0) await pi.setModel(ctx.modelRegistry.find("scripted", "main"));
})`;
const piOff = {
	piSettings: { compaction: { enabled: false, keepRecentTokens: 4000 } },
	args: ["--auto-compact", "on"],
};

for (const [name, options, why] of [
	["Pi's compaction is off", piOff, /compaction\.enabled is false/],
	["the model is virtual", { before: [router] }, /virtual/],
	["Pi finds the history too short", { piSettings: { compaction: { keepRecentTokens: 40_000 } } }, /keepRecentTokens/],
	["Pi does not come", { after: [spoiler] }, /did not run/],
]) {
	test(`where ${name}, a draft stores the summary, and status says why`, async (t) => {
		const { pi, model } = await start(t, { piSettings, settings: { ...blocking, keepRecentTokens: 4000 }, ...options });
		if (options.before) await pi.send("set_model", { provider: "router", modelId: "auto" });
		await pi.prompt(work(30));
		assert.deepEqual([(await compactions(pi)).length, model.summaryRequests.length, starts(pi)], [2, 2, 0]);
		assert.ok(staysUnderTrigger(model));
		const [, line] = /How +([\s\S]*)Next/.exec(await pi.command("/auto-compact status"));
		assert.match(line.replace(/\s+/g, " "), /not told/);
		assert.match(line.replace(/\s+/g, " "), why);
	});
}

test("a summary that took effect before a request is stored through Pi after it", async (t) => {
	const { open, plainArgs } = await stage(t, { piSettings, settings: blocking, after: [listener] });
	await open([], plainArgs).prompt(work(20));
	const pi = open(["--continue"]);
	await pi.prompt(work(2));
	assert.deepEqual(heardBy(pi), ["before", (await compactions(pi))[0].id]);
	assert.doesNotMatch(await pi.command("/auto-compact status"), /^How/m);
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

test("pi mode acts as idle mode where Pi cannot be made to come", async (t) => {
	const { pi } = await start(t, { ...piOff, settings: { mode: "pi" } });
	await pi.prompt(work(20));
	assert.deepEqual(await compactions(pi), []);
	assert.match(await pi.command("/auto-compact status"), /only between runs/);
	await pi.prompt("say hi");
	assert.equal((await compactions(pi)).length, 1);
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

test("after a reload our copy of the model is a plain object again", async (t) => {
	const inspector = `(pi) => pi.registerCommand("getters", { handler: async (_args, ctx) =>
		ctx.ui.notify(Object.values(Object.getOwnPropertyDescriptors(ctx.model)).filter(({ get }) => get).length + " " + ctx.model.contextWindow) })`;
	const { pi } = await start(t, { piSettings, settings: blocking, after: [inspector] });
	await pi.prompt(work(18));
	assert.equal(await pi.command("/getters"), "2 200000");
	await pi.command("/restart");
	assert.equal(await pi.command("/getters"), "0 200000");
});
