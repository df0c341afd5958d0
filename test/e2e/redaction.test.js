// What we bring back of old text is what a request showed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { filler } from "../../dev/model/text.ts";
import { holdsSecret, noteSaver, pruner, REDACTING_HOOKS, redactor, SECRET, SECRET_IMAGE } from "./neighbours.js";
import { call, compactions, hasSummary, stage, start, until, work } from "./support.js";

const settings = { mode: "blocking" };
const piSettings = { compaction: { keepRecentTokens: 4000 } };
const plant = (text, chars = 4000) => call("work", { chars, middle: btoa(text) });
const lastResult = (model) => model.requests.at(-1).turns.at(-1).text;

for (const state of ["on", "off"]) {
	test(`${state}: nothing goes out of history that was compacted before we were installed`, async (t) => {
		const { open, plainArgs, model } = await stage(t, { settings, piSettings, before: [redactor()] });
		const plain = open([], plainArgs);
		await plain.prompt(`say the key is ${SECRET}`);
		await plain.prompt(call("write", { path: "made.ts", content: "" }));
		await plain.prompt(work(6));
		await plain.send("compact");
		await plain.close();
		const before = model.requests.length;
		const pi = open(["--continue", "--auto-compact", state === "on" ? "30k" : state]);
		await pi.prompt(work(20));
		assert.match(await pi.command(`/auto-compact recall ${SECRET}`), /^(No match|Nothing)/);
		const requests = model.requests.slice(before);
		assert.ok(!requests.some(holdsSecret));
		assert.ok([requests[0], requests.at(-1)].every(({ text }) => text.includes("<modified-files>\nmade.ts")));
	});
}

for (const hook of REDACTING_HOOKS) {
	for (const place of ["before", "after"]) {
		test(`${hook} ${place} us: no piece of a key that it removes is recalled or summarised`, async (t) => {
			const body = Array.from({ length: 60 }, (_, line) => `PEMLINE${line} ${filler(60, line)}`).join("\n");
			const { pi, model } = await start(t, { settings, model: { cache: false }, [place]: [redactor({ hook })] });
			await pi.prompt(plant(`\nthe quokka cert\n-----BEGIN KEY-----\n${body}\n-----END KEY-----\n`, 2000));
			await pi.prompt(work(18));
			await pi.prompt(call("recall_history", { query: "PEMLINE30" }));
			await pi.prompt(call("recall_history", { query: "quokka cert" }));
			assert.match(lastResult(model), /the quokka cert/);
			assert.ok(model.requests.every(({ text }) => !/PEMLINE(?!30)/.test(text)));
		});

		test(`${hook} ${place} us: a word that it starts to hide is not carried, and no undo brings it back`, async (t) => {
			const roles = hook === "before_provider_request" ? undefined : ["user"];
			const options = { settings, model: { cache: false }, [place]: [redactor({ hook, isLate: true, roles })] };
			const { pi, model, sandbox } = await start(t, options);
			await pi.prompt(`say use tabs, the key is ${SECRET} for now`);
			sandbox.write("project/hide", "");
			await pi.prompt(work(18));
			assert.match(model.requests.at(-1).text, /<said>say use tabs, the key is \[\w+\] for now<\/said>/);
			await pi.command("/auto-compact undo");
			await pi.prompt(work(1));
			assert.ok(model.requests.at(-1).tokens > 35_000 && !model.requests.slice(1).some(holdsSecret));
		});
	}
}

for (const place of ["before", "after"]) {
	test(`what an undo restores passes a handler ${place} us that began after the compaction`, async (t) => {
		const { pi, model, sandbox } = await start(t, { settings, [place]: [redactor({ isLate: true })] });
		await pi.prompt(plant(SECRET));
		await pi.prompt(work(18));
		sandbox.write("project/hide", "");
		await pi.command("/auto-compact undo");
		const before = model.requests.length;
		await pi.prompt(work(1));
		const requests = model.requests.slice(before);
		assert.deepEqual(
			requests.map(({ text }) => text.includes("[redacted]")),
			[true, true],
		);
		assert.ok(!requests.some(holdsSecret));
	});
}

test("a word that is first hidden in a summary stays out of the next, and of an edit", async (t) => {
	const { pi, model, sandbox } = await start(t, {
		settings,
		model: { cache: false },
		before: [redactor({ isLate: true })],
	});
	await pi.prompt(`say the key is ${SECRET}`);
	await pi.prompt(work(18));
	sandbox.write("project/hide", "");
	const before = model.requests.length;
	await pi.prompt("say hi");
	pi.answerDialog = (text) => `${text}\nThe key is still ${SECRET}.`;
	await pi.command("/auto-compact edit");
	await pi.prompt(work(18));
	assert.ok(model.summaryRequests.length === 2 && !model.requests.slice(before).some(holdsSecret));
	assert.ok(!(await compactions(pi)).at(-1).summary.includes(SECRET));
});

