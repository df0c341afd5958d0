// What happens when no model writes a summary.
import assert from "node:assert/strict";
import { test } from "node:test";
import { windows } from "../../dev/model/dialects.ts";
import { blankSummary, filler } from "../../dev/model/text.ts";
import { heardBy, listener } from "./neighbours.js";
import { call, compactions, count, lastAnswer, refused, stage, start, until, work } from "./support.js";

const error = (status, message) => ({ error: { status, message } });
const NEXT_STEP = { text: "Sure! I will now read the next file." };
const routes = async (pi) => (await compactions(pi)).map(({ details }) => details?.earlyCompact?.route ?? "pi");
const onWindow = (contextWindow, options) => ({
	models: [{ id: "main", contextWindow, maxTokens: 4000 }],
	model: { dialects: [windows({ main: contextWindow })] },
	args: ["--auto-compact", "on"],
	settings: { maxTokens: 0 },
	...options,
});
const none = { settings: { summaryModel: "none" } };

const FAILURES = {
	"a content filter": error(400, "The response was filtered due to the prompt triggering a content policy."),
	"an outage": error(503, "down"),
	"spent credit": error(402, "Insufficient credits"),
};
for (const [name, reply] of Object.entries(FAILURES)) {
	for (const enabled of [true, false]) {
		test(`${name}, Pi's compaction ${enabled ? "on" : "off"}: a digest comes at the full window, and no sooner`, async (t) => {
			const options = { summary: () => reply, piSettings: { compaction: { enabled } } };
			const { pi, model } = await start(t, onWindow(64_000, options));
			await pi.prompt(work(34));
			assert.deepEqual([await lastAnswer(pi), await routes(pi), pi.warnings.length], ["done", ["digest"], 1]);
			assert.ok((await compactions(pi))[0].details.earlyCompact.tokensBefore > 55_000);
			assert.match(
				model.agentRequests.at(-1).text,
				/This is a digest[\s\S]*- work chars=\d+ \(ok\)[\s\S]*recall_history/,
			);
			assert.equal(count(pi.notices.join(), "The model wrote no summary"), 1);
		});
	}
}

for (const [name, prompts] of [
	["step by step", [work(30)]],
	["by a paste that still fits", [work(16), `say ${filler(78_000)}`, work(1)]],
	["by a paste that does not", [work(16), `say ${filler(110_000)}`]],
]) {
	const model = { dialects: [windows({ main: 64_000 })] };
	const summary = ({ text }) => (text.includes("stand in for it") ? error(403, "Forbidden") : undefined);
	test(`where only Pi's request gets through, Pi writes the summary of a window that fills ${name}`, async (t) => {
		const piSettings = { compaction: { keepRecentTokens: 4000 } };
		const { pi } = await start(t, onWindow(64_000, { model, summary, piSettings }));
		for (const prompt of prompts) await pi.prompt(prompt);
		assert.deepEqual([await lastAnswer(pi), await routes(pi)], ["done", ["pi"]]);
	});
}

for (const [name, dialects] of [
	["is refused", [windows({ main: 64_000 })]],
	["has no room for the reply", []],
]) {
	test(`when Pi fails too, after a request that ${name}, the run goes on with a digest`, async (t) => {
		const { pi, model } = await start(t, onWindow(64_000, { model: { dialects }, summary: () => error(503, "down") }));
		await pi.prompt(work(16));
		await pi.prompt(`say ${filler(110_000)}`);
		assert.deepEqual([await lastAnswer(pi), model.agentRequests.at(-1).error], ["done", undefined]);
		assert.match(model.agentRequests.at(-1).text, /This is a digest/);
	});
}

test("switched off, there is no digest", async (t) => {
	const options = { summary: () => error(503, "down"), args: ["--auto-compact", "off"] };
	const { pi } = await start(t, onWindow(64_000, options));
	await pi.prompt(work(34));
	assert.deepEqual([(await lastAnswer(pi)) === "done", await routes(pi)], [false, []]);
});

