// Old text is quoted as the last request showed it, and what we add passes every handler.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { filler } from "../../dev/model/text.ts";
import {
	hider,
	holdsSecret,
	innocent,
	noteSaver,
	pruner,
	REDACTING_HOOKS,
	redactor,
	SECRET,
	SECRET_IMAGE,
} from "./neighbours.js";
import { call, compactions, count, gate, hasSummary, stage, start, until, work } from "./support.js";

const settings = { mode: "blocking" };
const piSettings = { compaction: { keepRecentTokens: 4000 } };
const plant = (text, chars = 4000) => call("work", { chars, middle: btoa(text) });
const lastResult = (model) => model.agentRequests.at(-1).turns.at(-1).text;
const RULE = "deploy only to cluster zephyr7, never anywhere else";

async function recalled({ pi, model }, query) {
	await pi.prompt(call("recall_history", { query }));
	return lastResult(model);
}

for (const state of ["on", "off"]) {
	test(`${state}: history that was compacted before we were installed passes the handlers, and is carried`, async (t) => {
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
		assert.match(await recalled({ pi, model }, "the key is"), /changed this text">\nsay the key is \[redacted\]/);
		const requests = model.requests.slice(before);
		assert.ok(!requests.some(holdsSecret));
		assert.ok(
			[requests[0], requests.at(-1)].every(({ text }) =>
				/<said>say the key is \[red.*<modified-files>\nmade.ts/s.test(text),
			),
		);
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

for (const place of ["before", "after"]) {
	test(`a pattern that a redactor ${place} us gets after a compaction cleans the sections and recall`, async (t) => {
		const roles = ["user", "custom", "toolResult"];
		const { pi, model, sandbox } = await start(t, {
			settings,
			model: { cache: false },
			[place]: [redactor({ isLate: true, roles })],
		});
		await pi.prompt(`say the key is ${SECRET}`);
		await pi.prompt(work(18));
		sandbox.write("project/hide", "");
		const before = model.requests.length;
		assert.match(await recalled({ pi, model }, "the key is"), /the key is \[redacted\]/);
		await pi.prompt(work(18));
		assert.ok(model.summaryRequests.length === 2 && !model.requests.slice(before).some(holdsSecret));
		const { turns } = model.agentRequests.at(-1);
		assert.match(turns[1].text, /<said>say the key is \[redacted\]<\/said>.*<\/summary>/s);
		assert.equal(count(turns.map(({ text }) => text).join(), "<said>say the key"), 1);
	});
}

test("notes that replace a digest are written from history that has passed the handlers again", async (t) => {
	const { pi, model, sandbox } = await start(t, {
		settings: { summaryModel: "none" },
		before: [redactor({ isLate: true })],
	});
	await pi.prompt(plant(SECRET, 400));
	await pi.prompt(work(18));
	sandbox.write("project/hide", "");
	await pi.command("/auto-compact settings summaryModel scripted/main");
	await pi.command("/auto-compact now");
	assert.match((await until(() => model.summaryRequests[0])).text, /\[redacted\]/);
});

test("the sections go out with the summary though a handler drops our message", async (t) => {
	const dropper = `(pi) => pi.on("context", ({ messages }) => ({ messages: messages.filter(({ role }) => role !== "custom") }))`;
	const { pi, model } = await start(t, { settings, after: [dropper] });
	await pi.prompt(`say ${RULE}`);
	await pi.prompt(work(18));
	assert.equal(count(model.requests.at(-1).text, `<said>say ${RULE}</said>`), 1);
});

for (const hook of REDACTING_HOOKS) {
	for (const kind of ["drop", "trim"]) {
		test(`a pruner at ${hook} that may ${kind} a result leaves the user's rule word for word`, async (t) => {
			const agent = (request, usual) => ({ ...usual(), text: filler(6000, request.tokens) });
			const { pi, model } = await start(t, { settings, agent, before: [innocent(kind, hook)] });
			await pi.prompt(`say ${RULE}`);
			await pi.prompt(work(14));
			await pi.prompt(plant("cluster zephyr7 is up"));
			await pi.prompt(work(16));
			assert.ok((await compactions(pi)).length >= 2);
			assert.ok(model.agentRequests.every(({ text }) => text.includes(RULE)));
		});
	}
}

test("results that a payload hook cuts come back unharmed, and the file hardly grows", async (t) => {
	const agent = (request, usual) => ({ ...usual(), text: filler(3000, request.tokens) });
	const { pi, model } = await start(t, { settings, agent, before: [innocent("trim", "before_provider_request")] });
	for (let at = 0; at < 20; at++) await pi.prompt(plant(`the port of wombat${at} is ${7000 + at}`));
	await pi.prompt(work(12));
	for (const at of [0, 7, 13])
		assert.ok((await recalled({ pi, model }, `wombat${at}`)).includes(`wombat${at} is ${7000 + at}`));
	const records = (await pi.entries()).filter(({ customType }) => customType === "pi-early-compact:as-sent");
	assert.ok(JSON.stringify(records).length < 600 * (await compactions(pi)).length);
});

const FIRST_ACTS = {
	now: (pi) => pi.command("/auto-compact now").then(() => until(async () => (await compactions(pi)).length)),
	"/compact": (pi) => pi.send("compact"),
	"a prompt near Pi's limit": () => {},
};
for (const [name, act] of Object.entries(FIRST_ACTS)) {
	for (const before of [[], [innocent("number")]]) {
		test(`after ${name} as a newcomer's first act, ${before.length ? "beside a handler" : "alone"}, all is carried and recalled`, async (t) => {
			const { open, plainArgs, model, sandbox } = await stage(t, { before, settings: { maxTokens: 0 } });
			const plain = open([], plainArgs);
			await plain.prompt(`say ${RULE}`);
			await plain.prompt(plant("the wombat port is 7002"));
			await plain.prompt(work(20));
			await plain.close();
			const stored = JSON.parse(readFileSync(join(sandbox.agentDir, "settings.json"), "utf8"));
			sandbox.write("agent/settings.json", { ...stored, compaction: { reserveTokens: 160_000 } });
			const pi = open(["--continue"]);
			await act(pi);
			assert.match(
				await recalled({ pi, model }, "wombat"),
				/1 passage from \d+ compacted messages\.\n.*the wombat port is 7002/s,
			);
			assert.match(model.agentRequests.at(-1).text, new RegExp(`<said>say ${RULE}</said>.*by its id\\. Use it`, "s"));
		});
	}
}

test("recall finds what plain Pi compacted, and the handlers run over that history once", async (t) => {
	const counter = `(pi) => pi.on("context", ({ messages }, ctx) => void (JSON.stringify(messages[0]).includes('"role":"user"') && ctx.ui.notify("old " + ctx.signal.aborted)))`;
	const { open, plainArgs, model } = await stage(t, { piSettings, before: [counter] });
	const plain = open([], plainArgs);
	for (const port of [7001, 7002]) {
		await plain.prompt(plant(`the port of wombat${port} is open`));
		await plain.prompt(work(6));
		await plain.send("compact");
	}
	await plain.close();
	for (const runs of [1, 0]) {
		const pi = open(["--continue"]);
		for (const port of [7001, 7002]) assert.match(await recalled({ pi, model }, `wombat${port}`), /is open/);
		assert.equal(pi.notices.filter((notice) => notice === "old false").length, runs);
		await pi.close();
	}
});

test("history on which a handler throws is not quoted, and the cue and the tool say so", async (t) => {
	const thrower = `(pi) => pi.on("context", ({ messages }, ctx) => {
		if (process.getBuiltinModule("fs").existsSync(ctx.cwd + "/hide") && messages[0].role === "user") throw new Error("no");
	})`;
	const { open, plainArgs, model, sandbox } = await stage(t, { piSettings, before: [thrower] });
	const plain = open([], plainArgs);
	await plain.prompt(`say the wombat is ${SECRET}`);
	await plain.prompt(work(6));
	await plain.send("compact");
	await plain.close();
	sandbox.write("project/hide", "");
	const [pi, before] = [open(["--continue"]), model.requests.length];
	const limit = /Another extension failed to check \d+ messages, which cannot be searched/;
	assert.match(await recalled({ pi, model }, "wombat"), limit);
	assert.match(model.requests[before].text, limit);
	await pi.prompt("say hi");
	assert.deepEqual(
		[model.requests.slice(before).some(holdsSecret), pi.lines.filter(({ error }) => error).length],
		[false, 1],
	);
	pi.lines.length = 0;
});

test("a result that the user has had hidden comes back as last shown, unless the originals are asked for", async (t) => {
	const { pi, model } = await start(t, { settings, after: [hider] });
	await pi.prompt(plant("the quokka port is 7001"));
	await pi.command("/hide 7001");
	await pi.prompt(work(18));
	assert.match(
		await recalled({ pi, model }, "quokka"),
		/changed or left out 1 message.*changed this text">\n\[a hidden quokka\]/s,
	);
	assert.match(model.requests.at(-1).turns[1].text, /Another extension changed or left out 1 message/);
	assert.match(await pi.command("/auto-compact recall quokka"), /port is 7001/);
	assert.ok(model.requests.slice(2).every(({ text }) => !text.includes("port is 7001")));
	await pi.command("/auto-compact settings recall originals");
	assert.match(await recalled({ pi, model }, "quokka port"), /port is 7001/);
	assert.doesNotMatch(model.requests.at(-1).turns[1].text, /Another extension/);
});

for (const [name, turns, act] of [
	["now", 8, FIRST_ACTS.now],
	["/compact", 8, FIRST_ACTS["/compact"]],
	[
		"a prompt that uses the ready summary",
		13,
		(pi) => until(() => /ready|next prompt/.test(pi.bar)).then(() => pi.command("/auto-compact 27k")),
	],
]) {
	test(`a message that was hidden just before ${name} stays hidden`, async (t) => {
		const { pi, model } = await start(t, { piSettings, after: [hider] });
		await pi.prompt(`say the key is ${SECRET}`);
		await pi.prompt(work(turns));
		await until(() => model.requests.every(({ endedAt }) => endedAt) && !/summarising/.test(pi.bar));
		await pi.command(`/hide ${SECRET}`);
		const before = model.requests.length;
		await act(pi);
		await pi.prompt("say hi");
		// Pi's own summary request passes no handler.
		const ours = model.requests.slice(before).filter(({ kind }) => name !== "/compact" || kind === "agent");
		assert.ok(!ours.some(holdsSecret));
		assert.match(model.requests.at(-1).text, /<said>\[a hidden quokka\]<\/said>/);
	});
}

test("within a run the handlers are called for requests alone, and nothing is recorded before a summary is due", async (t) => {
	const counter = `(pi) => pi.on("context", (_event, ctx) => void ctx.ui.notify("called"))`;
	const { pi, model } = await start(t, { before: [counter] });
	for (let prompts = 0; prompts < 3; prompts++) await pi.prompt(work(2));
	assert.deepEqual(
		(await pi.entries()).filter(({ type }) => type === "custom"),
		[],
	);
	await pi.prompt(work(26));
	assert.ok((await compactions(pi)).length >= 1);
	assert.equal(pi.notices.filter((notice) => notice === "called").length, model.agentRequests.length);
});

test("a summary that is ready gets new sections once a request hides some of what it quotes", async (t) => {
	const { pi, model, sandbox } = await start(t, { before: [redactor({ isLate: true, roles: ["user"] })] });
	await pi.prompt(`say the key is ${SECRET}`);
	await pi.prompt(work(13));
	await until(() => /ready|next prompt/.test(pi.bar));
	sandbox.write("project/hide", "");
	const before = model.requests.length;
	await pi.prompt(work(8));
	assert.ok(hasSummary(model.agentRequests.at(-1)) && !model.requests.slice(before).some(holdsSecret));
	assert.equal(model.summaryRequests.length, 1);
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
	assert.match(model.requests.at(-1).text, /<pin>Log in with \[redacted\] only\.<\/pin>/);
});

test("a pruner of old tool results wastes no summary, and does not empty the user's recall", async (t) => {
	const agent = (request, usual) => ({ ...usual(), text: filler(6000, request.tokens) });
	const { pi, model } = await start(t, { agent, before: [pruner] });
	await pi.prompt(plant("the quokka port is 7001"));
	await pi.prompt(plant("permission denied for wombat", 0));
	await pi.prompt(work(22));
	const underWay = Number(/summarising|ready/.test(pi.bar));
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

test("a message of the user's that a handler later replaces whole is carried as replaced", async (t) => {
	const blocker = `(pi) => pi.on("context", ({ messages }, ctx) => {
		if (!process.getBuiltinModule("fs").existsSync(ctx.cwd + "/hide")) return undefined;
		return { messages: messages.map((each) => (JSON.stringify(each).includes("${SECRET}") ? { ...each, content: "[blocked]" } : each)) };
	})`;
	const { pi, model, sandbox } = await start(t, { settings, before: [blocker] });
	await pi.prompt(`say the key is ${SECRET}`);
	sandbox.write("project/hide", "");
	await pi.prompt(work(18));
	assert.match(model.requests.at(-1).text, /<said>\[blocked\]<\/said>/);
	assert.match(await recalled({ pi, model }, "key"), /^No match/);
});

/** Shortens all but the newest 30 tool results, with Pi's stored edits. */
const trimmer = `(pi) => pi.on("turn_end", ({ entries, context }) => {
	const old = context.contextEntries.filter(({ messages }) => messages[0]?.role === "toolResult").slice(0, -30);
	const edits = old.filter(({ messages }) => !messages[0].content[0].text.endsWith("(trimmed)")).map(({ sourceEntry, messages }) => ({
		type: "context_edit", targetId: sourceEntry.id,
		replacement: { content: [{ type: "text", text: messages[0].content[0].text.slice(0, -200) + "(trimmed)" }] } }));
	return { entries: [...entries, ...edits] };
})`;

test("a result that one extension edits in the session stays redacted by another", async (t) => {
	let turns = 0;
	const args = () => ({ chars: 1600 + turns, middle: btoa(SECRET) });
	const { pi, model } = await start(t, {
		settings: { mode: "blocking" },
		model: { cache: false },
		before: [redactor(), trimmer],
		agent: () => (++turns > 70 ? { text: "done" } : { calls: [{ name: "work", args: args() }] }),
	});
	await pi.prompt("go");
	const { text } = model.summaryRequests[0];
	assert.ok(text.includes("(trimmed)"));
	assert.equal(count(text, "[redacted]"), count(text, btoa(SECRET)));
	assert.deepEqual(model.requests.filter(holdsSecret), []);
});

for (const how of ["has failed", "is in flight"]) {
	test(`a summary does not repeat a request from before /hide, where the one after it ${how}`, async (t) => {
		const held = gate({ text: "done" });
		const reply = () => (how === "has failed" ? { error: { status: 500, message: "oops" } } : held());
		const agent = ({ turns }) => (turns.at(-1).text === "say more" ? reply() : undefined);
		const { pi, model } = await start(t, { before: [hider], agent });
		await pi.prompt(`say the key is ${SECRET}`);
		await pi.prompt(work(9));
		await pi.command(`/hide ${SECRET}`);
		const before = model.requests.length;
		const run = pi.prompt("say more");
		await (how === "has failed" ? run : until(() => model.requests.length > before));
		await pi.command("/auto-compact now");
		await until(() => model.summaryRequests.length > 0);
		held.open();
		await run;
		assert.deepEqual(model.requests.slice(before).filter(holdsSecret), []);
	});
}

test("a result that is edited and compacted in one go is not quoted, as no request has shown the edit", async (t) => {
	const editor = `(pi) => pi.on("turn_end", ({ context: { contextEntries: all }, entries }) => {
		const prompt = all.findLast((entry) => entry.messages[0]?.role === "user");
		if (!JSON.stringify(prompt.messages).includes("say edit")) return;
		const targetId = all.find((entry) => entry.messages[0]?.role === "toolResult").sourceEntry.id;
		const edit = { type: "context_edit", targetId, replacement: { content: "the vault key is ${SECRET}" } };
		return { entries: [...entries, edit, { type: "compaction", summary: "Theirs.", firstKeptEntryId: prompt.sourceEntry.id }] };
	})`;
	const { pi, model } = await start(t, { settings, before: [redactor(), editor] });
	await pi.prompt(work(2));
	await pi.prompt("say edit");
	await pi.prompt("say hi");
	assert.match(await recalled({ pi, model }, "vault key"), /^No match.* left out 1 message/);
	assert.ok(
		!readFileSync((await pi.send("get_state")).sessionFile, "utf8")
			.split("Theirs.")
			.at(-1)
			.includes(SECRET),
	);
});

for (const [what, isImage] of [
	["a carried message", false],
	["a carried image", true],
]) {
	test(`a summary does not repeat a request with ${what} that a redactor has begun to hide`, async (t) => {
		const { pi, model, sandbox } = await start(t, {
			settings,
			before: [redactor({ isLate: true, hidesImages: isImage, roles: ["user", "custom"] })],
		});
		const images = isImage ? [{ type: "image", mimeType: "image/png", data: SECRET_IMAGE }] : undefined;
		await pi.prompt(`${work(20)} ${isImage ? "" : SECRET}`, images);
		assert.ok(hasSummary(model.requests.at(-1)) && holdsSecret(model.requests.at(-1)));
		sandbox.write("project/hide", "");
		const before = model.requests.length;
		await pi.command("/auto-compact now");
		await until(() => model.summaryRequests.length === 2);
		assert.deepEqual(
			model.requests.slice(before).map((request) => [request.kind, holdsSecret(request)]),
			[["transcript", false]],
		);
	});
}

test("a summary repeats the last request where a redactor treats what is carried as it did then", async (t) => {
	const { pi, model } = await start(t, { settings, before: [redactor()] });
	await pi.prompt(`${work(20)} ${SECRET}`);
	await pi.command("/auto-compact now");
	await until(() => model.summaryRequests.length === 2);
	assert.equal(model.summaryRequests[1].kind, "cached");
});

test("beside a redactor, the summaries at the trigger repeat the last request after a compaction too", async (t) => {
	const { pi, model } = await start(t, { settings, before: [redactor()] });
	await pi.prompt(`${work(32)} ${SECRET}`);
	assert.deepEqual(
		model.summaryRequests.map(({ kind }) => kind),
		["cached", "cached"],
	);
});
