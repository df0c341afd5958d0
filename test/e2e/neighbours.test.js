// Other extensions beside ours, in both load orders.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../dev/sandbox.ts";
import { canceller, heardBy, historyHolder, listener, noteSaver, ruleKeeper, summariser } from "./neighbours.js";
import {
	call,
	compactions,
	count,
	gate,
	hasSummary,
	lastAnswer,
	runCli,
	stage,
	start,
	staysUnderTrigger,
	until,
	work,
	writersOf,
} from "./support.js";

const EXAMPLES = join(ROOT, "node_modules/@earendil-works/pi-coding-agent/examples/extensions");
const piSettings = { compaction: { keepRecentTokens: 4000 } };
const timesWritten = (pi) => pi.notices.filter((notice) => notice === "they write").length;
const eventsOf = (pi) =>
	pi.notices.flatMap((notice) => (notice.startsWith("event ") ? JSON.parse(notice.slice(6)) : []));

for (const place of ["before", "after"]) {
	test(`loaded ${place} us, extensions hear of each compaction once, save notes and put rules back`, async (t) => {
		const { pi, model } = await start(t, { piSettings, [place]: [listener, noteSaver(), ruleKeeper()] });
		await pi.prompt(work(36));
		const ids = (await compactions(pi)).map(({ id }) => id);
		assert.ok(ids.length >= 2);
		assert.deepEqual(
			heardBy(pi),
			ids.flatMap((id) => ["before", id]),
		);
		assert.equal((await pi.entries()).filter(({ customType }) => customType === "notes").length, ids.length);
		assert.ok(model.agentRequests.filter(hasSummary).every(({ text }) => text.includes("RULES")));
		assert.deepEqual([await lastAnswer(pi), model.agentRequests.length, eventsOf(pi).length], ["done", 37, ids.length]);
	});

	test(`loaded ${place} us, a provider that holds the history itself shrinks`, async (t) => {
		const { pi, model } = await start(t, { piSettings, [place]: [historyHolder], settings: { mode: "blocking" } });
		await pi.prompt(work(40));
		assert.ok(staysUnderTrigger(model));
	});

	test(`loaded ${place} us, a slow handler's time counts as waiting`, async (t) => {
		const { pi } = await start(t, { piSettings, [place]: [noteSaver(1050)] });
		await pi.prompt(work(30));
		assert.ok(eventsOf(pi).find(({ route }) => route !== "pi").waitedMs >= 1000);
		assert.match(await pi.command("/auto-compact status"), /waited [1-9]/);
	});

	for (const mode of ["auto", "background", "blocking"]) {
		test(`${mode}: the summary of an extension ${place} us stands, and we pay for only one that it replaces`, async (t) => {
			const { pi, model, open } = await start(t, { piSettings, settings: { mode }, [place]: [summariser()] });
			await pi.prompt(work(32));
			assert.deepEqual(await writersOf(pi), ["them", "them"]);
			assert.deepEqual([model.summaryRequests.length, timesWritten(pi), await lastAnswer(pi)], [1, 2, "done"]);
			assert.deepEqual([pi.warnings.length, eventsOf(pi).map(({ route }) => route)], [1, ["pi", "pi"]]);
			assert.match(pi.warnings[0], /agent waits.*do not apply/);
			assert.equal(JSON.parse(await pi.command("/auto-compact status json")).mode, "pi");
			await pi.close();
			const resumed = open(["--continue"]);
			await resumed.prompt(work(14));
			assert.deepEqual([await writersOf(resumed), model.summaryRequests.length], [["them", "them", "them"], 1]);
		});
	}

	test(`a summariser ${place} us that declines once is not overruled afterwards`, async (t) => {
		const { pi } = await start(t, { piSettings, [place]: [summariser({ declines: 1 })] });
		await pi.prompt(work(46));
		assert.deepEqual(await writersOf(pi), ["us", "them", "them"]);
	});

	test(`when a summariser ${place} us stops giving summaries, we write in the background`, async (t) => {
		const second = gate();
		const summary = (_, n) => (n === 2 ? second() : undefined);
		const { pi, model } = await start(t, { piSettings, summary, [place]: [summariser({ times: 1 })] });
		await pi.prompt(work(15));
		await until(() => /ready/.test(pi.bar) || timesWritten(pi));
		await pi.prompt(work(18));
		assert.deepEqual([await lastAnswer(pi), await writersOf(pi), model.summaryRequests.length], ["done", ["them"], 2]);
		second.open();
		await until(() => /ready|next prompt/.test(pi.bar));
		await pi.prompt("say hi");
		assert.deepEqual([await writersOf(pi), pi.warnings.length], [["them", "us"], 1]);
	});

	test(`a summariser ${place} us also stands where Pi compacts at its own limit`, async (t) => {
		const compaction = { keepRecentTokens: 4000, reserveTokens: 174_000 };
		const settings = { summaryModel: "none", debounceTurns: 99 };
		const { pi } = await start(t, { piSettings: { compaction }, settings, [place]: [summariser()] });
		await pi.prompt(work(16));
		assert.deepEqual(await writersOf(pi), ["them"]);
	});

	test(`loaded ${place} us, a cancel is obeyed and told once, and the summary is kept for later`, async (t) => {
		const { pi, model } = await start(t, { piSettings, [place]: [canceller(3)] });
		await pi.prompt(work(22));
		await pi.prompt("/wake say hi");
		assert.deepEqual([await compactions(pi), model.agentRequests.some(hasSummary)], [[], false]);
		assert.ok(pi.lines.filter(({ type }) => type === "compaction_start").length <= 2);
		await pi.prompt(work(16, 400));
		assert.match((await compactions(pi))[0].summary, /Scripted summary 1/);
		assert.equal(pi.warnings.length, 1);
		assert.match(pi.warnings[0], /cancelled/);
	});
}

