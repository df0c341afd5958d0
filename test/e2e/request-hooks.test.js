// Summary requests go the way that the agent's go: through every extension's request and header hooks.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { holdsSecret, redactor, router, SECRET } from "./neighbours.js";
import { compactions, count, gate, hasSummary, lastAnswer, stage, start, until, work, writersOf } from "./support.js";

const blocking = { mode: "blocking" };
const piSettings = { compaction: { keepRecentTokens: 4000 } };
const stamper = `(pi) => {
	pi.on("before_provider_request", ({ payload }) => { payload.messages[0].content += " STAMP"; });
	pi.on("before_provider_headers", ({ headers }) => { headers["X-Private"] = "yes"; });
}`;
const ROUTES = {
	cached: { settings: blocking },
	transcript: { settings: blocking, model: { cache: false } },
	summaryModel: {
		settings: { ...blocking, summaryModel: "scripted/other" },
		models: [{ id: "main" }, { id: "other" }],
	},
};

function changeProviders(sandbox, change) {
	const { providers } = JSON.parse(readFileSync(join(sandbox.agentDir, "models.json"), "utf8"));
	sandbox.write("agent/models.json", { providers: change(providers.scripted) });
}

for (const place of ["before", "after"]) {
	for (const [route, options] of Object.entries(ROUTES)) {
		test(`loaded ${place} us, hooks apply once to a request by ${route}`, async (t) => {
			const { pi, model } = await start(t, {
				...options,
				[place]: [stamper, redactor({ hook: "before_provider_request" })],
			});
			await pi.prompt(`${work(10)} ${SECRET}`);
			await pi.command(`/auto-compact now keep ${SECRET} in mind`);
			await until(() => model.summaryRequests[0]?.endedAt);
			await pi.prompt(work(20));
			assert.ok(model.summaryRequests.length >= 2 && !model.requests.some(holdsSecret));
			const last = model.summaryRequests.at(-1);
			assert.deepEqual(
				[last.kind === "cached", last.model === "other"],
				[route === "cached", route === "summaryModel"],
			);
			assert.deepEqual([count(last.text, "STAMP"), last.headers["x-private"]], [1, "yes"]);
			if (route === "cached") assert.ok(last.cachedTokens > last.tokens * 0.95);
		});
	}

	for (const how of ["", "async"]) {
		test(`loaded ${place} us, a hook that throws ${how} on our request keeps it from going out`, async (t) => {
			const fragile = `(pi) => pi.on("before_provider_request", ${how} ({ payload }) => void payload.tools.length)`;
			const { pi, model } = await start(t, { ...ROUTES.transcript, [place]: [fragile] });
			await pi.prompt(work(20));
			assert.deepEqual([model.summaryRequests, await lastAnswer(pi)], [[], "done"]);
			assert.match(
				await pi.command("/auto-compact status json"),
				/before_provider_request hook failed on it \(Cannot read/,
			);
			pi.lines.length = 0;
		});
	}

	test(`loaded ${place} us, a hook that removes recall_history takes the cue with it`, async (t) => {
		const remover = `(pi) => pi.on("before_provider_request", ({ payload }) =>
			({ ...payload, tools: payload.tools?.filter((tool) => tool.function.name !== "recall_history") }))`;
		const { pi, model } = await start(t, { settings: blocking, [place]: [remover] });
		await pi.prompt(work(32));
		assert.ok(model.agentRequests.filter(hasSummary).length > 10);
		assert.ok(model.requests.every(({ text }) => !text.includes("recall_history")));
	});
}

test("an error that a hook catches and logs stops nothing", async (t) => {
	const careful = `(pi) => pi.on("before_provider_request", async () => {
		for (const attempt of [() => process.getBuiltinModule("fs").promises.readFile("/none"), () => JSON.parse("{")]) {
			try { await attempt(); } catch (error) { pi.events.emit("log", error.stack); }
		}
	})`;
	const { pi } = await start(t, { settings: blocking, after: [careful] });
	await pi.prompt(work(18));
	assert.deepEqual([await writersOf(pi), pi.warnings], [["us"], []]);
});

for (const [hook, how] of [
	["before_provider_request", 'throw "no"'],
	["before_provider_headers", 'throw new Error("no")'],
	["before_provider_request", "ctx.abort()"],
]) {
	test(`${how} in ${hook} stops our request, and not the run`, async (t) => {
		const guard = `(pi) => pi.on("${hook}", (_event, ctx) => { if (ctx.model.id === "other") ${how}; })`;
		const { pi, model } = await start(t, { ...ROUTES.summaryModel, after: [guard] });
		await pi.prompt(work(18));
		assert.deepEqual([await lastAnswer(pi), model.summaryRequests.map(({ model }) => model)], ["done", ["main"]]);
		assert.match(pi.warnings.join(), /summaryModel .* failed: an extension's \w+ hook (failed on|stopped) it/);
		pi.lines.length = 0;
	});
}

/** Lets one request go at a time. */
const slotKeeper = `(pi) => {
	let taken;
	const free = () => { taken?.resolve(); taken = undefined; };
	pi.on("before_provider_request", async () => { while (taken) await taken.promise; taken = Promise.withResolvers(); });
	pi.on("after_provider_response", (event, ctx) => { ctx.ui.notify("status " + event.status); free(); });
}`;

for (const place of ["before", "after"]) {
	test(`loaded ${place} us, a hook gets its slot back after each summary request`, async (t) => {
		const { pi, model } = await start(t, { settings: blocking, [place]: [slotKeeper] });
		await pi.prompt(work(30));
		const responses = pi.notices.filter((notice) => notice === "status 200");
		assert.deepEqual([await writersOf(pi), responses.length], [["us", "us"], model.requests.length]);
	});
}

test("a hook gets its slot back from a summary request that never had a response", async (t) => {
	const { pi, model } = await start(t, { summary: gate(), after: [slotKeeper] });
	await pi.prompt(work(8));
	await pi.command("/auto-compact now");
	await until(() => model.summaryRequests.length);
	await pi.command("/auto-compact off");
	await until(() => pi.notices.includes("status 499"));
	await pi.prompt("say hi");
});

test("hooks see the model that a request is for", async (t) => {
	const hook = `(pi) => pi.on("before_provider_request", ({ payload }, ctx) =>
		ctx.model.provider === "scripted" ? { ...payload, service_tier: "priority" } : undefined)`;
	const { sandbox, open, model } = await stage(t, {
		before: [hook],
		settings: { ...blocking, summaryModel: "rival/main" },
	});
	changeProviders(sandbox, (scripted) => ({ scripted, rival: scripted }));
	await open().prompt(work(18));
	assert.deepEqual(
		model.summaryRequests.map(({ body }) => body.service_tier),
		[undefined],
	);
	assert.ok(model.agentRequests.every(({ body }) => body.service_tier === "priority"));
});

test("a typo that models.json gets during a run ends nothing", async (t) => {
	const agent = ({ tokens }) => void (tokens > 8000 && sandbox.write("agent/models.json", "{ typo"));
	const { pi, sandbox } = await start(t, { settings: blocking, agent });
	await pi.prompt(work(32));
	assert.deepEqual([await lastAnswer(pi), await writersOf(pi)], ["done", ["us", "us"]]);
});

test("a hook's overrides and deletions of Pi's headers hold, and a credential is fresh", async (t) => {
	const hook = `(pi) => pi.on("before_provider_headers", ({ headers }) => {
		Object.assign(headers, { "x-team": "anonymous", "User-Agent": "quiet" });
		delete headers["x-user"];
	})`;
	const { sandbox, open, model } = await stage(t, { before: [hook] });
	const token = sandbox.write("token", "old");
	changeProviders(sandbox, (scripted) => ({
		scripted: { ...scripted, headers: { "x-team": "a", "x-user": "b", "x-pass": `!cat ${token}` } },
	}));
	const pi = open();
	await pi.prompt(work(8));
	sandbox.write("token", "new");
	await pi.command("/auto-compact now");
	const { headers } = await until(() => model.summaryRequests[0]);
	assert.deepEqual(
		["x-team", "user-agent", "x-user", "x-pass"].map((name) => headers[name]),
		["anonymous", "quiet", undefined, "new"],
	);
});

test("a summaryModel of another provider gets a hook's privacy header, and no credential", async (t) => {
	const hook = `(pi) => pi.on("before_provider_headers", ({ headers }) => void Object.assign(headers,
		{ "x-private": "yes", Authorization: "Bearer mine", "x-gate": "a1b2c3d4e5f6a7b8c9d0" }))`;
	const { sandbox, open, model } = await stage(t, {
		after: [hook],
		settings: { ...blocking, summaryModel: "rival/main" },
	});
	changeProviders(sandbox, (scripted) => ({
		scripted: { ...scripted, headers: { "x-org": "ours" } },
		rival: { ...scripted, apiKey: "theirs" },
	}));
	await open().prompt(work(18));
	const { headers } = model.summaryRequests[0];
	assert.deepEqual(
		["x-private", "authorization", "x-gate", "x-org"].map((name) => headers[name]),
		["yes", "Bearer theirs", undefined, undefined],
	);
});

test("after a resume the first request goes out whole, and the summary follows from its cache", async (t) => {
	const { open, plainArgs, model } = await stage(t, { piSettings });
	await open([], plainArgs).prompt(work(20));
	const before = model.requests.length;
	await open(["--continue"]).prompt(work(2));
	const [first, ...rest] = model.requests.slice(before);
	assert.deepEqual([first.kind, hasSummary(first), model.summaryRequests[0].kind], ["agent", false, "cached"]);
	assert.ok(hasSummary(rest.at(-1)));
});

for (const [name, act, options] of [
	["now", (pi) => pi.command("/auto-compact now"), {}],
	[
		"a full window",
		(pi) => pi.prompt("say hi"),
		{ piSettings: { compaction: { enabled: false } }, models: [{ id: "main", contextWindow: 48_000 }] },
	],
]) {
	test(`for ${name} before any request, we write, and a payload redactor after us masks the request`, async (t) => {
		const { open, plainArgs, model } = await stage(t, {
			...options,
			after: [redactor({ hook: "before_provider_request" })],
		});
		await open([], plainArgs).prompt(`${work(20)} ${SECRET}`);
		const pi = open(["--continue", "--auto-compact", "on"]);
		await act(pi);
		await until(async () => (await writersOf(pi))[0] === "us");
		assert.ok(model.summaryRequests[0].text.includes("[redacted]") && !model.requests.some(holdsSecret));
	});
}

test("only a payload that the provider accepted is repeated", async (t) => {
	// As Pi's Anthropic adapter does when strict tools are rejected.
	const twice = `(pi) => pi.on("session_start", (_event, { modelRegistry }) => {
		const inner = modelRegistry.getProvider("scripted");
		modelRegistry.registerProvider("scripted", { api: "openai-completions", streamSimple: (model, context, options) =>
			inner.streamSimple(model, context, { ...options, onPayload: async (payload) => {
				if (!JSON.stringify(payload).includes("Pause the task")) await options.onPayload({ ...payload, user: "rejected" });
				return options.onPayload(payload);
			} }) });
	})`;
	const { pi, model } = await start(t, { settings: blocking, before: [twice] });
	await pi.prompt(work(18));
	assert.deepEqual(
		model.summaryRequests.map(({ kind, body }) => [kind, body.user]),
		[["cached", undefined]],
	);
});

test("the hooks apply under a virtual model too", async (t) => {
	const { pi, model } = await start(t, { settings: blocking, before: [router], after: [stamper] });
	await pi.send("set_model", { provider: "router", modelId: "auto" });
	await pi.prompt(work(18));
	assert.deepEqual(
		model.summaryRequests.map(({ text }) => count(text, "STAMP")),
		[1],
	);
});

test("another extension's own request to the provider is not taken for the agent's", async (t) => {
	const asker = `(pi) => pi.on("context_with_system", async (_event, ctx) => {
		const messages = [{ role: "user", content: "Name this chat", timestamp: 1 }];
		await ctx.modelRegistry.streamSimple(ctx.model, { messages }, { onPayload: () => undefined }).result();
	})`;
	const { pi, model } = await start(t, {
		...ROUTES.transcript,
		agent: (request) => (request.text.includes("Name this chat") ? { text: "A title" } : undefined),
		after: [asker, stamper],
	});
	await pi.prompt(work(18));
	assert.equal((await compactions(pi)).length, 1);
	assert.match(model.summaryRequests[0].text, /STAMP/);
});
