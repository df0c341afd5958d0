// What the request after a compaction holds of the task in hand.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../dev/sandbox.ts";
import { textOf } from "../../src/carry/lines.ts";
import { readSections } from "../../src/carry/sections.ts";
import { assertNear, compactions, hasSummary, shownTokens, stage, start, until, work, writersOf } from "./support.js";

const settings = { mode: "blocking" };
const EXAMPLES = join(ROOT, "node_modules/@earendil-works/pi-coding-agent/examples/extensions");
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const image = { type: "image", mimeType: "image/png", data: PIXEL };
const calls = (...list) => `do ${JSON.stringify(list.map(([name, args]) => ({ name, args })))}`;
const imagesIn = (request) => JSON.stringify(request.body).split('"type":"image_url"').length - 1;

function sectionsIn(model) {
	const { text } = model.agentRequests.at(-1).turns.find((turn) => turn.text.includes("<summary>"));
	return readSections(/^.*<\/compaction-note[-\d]*>/s.exec(text)[0]);
}
const textsIn = (model, tag) => sectionsIn(model)[tag]?.lines.map(textOf) ?? [];

const promptWithImage = (pi, message) =>
	Promise.all([once(pi, "agent_settled"), pi.send("prompt", { message, images: [image] })]);

/** Answers each dialog with the next of these. */
function answerDialogs(pi, ...answers) {
	pi.answerDialog = () => answers.shift();
}

test("Pi's plan mode: the approved plan and the typed refinement survive", async (t) => {
	const step = "Move the parser into its own package and keep the old import path working";
	let turnsLeft = 0;
	const agent = ({ turns }) => {
		const said = turns.at(-1).text;
		if (said.includes("Execute the plan")) turnsLeft = 16;
		if (turnsLeft-- > 0) return { calls: [{ name: "work", args: { chars: 6400 } }] };
		if (turnsLeft === -1 && said.startsWith("[call")) return { text: "done" };
		return /PLAN MODE|Plan the split|Also cover/.test(said)
			? { text: `Plan:\n1. ${step}\n2. Write the tests for it\n` }
			: undefined;
	};
	const { pi, model } = await start(t, {
		settings,
		agent,
		args: ["-e", join(EXAMPLES, "plan-mode/index.ts")],
		ownProcess: true,
	});
	await pi.command("/plan");
	await pi.prompt(work(0));
	answerDialogs(pi, "Refine the plan", "Also cover Windows paths.", "Execute the plan (track progress)");
	await pi.prompt("Plan the split. Do not change any file yet.");
	assert.ok(hasSummary(model.agentRequests.at(-1)));
	const { "running-request": running } = sectionsIn(model);
	assert.deepEqual(
		running.lines.find(({ tag }) => tag === "said"),
		{ tag: "said", text: "Plan the split. Do not change any file yet." },
	);
	assert.match(running.lines.at(-1).text, /^Execute the plan/);
	assert.equal(running.lines.at(-1).tag, "extension-said");
	const refinement = running.lines.findIndex(({ text }) => text === "Also cover Windows paths.");
	assert.equal(running.lines[refinement].tag, "extension-said");
	assert.ok(running.lines[refinement + 1].text.includes(step));
	assert.doesNotMatch(model.agentRequests.at(-1).text, /PLAN MODE ACTIVE/);
});

const restorer = (event) => `(pi) => { let saved; pi.on("session_start", () => { saved = pi.getActiveTools(); });
	pi.on("${event}", () => { pi.setActiveTools(saved); }); }`;

test("recall comes back when another extension restores an old list of tools", async (t) => {
	const { pi, model } = await start(t, { settings, after: [restorer("agent_end")] });
	await pi.prompt(work(18));
	const before = model.agentRequests.length;
	for (let prompts = 0; prompts < 4; prompts++) await pi.prompt("say hi");
	assert.ok(model.agentRequests.slice(before).every(({ toolNames }) => toolNames.includes("recall_history")));
});

test("an extension that insists on its tools does not cost the cache every run", async (t) => {
	const { pi, model } = await start(t, { settings, after: [restorer("before_agent_start")] });
	await pi.prompt(work(16));
	for (let prompts = 0; prompts < 6; prompts++) await pi.prompt(work(1, 100));
	assert.equal(new Set(model.agentRequests.slice(-6).map(({ toolNames }) => toolNames.join())).size, 1);
});

test("a request's image stays until the user has moved on, and can then be recalled", async (t) => {
	const { pi, model, open } = await start(t, { settings });
	await promptWithImage(pi, work(18));
	const last = model.agentRequests.at(-1);
	assert.ok(hasSummary(last) && model.agentRequests.every((request) => imagesIn(request) === 1));
	await pi.close();

	const resumed = open(["--continue"]);
	await resumed.prompt(`say ${"Now for another task. ".repeat(50)}`);
	await resumed.prompt(work(14));
	assert.equal(model.agentRequests[model.agentRequests.indexOf(last) + 1].cachedTokens, last.tokens);
	assert.equal(imagesIn(model.agentRequests.at(-1)), 0);
	const [, id] = /^entry (\w+): 1 image from the user$/.exec(textsIn(model, "removed-images")[0]);
	await resumed.prompt(calls(["recall_history", { id }]));
	assert.equal(imagesIn(model.agentRequests.at(-1)), 1);
	assertNear(shownTokens(resumed.bar), model.agentRequests.at(-1).tokens, 0.05, 500);
});