test("after a cancel, a run that an extension starts does not slip the summary past it", async (t) => {
	const { pi, model } = await start(t, { piSettings, before: [canceller()], settings: { mode: "blocking" } });
	await pi.prompt(work(15));
	for (let runs = 0; runs < 8; runs++) await pi.prompt("/wake say hi");
	assert.deepEqual([model.summaryRequests.length, model.agentRequests.some(hasSummary)], [1, false]);
});

test("a handler that only listens costs no compaction by Pi, and no file of ours is written", async (t) => {
	const { pi, sandbox } = await start(t, { piSettings, before: [noteSaver()] });
	await pi.prompt(work(32));
	assert.deepEqual(await writersOf(pi), ["us", "us"]);
	assert.ok(readdirSync(sandbox.agentDir).every((name) => !name.includes("early-compact")));
});

test("in blocking mode we write within the compaction that a summariser has declined", async (t) => {
	const after = [summariser({ times: 1 }), listener];
	const { pi, model } = await start(t, { piSettings, settings: { mode: "blocking" }, after });
	await pi.prompt(work(46));
	assert.deepEqual([await writersOf(pi), heardBy(pi).length], [["them", "us", "us"], 6]);
	assert.ok(staysUnderTrigger(model));
});

test("a summariser's preparation has Pi's file lists and the history that Pi keeps", async (t) => {
	const witness = `(pi) => pi.on("session_before_compact", ({ preparation: { fileOps, settings, firstKeptEntryId } }, ctx) =>
		void ctx.ui.notify("got " + JSON.stringify([[...fileOps.written], settings.keepRecentTokens, firstKeptEntryId])))`;
	const { pi } = await start(t, { settings: { mode: "blocking" }, before: [witness] });
	await pi.prompt(call("write", { path: "made.ts", content: "" }));
	await pi.prompt(work(16));
	const [written, kept, firstKeptEntryId] = JSON.parse(pi.notices.find((notice) => notice.startsWith("got ")).slice(4));
	const [ids, [ours]] = [(await pi.entries()).map(({ id }) => id), await compactions(pi)];
	assert.deepEqual([written, kept], [["made.ts"], 20_000]);
	assert.ok(ids.indexOf(firstKeptEntryId) < ids.indexOf(ours.firstKeptEntryId));
});

for (const mode of ["auto", "background"]) {
	test(`${mode}: an extension that keeps history in its details goes on writing, also after a restart`, async (t) => {
		const before = [summariser({ details: { checkpoint: "opaque" } })];
		const { open, plainArgs, model } = await stage(t, { piSettings, before, settings: { mode } });
		const plain = open([], plainArgs);
		await plain.prompt(work(6));
		await plain.send("compact");
		await plain.close();
		const pi = open(["--continue"]);
		await pi.prompt(work(28));
		await pi.command("/auto-compact now");
		await until(() => timesWritten(pi) === 3);
		assert.deepEqual([new Set(await writersOf(pi)), model.summaryRequests], [new Set(["them"]), []]);
	});
}

