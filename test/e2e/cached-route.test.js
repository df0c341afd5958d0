import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { blankSummary } from "../../dev/model/text.ts";
import { compactions, costOf, count, stage, start, until, work } from "./support.js";

const settings = { mode: "blocking" };
const kinds = (model) => model.summaryRequests.map((request) => request.kind);
const liveBefore = (model, summary) => model.requests[model.requests.indexOf(summary) - 1];

for (const protocol of ["anthropic-messages", "openai-completions", "openai-responses", "openai-codex-responses"]) {
	test(`${protocol}: the summary request is the live request plus one message`, async (t) => {
		const { pi, model } = await start(t, {
			protocol,
			settings,
			piSettings: { transport: "sse", defaultThinkingLevel: "medium" },
			models: [{ id: "main", reasoning: true }],
			before: [`(pi) => pi.on("before_agent_start", () => ({ systemPrompt: "A forced prompt." }))`],
		});
		await pi.prompt(work(18));
		const [summary] = model.summaryRequests;
		const live = liveBefore(model, summary);
		const list = summary.body.input ? "input" : "messages";
		assert.equal(
			JSON.stringify({ ...summary.body, [list]: summary.body[list].slice(0, -1) }),
			JSON.stringify(live.body),
		);
		assert.equal(summary.cachedTokens, live.tokens);
		for (const header of ["anthropic-beta", "session_id", "session-id", "x-session-affinity", "authorization"]) {
			assert.equal(summary.headers[header], live.headers[header], header);
		}
		assert.deepEqual([kinds(model), model.agentRequests.length], [["cached"], 19]);
		assert.ok(model.agentRequests.every((request) => !request.text.includes("Pause the task")));
		assert.equal((await compactions(pi))[0].details.earlyCompact.route, "cached");
	});
}

/** Runs until the agent has made requests both before and after a background summary, with no compaction yet. */
async function workBesideSummary(t, options) {
	let turnsAfter = 2;
	const context = await start(t, {
		...options,
		async agent({ tokens }) {
			// The summary has started by this size. Left alone, a quick agent could reach the trigger before it arrives.
			if (tokens < 27_500) return undefined;
			await until(() => context.model.summaryRequests.some(({ endedAt }) => endedAt));
			return turnsAfter-- > 0 ? { calls: [{ name: "work", args: { chars: 10 } }] } : { text: "done" };
		},
	});
	await context.pi.prompt(work(60, 2400));
	assert.deepEqual([kinds(context.model), await compactions(context.pi)], [["cached"], []]);
	assert.equal(context.model.requests.at(-1).kind, "agent");
	return context.model;
}

test("Anthropic: the live thread is not used up, and the effort marker stays last", async (t) => {
	const compat = { supportsMessageThreads: true, supportsMidConvoEffort: true, supportsMidConvoSystemMessages: true };
	const model = await workBesideSummary(t, {
		protocol: "anthropic-messages",
		models: [{ id: "main", reasoning: true, compat }],
		piSettings: { defaultThinkingLevel: "high" },
	});
	const [{ body }] = model.summaryRequests;
	assert.equal(body.thread, undefined);
	assert.deepEqual(body.messages.at(-1), { role: "system", content: [], output_config: { effort: "high" } });
	assert.deepEqual(Object.keys(body.messages.at(-2).content[0]), ["type", "text"]);
	assert.ok(model.agentRequests.slice(1).every((request) => request.body.thread?.type === "continue"));
});

test("Codex: the summary goes over HTTP, and the live WebSocket keeps its continuation", async (t) => {
	const model = await workBesideSummary(t, { protocol: "openai-codex-responses" });
	assert.equal(model.summaryRequests[0].transport, "http");
	assert.equal(model.summaryRequests[0].body.prompt_cache_key, model.agentRequests[0].body.prompt_cache_key);
	assert.ok(model.agentRequests.every((request) => request.transport === "websocket"));
	assert.ok(model.agentRequests.slice(1).every((request) => request.body.previous_response_id));
});

const BAD_ANSWERS = {
	"a tool call": { text: blankSummary(), calls: [{ name: "write", args: { path: "touched", content: "x" } }] },
	"an error": { error: { status: 400, message: "no" } },
	"the task's next step": { text: "Next I will run the tests. ".repeat(40) },
};
for (const [name, reply] of Object.entries(BAD_ANSWERS)) {
	test(`${name} falls back to the transcript route, once`, async (t) => {
		const summary = (request) => (request.kind === "cached" ? reply : undefined);
		const { pi, model, sandbox } = await start(t, { settings, summary });
		await pi.prompt(work(16));
		const [entry] = await compactions(pi);
		assert.deepEqual([kinds(model), pi.warnings], [["cached", "transcript"], []]);
		assert.equal(
			costOf(entry).output,
			model.summaryRequests.reduce((total, request) => total + (request.usage?.output ?? 0), 0),
		);
		assert.ok(!existsSync(join(sandbox.cwd, "touched")));
	});
}