test("an answer in a tool's dialog is the user's; output behind a permission gate is not", async (t) => {
	const asker = `(pi) => pi.registerTool({ name: "consult", label: "", description: "", parameters: { type: "object", properties: {} },
		execute: async (_id, _args, _signal, _update, ctx) => ({ content: [{ type: "text", text: await ctx.ui.input("Which port?") }] }) })`;
	const gate = (test) =>
		`(pi) => pi.on("tool_call", async ({ toolName, input }, ctx) => { if (${test}) await ctx.ui.select("Allow?", ["Yes"]); })`;
	const extensions = {
		before: [asker, gate("input.chars === 11")],
		after: [gate('toolName === "write" || input.chars === 900')],
	};
	const { pi, model } = await start(t, { settings, ...extensions });
	answerDialogs(pi, "Use 8443, never 80.", "Yes", "Yes", "Yes");
	await pi.prompt(calls(["work", { chars: 10 }], ["consult", { question: "Which port?" }]));
	await pi.prompt(calls(["work", { chars: 12 }], ["work", { chars: 11 }]));
	await pi.prompt(calls(["write", { path: "a", content: "" }]));
	await pi.prompt(calls(["work", { chars: 900 }]));
	await pi.prompt(work(18));
	const { lines } = sectionsIn(model)["earlier-user-messages"];
	assert.deepEqual(
		lines.filter(({ tag, text }) => tag === "said-in-dialog" || text.includes("with a dialog")),
		[
			{ tag: "assistant-said", text: "(consult ran with a dialog) question: Which port?" },
			{ tag: "said-in-dialog", text: "Use 8443, never 80." },
		],
	);
});

test("rule files of the folders worked in get a cue, unless the system prompt has them", async (t) => {
	const { open, model, sandbox } = await stage(t, { settings });
	const [root, api] = ["AGENTS.md", "api/CLAUDE.md", "web/AGENTS.md"].map((path) =>
		sandbox.write(`project/${path}`, "Rules."),
	);
	const pi = open();
	await pi.prompt(calls(["read", { path: root }], ["write", { path: "api/v1/a.ts", content: "" }]));
	await pi.prompt(work(18));
	assert.deepEqual(textsIn(model, "folder-rules"), [api]);
});

test("what an extension withholds from requests does not come back as a request or an image", async (t) => {
	const redactor = `(pi) => {
		pi.on("context", ({ messages }) => ({ messages: messages.map((message) => message.role === "compactionSummary" ? message :
			JSON.parse(JSON.stringify(message, (_, value) => Array.isArray(value) ? value.filter((block) => block?.type !== "image") : value)
				.replaceAll("sk-live_123", "***"))) }));
		pi.registerCommand("leak", { handler: () => pi.sendMessage({ customType: "x", content: [{ type: "text", text: "say sk-live_123" }], display: true }, { triggerTurn: true }) });
	}`;
	const { pi, model } = await start(t, { settings, after: [redactor] });
	await pi.prompt(
		calls(["bash", { command: "echo sk-live_123; false" }], ["work", { chars: 9, middle: btoa("sk-live_123") }]),
	);
	await pi.prompt("/leak");
	await promptWithImage(pi, work(18));
	assert.ok(hasSummary(model.agentRequests.at(-1)));
	assert.ok(model.requests.every((request) => !request.text.includes("sk-live_123") && imagesIn(request) === 0));
});

test("an edit to the request takes its image out of the summary too", async (t) => {
	const eraser = `(pi) => pi.on("turn_end", ({ message, entries }, ctx) => message.stopReason === "stop" && { entries: [...entries,
		{ type: "context_edit", targetId: ctx.sessionManager.getBranch().find((entry) => entry.message?.role === "user").id, replacement: null }] })`;
	const { pi, model } = await start(t, { settings, after: [eraser] });
	await promptWithImage(pi, work(18));
	await pi.prompt("say hi");
	assert.deepEqual(model.agentRequests.slice(-2).map(imagesIn), [1, 0]);
});