test("idle mode beside a summariser: /compact, edit, now and a run to Pi's limit all end", async (t) => {
	const { pi, model } = await start(t, {
		before: [summariser()],
		settings: { mode: "idle" },
		piSettings: { compaction: { keepRecentTokens: 3000, reserveTokens: 160_000 } },
	});
	await pi.prompt(work(8));
	await pi.send("compact");
	await pi.prompt(work(4));
	pi.answerDialog = () => "The port is 7001.";
	await pi.command("/auto-compact edit");
	await pi.prompt("say hi");
	await pi.command("/auto-compact now");
	await pi.prompt(work(24));
	assert.equal(await lastAnswer(pi), "done");
	assert.ok(model.agentRequests.some(({ text }) => text.includes("7001")) && timesWritten(pi) >= 2);
});

test("extensions hear of an edit and an undo, and a summariser cannot replace either", async (t) => {
	const { pi, model } = await start(t, { piSettings, after: [summariser(), listener], settings: { mode: "blocking" } });
	await pi.prompt(work(18));
	pi.answerDialog = () => "The port is 7001.";
	await pi.command("/auto-compact edit");
	await pi.prompt("say hi");
	await pi.command("/auto-compact undo");
	const ids = (await compactions(pi)).map(({ id }) => id);
	assert.deepEqual([timesWritten(pi), ids.length, heardBy(pi).length], [1, 3, 4]);
	assert.match(model.requests.at(-1).text, /7001/);
	for (const type of ["compaction_start", "compaction_end"])
		assert.equal(pi.lines.filter((line) => line.type === type).length, 3);
});

test("a correction of a ready summary that another extension replaces is not lost in silence", async (t) => {
	const { pi } = await start(t, { piSettings, after: [summariser()] });
	await pi.prompt(work(13));
	await until(() => /ready|next prompt/.test(pi.bar));
	pi.answerDialog = () => "The port is 7001.";
	await pi.command("/auto-compact edit");
	assert.match(pi.warnings.join(), /summary that you asked for was dropped/);
});

test("-p prints the same answer when the last reply crosses the trigger beside an extension that adds a message", async (t) => {
	const agent = (request, usual) => {
		if (request.turns.at(-1).text.includes("RULES")) return { text: "Noted." };
		const reply = usual();
		return reply.text
			? until(() => model.summaryRequests[0]?.endedAt).then(() => ({ text: "x".repeat(12_000), streamMs: 400 }))
			: reply;
	};
	const { sandbox, args, model } = await stage(t, { piSettings, agent, after: [ruleKeeper()] });
	const { stdout } = await runCli(sandbox, [...args, "-p", work(13)]);
	assert.equal(stdout, `${"x".repeat(12_000)}\n`);
	await runCli(sandbox, [...args, "-c", "-p", "say hi"]);
	assert.deepEqual([count(model.requests.at(-1).text, "RULES"), model.summaryRequests.length], [1, 1]);
});

for (const [when, before] of [
	["at the prompt", () => {}],
	["while idle", (pi) => pi.command("/auto-compact now")],
]) {
	test(`a prompt is not lost to an extension that sends its own when it hears of a compaction ${when}`, async (t) => {
		const { pi, model } = await start(t, {
			piSettings,
			settings: { mode: "idle" },
			after: [noteSaver(200), ruleKeeper({ triggerTurn: true })],
		});
		await pi.prompt(work(16));
		await before(pi);
		await pi.prompt("say hi");
		const later = model.agentRequests.slice(17);
		assert.ok(later.every(hasSummary));
		assert.deepEqual(
			["say hi", "RULES"].map((part) => count(later.at(-1).text, part)),
			[1, 1],
		);
	});
}

test("Pi's examples that listen to compactions hear of ours", async (t) => {
	const args = ["custom-compaction.ts", "trigger-compact.ts"].flatMap((name) => ["-e", join(EXAMPLES, name)]);
	const { pi } = await start(t, { piSettings, args, ownProcess: true, settings: { mode: "blocking" } });
	await pi.prompt(work(18));
	assert.ok(pi.notices.includes("Custom compaction extension triggered"));
	assert.deepEqual([await writersOf(pi), await lastAnswer(pi)], [["us"], "done"]);
});