test("prices that make the cache clearly dearer choose the transcript", async (t) => {
	const models = [{ id: "main", cost: { input: 3, output: 15, cacheRead: 2.9, cacheWrite: 0 } }];
	const { pi, model } = await start(t, { settings, models });
	await pi.prompt(work(16));
	assert.deepEqual(kinds(model), ["transcript"]);
});

const redactor = `(pi) => pi.on("context", ({ messages }) => ({
		messages: JSON.parse(JSON.stringify(messages).replaceAll("hunter2", "[redacted]")),
	}))`;

test("blocked images and redacted text stay out of both routes", async (t) => {
	const summary = (request) => (request.kind === "cached" ? { text: "" } : undefined);
	const piSettings = { images: { blockImages: true, autoResize: false } };
	const { pi, model } = await start(t, { settings, piSettings, summary, after: [redactor] });
	const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
	await pi.send("prompt", { message: `${work(16)} hunter2`, images: [{ type: "image", data, mimeType: "image/png" }] });
	await until(() => pi.lines.some((line) => line.type === "agent_settled"));
	assert.deepEqual(kinds(model), ["cached", "transcript"]);
	assert.ok(model.summaryRequests.every((request) => count(request.text, "[redacted]") === 1));
	assert.doesNotMatch(JSON.stringify(model.requests.map((request) => request.body)), /hunter2|iVBORw0KGgo/);
});

test("redacted text stays out of the summary of a resumed session", async (t) => {
	const { open, plainArgs, model } = await stage(t, { settings, after: [redactor] });
	const earlier = open([], plainArgs);
	await earlier.prompt(`${work(20)} hunter2`);
	await earlier.close();
	await open(["--continue"]).prompt(work(1));
	assert.match(model.summaryRequests[0].text, /\[redacted\]/);
	assert.ok(model.requests.every((request) => !request.text.includes("hunter2")));
});

test("summaryModel takes the summaries, by the transcript route, at its thinking level", async (t) => {
	const models = [{ id: "main" }, { id: "org/cheap:8b", reasoning: true }];
	const { pi, model } = await start(t, {
		models,
		settings: { ...settings, summaryModel: "scripted/org/cheap:8b:low" },
	});
	await pi.prompt(work(16));
	assert.deepEqual(
		model.summaryRequests.map((request) => [request.kind, request.model, request.body.reasoning_effort]),
		[["transcript", "org/cheap:8b", "low"]],
	);
});

const keyless = `(pi) => pi.registerProvider("keyless", {
	baseUrl: "http://127.0.0.1:9/v1", api: "openai-completions", apiKey: "$NO_SUCH_KEY",
	models: [{ id: "m", name: "m", reasoning: false, input: ["text"], contextWindow: 99000, maxTokens: 999, cost: { input: 1, output: 1, cacheRead: 0, cacheWrite: 0 } }],
})`;
for (const [summaryModel, problem] of [
	["scripted/nope", /not a model that Pi knows/],
	["keyless/m", /has no credentials/],
	["scripted/tiny", /too small a window/],
]) {
	test(`summaryModel ${summaryModel} warns once and leaves the work to the session's model`, async (t) => {
		const models = [{ id: "main" }, { id: "tiny", contextWindow: 4000, maxTokens: 1000 }];
		const { pi, model } = await start(t, { models, before: [keyless], settings: { ...settings, summaryModel } });
		await pi.prompt(work(30));
		assert.deepEqual(
			model.summaryRequests.map((request) => request.model),
			["main", "main"],
		);
		assert.equal(pi.warnings.length, 1);
		assert.match(pi.warnings[0], problem);
	});
}

test("an answer that reads out the last summary is not taken for a new one", async (t) => {
	const summary = ({ kind, text }) => kind === "cached" && /<summary>\n([\s\S]*<\/compaction-note>)/.exec(text)?.[1];
	const { pi, model } = await start(t, {
		settings: { mode: "blocking" },
		summary: (request) => (summary(request) ? { text: summary(request) } : undefined),
	});
	await pi.prompt(work(30));
	assert.deepEqual(
		model.summaryRequests.map(({ kind }) => kind),
		["cached", "cached", "transcript"],
	);
	assert.match(model.agentRequests.at(-1).text, /Scripted summary 3/);
});