for (const [name, damage, warning] of [
	["a damaged line", (line) => line.slice(0, 40), /has a damaged line/],
	["a record of an unknown version", (line) => line.replace(/"version":\d+/, '"version":99'), /unknown version/],
]) {
	test(`${name} gets one warning, and loses nothing that the last summary carried`, async (t) => {
		const { pi, model, open } = await start(t, { settings });
		await pi.prompt("say: never use mocks");
		await pi.command("/auto-compact pin Use tabs.");
		await pi.prompt(work(18));
		const { sessionFile } = await pi.send("get_state");
		await pi.close();
		const lines = readFileSync(sessionFile, "utf8").split("\n");
		writeFileSync(sessionFile, lines.map((line) => (line.includes('"action":"pin"') ? damage(line) : line)).join("\n"));

		const resumed = open(["--continue"]);
		await resumed.prompt(work(30));
		assert.ok((await compactions(resumed)).length >= 3);
		assert.match(textsIn(model, "sections-before-damage")[0], /<said>say: never use mocks[\s\S]*<pin>Use tabs\./);
		assert.equal(resumed.warnings.filter((text) => warning.test(text)).length, 1);
	});
}

test("instructions and queries over their limit are refused", async (t) => {
	const { pi, model } = await start(t, { settings });
	await pi.prompt(work(8));
	assert.match(await pi.command(`/auto-compact now ${"x".repeat(10_001)}`), /Nothing was compacted.*at most 10,000/);
	assert.match(await pi.command(`/auto-compact recall ${"x".repeat(1001)}`), /at most 1,000/);
	assert.equal(model.summaryRequests.length, 0);
});

test("a specification and its screenshot stay whole after the user has typed continue", async (t) => {
	const { pi, model } = await start(t, { settings: { ...settings, threshold: "60k", maxTokens: 0 } });
	const lines = Array.from(
		{ length: 150 },
		(_, at) => `${at}. The widget must do this one thing, and do it as written here.`,
	);
	await pi.prompt("say hello");
	await promptWithImage(pi, `say ${lines.join("\n")}`);
	await pi.prompt(`continue ${work(36)}`);
	const last = model.agentRequests.at(-1);
	assert.ok(hasSummary(last) && last.text.includes(lines.join("\n")));
	assert.equal(imagesIn(last), 1);
	assert.doesNotMatch(last.text, /finished|redo/);
});

test("a message that steered the run stands with its age and the start of the answer", async (t) => {
	let turns = 0;
	const { pi, model } = await start(t, {
		settings,
		agent: async ({ turns: sent }) => {
			if (++turns === 3) await pi.send("steer", { message: "reset the staging database" });
			if (turns > 32) return { text: "done" };
			const text = sent.at(-1).text.startsWith("reset") ? "I am resetting it now." : "";
			return { text, calls: [{ name: "work", args: { chars: 6400 + turns } }] };
		},
	});
	await pi.prompt("Migrate the schema.");
	assert.equal((await compactions(pi)).length, 2);
	const [request, steering, age, answer, ...rest] = textsIn(model, "running-request");
	assert.deepEqual([request, steering, rest], ["Migrate the schema.", "reset the staging database", []]);
	assert.match(age, /^\[This came 2\d turns before/);
	assert.match(answer, /^I am resetting it now.\n\(called work/);
});

for (const [name, status, message, staying] of [
	["a refused request leaves only the notes of images, also at later compactions", 400, "Could not process image", 0],
	["a request of too many bytes does the same", 413, "Request exceeds the maximum size", 0],
	["an outage leaves them", 503, "overloaded", 1],
]) {
	test(`a compaction after ${name}`, async (t) => {
		let isRefusing = false;
		const { pi, model } = await start(t, {
			settings,
			piSettings: { compaction: { keepRecentTokens: 4000 } },
			agent: (request) => (isRefusing && imagesIn(request) > 0 ? { error: { status, message } } : undefined),
		});
		await promptWithImage(pi, work(8));
		isRefusing = true;
		await pi.prompt("say go on");
		isRefusing = false;
		// After a 413 Pi has compacted by itself.
		if (status !== 413) await pi.send("compact");
		await pi.prompt("say again");
		assert.equal(imagesIn(model.agentRequests.at(-1)), staying);
		await pi.prompt(work(16));
		assert.deepEqual([(await compactions(pi)).length, imagesIn(model.agentRequests.at(-1))], [2, staying]);
	});
}

for (const [name, use] of Object.entries({
	now: (pi) => pi.command("/auto-compact now"),
	"/compact": (pi) => pi.send("compact"),
})) {
	test(`a ready summary that ${name} uses early is not written again, and keeps what keepRecentTokens says`, async (t) => {
		const { pi, model } = await start(t, { settings: { threshold: "80k", maxTokens: 0, keepRecentTokens: 10_000 } });
		await pi.prompt(work(30));
		while (!/ready|summarising/.test(pi.bar)) await pi.prompt(work(1));
		await until(() => /ready|next prompt/.test(pi.bar));
		await use(pi);
		await until(async () => (await compactions(pi)).length > 0);
		await pi.prompt("say hello");
		const results = model.agentRequests.at(-1).turns.filter(({ role }) => role === "tool");
		assert.deepEqual([results.length, model.summaryRequests.length, await writersOf(pi)], [4, 1, ["us"]]);
	});
}