test("a message that a context handler drops stays out of the sections, the summary requests and recall", async (t) => {
	const dropper = `(pi) => pi.on("context", ({ messages }) => ({ messages: messages.filter((message) =>
		!(["user", "custom"].includes(message.role) && JSON.stringify(message.content).includes("hunter2"))) }))`;
	const { pi, model, open } = await start(t, {
		after: [dropper],
		model: { cache: false },
		settings: { mode: "blocking" },
	});
	await pi.prompt("say hi");
	await pi.prompt("say the password is hunter2");
	await pi.prompt("/wake say the password is hunter2");
	await pi.prompt(work(18));
	await pi.prompt(call("recall_history", { query: "password" }));
	assert.match(model.requests.at(-1).turns.at(-1).text, /^No match.*left out 2 messages/);
	await pi.command("/auto-compact undo");
	await pi.prompt("say hi");
	await pi.close();
	const resumed = open(["--continue"]);
	await resumed.prompt("say hi");
	await resumed.command("/auto-compact now");
	await until(() => model.summaryRequests.length === 2);
	assert.ok(model.requests.every(({ text }) => !text.includes("hunter2")));
});

test("another /auto-compact is named once, and the plain name still reaches ours", async (t) => {
	const twin = `(pi) => pi.registerCommand("auto-compact", { handler: async () => {} })`;
	const { pi, model } = await start(t, { before: [twin], ownProcess: true });
	assert.match(await pi.command("/auto-compact off"), /is off/);
	assert.deepEqual([model.requests, pi.warnings.length], [[], 1]);
	assert.match(pi.warnings[0], /calls this one \/auto-compact:2.*stop loading .*before0\.mjs/);
});

test("at 40% of a 64k window every compaction is heard", async (t) => {
	const { pi } = await start(t, {
		models: [{ id: "main", contextWindow: 64_000 }],
		settings: { maxTokens: 0, threshold: "40%" },
		after: [listener],
	});
	await pi.prompt(work(40));
	const ids = (await compactions(pi)).map(({ id }) => id);
	assert.ok(ids.length >= 3);
	assert.deepEqual(
		heardBy(pi),
		ids.flatMap((id) => ["before", id]),
	);
	assert.equal(JSON.parse(await pi.command("/auto-compact status json")).trigger, 25_600);
});

test("beside a later handler that replaces the drafts, compactions go through Pi all the same", async (t) => {
	const { pi } = await start(t, {
		piSettings,
		after: [`(pi) => pi.on("turn_end", () => ({ entries: [] }))`, listener],
	});
	await pi.prompt(work(34));
	assert.ok((await compactions(pi)).length >= 2);
	assert.equal(heardBy(pi).length, 2 * (await compactions(pi)).length);
});

test("pi -c -p past the trigger obeys a cancel, and without one the second call is compacted", async (t) => {
	const { sandbox, args, plainArgs, model } = await stage(t, { piSettings });
	const cancelling = ["-e", sandbox.write("cancel.mjs", `export default ${canceller()}`)];
	await runCli(sandbox, [...plainArgs, "-p", work(18)]);
	for (const prompt of ["say hi", work(2)]) await runCli(sandbox, [...args, ...cancelling, "-c", "-p", prompt]);
	assert.deepEqual([model.summaryRequests.length, model.agentRequests.some(hasSummary)], [1, false]);
	await runCli(sandbox, [...args, "-c", "-p", "say hi"]);
	assert.deepEqual([model.summaryRequests.length, hasSummary(model.agentRequests.at(-1))], [1, true]);
});

test("where only extensions start runs, Pi is asked as a run begins", async (t) => {
	const { pi, model } = await start(t, { piSettings, after: [listener] });
	await pi.prompt(work(13));
	for (let runs = 0; runs < 4; runs++) await pi.prompt(`/wake say ${"x".repeat(6000)}`);
	assert.deepEqual([heardBy(pi).length, hasSummary(model.agentRequests.at(-1))], [2, true]);
});

test("another extension can ask for the report, and a request without a callback does no harm", async (t) => {
	const asker = `(pi) => pi.registerCommand("ask", { async handler(_args, ctx) {
		pi.events.emit("pi-early-compact:status", "please");
		const { trigger } = await new Promise((resolve) => pi.events.emit("pi-early-compact:status", resolve));
		ctx.ui.notify("trigger " + trigger);
	} })`;
	const { pi } = await start(t, { ownProcess: true, after: [asker] });
	assert.equal(await pi.command("/ask"), "trigger 30000");
});