test("a model that cannot summarise costs one warning and no more requests than in plain Pi", async (t) => {
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	const models = [{ id: "main", contextWindow: 32_768, maxTokens: 4000, cost }];
	const piSettings = { compaction: { keepRecentTokens: 6000 } };
	const { open, plainArgs, model } = await stage(t, onWindow(32_768, { models, piSettings, summary: () => NEXT_STEP }));
	await open([], plainArgs).prompt(work(60));
	const plain = model.summaryRequests.length;
	const pi = open();
	await pi.prompt(work(60));
	assert.deepEqual(
		[await lastAnswer(pi), new Set(await routes(pi)), pi.warnings.length],
		["done", new Set(["digest"]), 1],
	);
	assert.ok(model.summaryRequests.length - plain <= plain, `${model.summaryRequests.length - plain} against ${plain}`);
	assert.doesNotMatch(model.agentRequests.at(-1).text, /Sure!/);
	while (!/ 1[2-5]k\//.test(pi.bar)) await pi.prompt(work(1, 3000));
	await pi.send("compact");
	assert.equal((await routes(pi)).at(-1), "pi");
});

test("after one bad answer Pi's compaction gets a second try, and not a digest", async (t) => {
	const summary = (_, n) => (n === 1 ? NEXT_STEP : undefined);
	const piSettings = { compaction: { keepRecentTokens: 4000, reserveTokens: 168_000 } };
	const { pi } = await start(t, { summary, piSettings, settings: { mode: "blocking" }, model: { cache: false } });
	await pi.prompt(work(18));
	assert.deepEqual([await routes(pi), pi.warnings], [["transcript"], []]);
});

for (const mode of ["pi", "idle"]) {
	test(`${mode} mode: Pi's compaction is not handed a digest`, async (t) => {
		const piSettings = { compaction: { keepRecentTokens: 4000, reserveTokens: 168_000 } };
		const { pi } = await start(t, { piSettings, settings: { mode, summaryModel: "none" } });
		await pi.prompt(work(18));
		assert.deepEqual(await routes(pi), ["pi"]);
	});
}

test("/compact is not handed a digest, even where every compaction of ours is one", async (t) => {
	const { pi, model } = await start(t, { ...none, piSettings: { compaction: { keepRecentTokens: 4000 } } });
	await pi.prompt(work(12));
	await pi.send("compact");
	assert.deepEqual(await routes(pi), ["pi"]);
	assert.ok(model.summaryRequests.length > 0);
});

test("switched off after a digest, Pi's compaction is not handed another", async (t) => {
	const piSettings = { compaction: { keepRecentTokens: 4000, reserveTokens: 160_000 } };
	const { pi } = await start(t, { ...none, piSettings });
	await pi.prompt(work(16));
	await pi.command("/auto-compact off");
	await pi.prompt(work(20));
	assert.deepEqual(await routes(pi), ["digest", "pi"]);
});

test("summaryModel none: each compaction is a digest that reaches back past the last, and no model is asked", async (t) => {
	const agent = (_request, usual) => ({ ...usual(), text: `Step ${model.requests.length}.` });
	const piSettings = { compaction: { keepRecentTokens: 4000 } };
	const { pi, model } = await start(t, { ...none, agent, piSettings, after: [listener] });
	await pi.prompt(work(30));
	assert.deepEqual([await routes(pi), model.summaryRequests, pi.warnings], [["digest", "digest"], [], []]);
	const { text } = model.agentRequests.at(-1);
	assert.match(text, /You said: Step 20\.[\s\S]*You said: Step 1\.\n- User: work 30/);
	assert.equal(count(text, "This is a digest"), 1);
	assert.equal(heardBy(pi).filter((id) => id !== "before").length, 2);
	assert.doesNotMatch(pi.notices.join(), /The model wrote no summary/);
});

const redactor = `(pi) => pi.on("context", ({ messages }) => ({
	messages: JSON.parse(JSON.stringify(messages).replaceAll("hunter2", "[redacted]")) }))`;

test("a digest holds nothing that was written, edited, printed or redacted, and says how each call ended", async (t) => {
	const { pi } = await start(t, {
		...none,
		after: [redactor],
		agent: (_, usual) => JSON.parse(JSON.stringify(usual()).replace("SECRET", "hunter2")),
	});
	// The padding keeps the arguments out of the start of the prompt, which the log shows.
	const send = (name, args) => pi.prompt(call(name, { note: "x".repeat(200), ...args }));
	await send("write", { path: "a.txt", content: "WRITTEN" });
	await send("edit", { path: "a.txt", edits: [{ oldText: "ABSENT", newText: "EDITED" }] });
	await send("bash", { command: "cat > b.txt <<END\nPIPED\nEND" });
	await send("read", { path: "b.txt" });
	await send("bash", { command: "echo SECRET" });
	await pi.prompt(work(28));
	for (const { summary } of await compactions(pi)) {
		const [digest] = summary.split("\n\n<");
		assert.match(digest, /- read b.txt \(ok\)[\s\S]*- edit a.txt \(failed\)[\s\S]*- write a.txt \(ok\)/);
		assert.doesNotMatch(digest, /WRITTEN|EDITED|ABSENT|PIPED|hunter2/);
	}
	assert.equal((await compactions(pi)).length, 2);
});

test("a digest keeps the notes so far, the next summary takes it in, and now goes back to the history", async (t) => {
	const summary = (_, n) => ({ text: `${blankSummary(400, n)}\nNOTES-${n}` });
	const { pi, model } = await start(t, { summary, settings: { mode: "blocking" }, model: { cache: false } });
	const digestNext = async () => {
		await pi.command("/auto-compact settings summaryModel none");
		await pi.prompt(call("work", { chars: 100, middle: btoa(`ORIGINAL-${model.summaryRequests.length}`) }));
		for (const before = (await routes(pi)).length; (await routes(pi)).length === before; ) await pi.prompt(work(1));
		await pi.command('/auto-compact settings summaryModel ""');
	};
	await pi.prompt(work(16));
	await digestNext();
	assert.match((await compactions(pi)).at(-1).summary, /This is a digest[\s\S]*NOTES-1[\s\S]*# Log/);
	await pi.prompt(work(13));
	assert.match(model.summaryRequests[1].text, /<previous-summary>\nThis is a digest/);

	await digestNext();
	const { firstKeptEntryId } = (await compactions(pi)).at(-1);
	await pi.command("/auto-compact settings keepRecentTokens 20k");
	await pi.command("/auto-compact now");
	await until(async () => (await routes(pi)).length === 5 || pi.bar.includes("~"));
	await pi.prompt("say hi");
	assert.match(model.summaryRequests[2].text, /NOTES-2[\s\S]*ORIGINAL-2/);
	assert.doesNotMatch(model.summaryRequests[2].text + model.agentRequests.at(-1).text, /This is a digest|ORIGINAL-1/);
	assert.deepEqual([(await compactions(pi)).at(-1).firstKeptEntryId, pi.warnings], [firstKeptEntryId, []]);
});

test("a correction of a digest outlasts the next digest", async (t) => {
	const { pi, model } = await start(t, none);
	await pi.prompt(work(16));
	pi.answerDialog = () => "The port is 7001.";
	await pi.command("/auto-compact edit");
	await pi.prompt(work(14));
	assert.match(model.agentRequests.at(-1).text, /This is a digest[\s\S]*The port is 7001/);
});

test("a huge message is refused at once, with its size and the way back", async (t) => {
	const { pi, model } = await start(t, onWindow(200_000));
	await pi.prompt(work(2));
	await pi.prompt(`say ${filler(10_000).repeat(300)}`);
	assert.ok(model.summaryRequests.every(({ tokens, error }) => error || tokens < 10_000));
	assert.ok((await routes(pi)).every((route) => route === "pi"));
	assert.equal(pi.warnings.length, 1);
	assert.match(pi.warnings[0], /one message has 3M characters, and the limit is 2M.*\/tree/);
	assert.ok(refused(model).length <= 3, refused(model).join("\n"));
});

test("the parts of a summary that were finished before an outage are not bought again", async (t) => {
	const summary = (_, n) => (n === 3 ? error(503, "down") : undefined);
	const models = [
		{ id: "main", contextWindow: 1e6 },
		...onWindow(32_768).models.map((each) => ({ ...each, id: "small" })),
	];
	const { pi, model } = await start(t, {
		models,
		summary,
		settings: { maxTokens: 0 },
		piSettings: { compaction: { enabled: false } },
		args: ["--auto-compact", "on"],
	});
	await pi.prompt(`say FIRST ${filler(250_000)} LAST`);
	await pi.prompt(work(4));
	await pi.send("set_model", { provider: "scripted", modelId: "small" });
	for (const ended of [
		() => pi.warnings.length === 1,
		() => pi.bar.includes("~") && !/compacting|ready/.test(pi.bar),
	]) {
		await pi.command("/auto-compact now");
		await until(ended);
	}
	await until(() => model.summaryRequests.at(-1).text.includes("LAST"));
	assert.equal(model.summaryRequests.filter(({ text }) => text.includes("FIRST")).length, 1);
});

test("a correction of a digest that is ready outlasts the next digests", async (t) => {
	const agent = (request, usual) => ({ ...usual(), text: filler(900, request.tokens) });
	const { pi, model } = await start(t, {
		settings: { summaryModel: "none", afterBreak: 1000 },
		agent,
		models: [{ id: "main", promptCache: { short: 1.5 } }],
	});
	await pi.prompt(work(10));
	await until(() => /ready|next prompt/.test(pi.bar));
	for (const port of [7001, 7002, 7003]) {
		pi.answerDialog = (text) => `${text}\nThe port is ${port}.`;
		await pi.command("/auto-compact edit");
		await pi.prompt(work(22));
	}
	assert.match(model.requests.at(-1).text, /The port is 7001\.[\s\S]*The port is 7002\.[\s\S]*The port is 7003\./);
});