test("a summary that is ready is dropped once a request hides some of what it quotes", async (t) => {
	const { pi, model, sandbox } = await start(t, { before: [redactor({ isLate: true, roles: ["user"] })] });
	await pi.prompt(`say the key is ${SECRET}`);
	await pi.prompt(work(13));
	await until(() => /ready/.test(pi.bar));
	sandbox.write("project/hide", "");
	const before = model.requests.length;
	await pi.prompt(work(8));
	assert.ok(hasSummary(model.agentRequests.at(-1)) && !model.requests.slice(before).some(holdsSecret));
});

test("an image that it starts to hide is neither carried nor recalled", async (t) => {
	const agent = (request) => void (request.tokens > 8000 && sandbox.write("project/hide", ""));
	const { pi, model, sandbox } = await start(t, {
		settings,
		agent,
		before: [redactor({ isLate: true, hidesImages: true })],
	});
	const images = [{ type: "image", mimeType: "image/png", data: SECRET_IMAGE }];
	await pi.prompt(work(18), images);
	const { id } = (await pi.entries()).find(({ message }) => message?.role === "user");
	await pi.prompt(call("recall_history", { id }));
	assert.ok(holdsSecret(model.requests[0]) && !model.requests.filter(hasSummary).some(holdsSecret));
});

test("a pin is carried as it was shown", async (t) => {
	const { pi, model } = await start(t, { settings, before: [redactor({ roles: ["custom"] })] });
	await pi.command(`/auto-compact pin Log in with ${SECRET} only.`);
	await pi.prompt(work(18));
	assert.match(model.requests.at(-1).text, /<pin>Log in with \[withheld\] only\.<\/pin>/);
});

test("a pruner of old tool results does not empty recall, or waste a summary", async (t) => {
	const agent = (request, usual) => ({ ...usual(), text: filler(6000, request.tokens) });
	const { pi, model } = await start(t, { agent, before: [pruner] });
	await pi.prompt(plant("the quokka port is 7001"));
	await pi.prompt(plant("permission denied for wombat", 0));
	await pi.prompt(work(22));
	const underWay = Number(/preparing|ready/.test(pi.bar));
	assert.equal(model.summaryRequests.length, (await compactions(pi)).length + underWay);
	assert.match(await pi.command("/auto-compact recall quokka"), /7001/);
	assert.match(await pi.command("/auto-compact recall wombat"), /wombat/);
});

for (const hook of ["context", "before_provider_request"]) {
	test(`no compaction is left to Pi on a branch where ${hook} has redacted`, async (t) => {
		const { pi, model } = await start(t, { piSettings, before: [noteSaver()], after: [redactor({ hook })] });
		await pi.prompt(`${work(20)} ${SECRET}`);
		assert.ok((await compactions(pi))[0].details.earlyCompact && !model.requests.some(holdsSecret));
	});
}

test("now before any request sends nothing that a handler would hide", async (t) => {
	const { pi, model, open } = await start(t, { piSettings, before: [redactor()] });
	await pi.prompt(`${work(10)} ${SECRET}`);
	await pi.close();
	const resumed = open(["--continue"]);
	await resumed.command("/auto-compact now");
	await until(async () => (await compactions(resumed)).length);
	await resumed.prompt("say hi");
	assert.ok(model.summaryRequests[0].text.includes("[redacted]") && !model.requests.some(holdsSecret));
});

test("an image that Pi leaves out for a model without vision is no redaction", async (t) => {
	const piSettings = { compaction: { keepRecentTokens: 4000 } };
	const { pi, open } = await start(t, { models: [{ id: "main", input: ["text"] }], piSettings });
	await pi.prompt(work(6), [{ type: "image", mimeType: "image/png", data: SECRET_IMAGE }]);
	await pi.close();
	// Before any request this is left to Pi, unless something is hidden.
	const resumed = open(["--continue"]);
	await resumed.command("/auto-compact now");
	await until(async () => (await compactions(resumed)).length === 1);
});

test("a message of the user's that a handler later replaces whole is not taken for pruned", async (t) => {
	const blocker = `(pi) => pi.on("context", ({ messages }, ctx) => {
		if (!process.getBuiltinModule("fs").existsSync(ctx.cwd + "/hide")) return undefined;
		return { messages: messages.map((each) => (JSON.stringify(each).includes("${SECRET}") ? { ...each, content: "[blocked]" } : each)) };
	})`;
	const { pi, model, sandbox } = await start(t, { settings, before: [blocker] });
	await pi.prompt(`say the key is ${SECRET}`);
	sandbox.write("project/hide", "");
	await pi.prompt(work(18));
	assert.match(model.requests.at(-1).text, /<said>\[blocked\]<\/said>/);
	assert.match(await pi.command(`/auto-compact recall ${SECRET}`), /^No match/);
});

test("a summary that no request of ours has shown is not recalled", async (t) => {
	const summary = (_, n) => (n === 1 ? { text: `## Goal\nThe key is ${SECRET}.` } : undefined);
	const { open, plainArgs } = await stage(t, { settings, piSettings, summary, before: [redactor()] });
	const plain = open([], plainArgs);
	for (let round = 0; round < 2; round++) {
		await plain.prompt(work(6));
		await plain.send("compact");
	}
	await plain.close();
	const pi = open(["--continue"]);
	await pi.prompt(work(20));
	assert.match(await pi.command(`/auto-compact recall ${SECRET}`), /^No match/);
});
