// Starting, quitting, and one session in several processes.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { TerminalPi } from "../../dev/terminal.ts";
import { gate, HAS_TMUX, hasSummary, runCli, stage, start, until, work, workUntil } from "../e2e/support.js";

const piSettings = { compaction: { keepRecentTokens: 4000 } };

test("two commands and a prompt as the very first input all take effect, in order", async (t) => {
	const { open } = await stage(t, { ownProcess: true });
	const pi = open();
	await Promise.all([pi.command("/auto-compact 50k"), pi.command("/auto-compact pin Use tabs."), pi.prompt("say hi")]);
	assert.match(pi.bar, /4\dk to compaction/);
	const kinds = (await pi.entries()).flatMap((entry) => entry.customType ?? entry.message?.role ?? []);
	assert.ok(kinds.indexOf("pi-early-compact:pin") < kinds.indexOf("user"), kinds.join());
});

test("a summary's cost is recorded when it is written, and quitting appends nothing", async (t) => {
	const { pi, model } = await start(t);
	await workUntil(pi, /summarising|ready/);
	await until(() => /ready$|next prompt/.test(pi.bar));
	const { sessionFile, tokens } = await pi.send("get_session_stats");
	const written = model.requests.reduce((sum, { usage }) => sum + usage.output, 0);
	assert.equal(tokens.output, written);
	const before = readFileSync(sessionFile, "utf8");
	await pi.close();
	assert.equal(readFileSync(sessionFile, "utf8"), before);
});

for (const [name, reply] of Object.entries({ written: undefined, rejected: { text: "" } })) {
	test(`a summary that is ${name} after the session has gone on elsewhere appends nothing`, async (t) => {
		const summary = gate();
		const { pi, open, plainArgs } = await start(t, { summary });
		await workUntil(pi, /summarising/);
		await open(["--continue"], plainArgs).prompt("say newer");
		const { sessionFile } = await pi.send("get_state");
		const before = readFileSync(sessionFile, "utf8");
		summary.open(reply);
		await until(() => !/summarising/.test(pi.bar));
		await pi.command("/auto-compact off");
		await pi.close();
		assert.equal(readFileSync(sessionFile, "utf8"), before);
	});
}

test("dropping a stored summary appends nothing either, and no summary is bought for a break", async (t) => {
	const models = [{ id: "main", promptCache: { short: 4 } }];
	for (const options of [{}, { models, settings: { maxTokens: 0, afterBreak: "20k" } }]) {
		const { pi, open, plainArgs, model } = await start(t, options);
		const other = open([], plainArgs);
		await other.send("get_state");
		await pi.prompt(work(13));
		if (!options.models) await until(() => /ready$|next prompt/.test(pi.bar));
		const { sessionFile } = await pi.send("get_state");
		await other.send("switch_session", { sessionPath: sessionFile });
		await other.prompt("say newer");
		const [before, bought] = [readFileSync(sessionFile, "utf8"), model.summaryRequests.length];
		if (options.models) await until(() => pi.bar.includes("cold"));
		await pi.command("/auto-compact off");
		assert.deepEqual([readFileSync(sessionFile, "utf8"), model.summaryRequests.length], [before, bought]);
	}
});

test("an idle TUI does not compact a session that has gone on elsewhere", { skip: !HAS_TMUX }, async (t) => {
	const summary = gate();
	let terminal;
	t.after(() => terminal.close());
	const { sandbox, args, open, plainArgs } = await stage(t, { piSettings, summary });
	terminal = new TerminalPi(sandbox, [...args, work(16)], 100, 40);
	await terminal.shows(/done[\s\S]*summarising/);
	const other = open(["--continue"], plainArgs);
	await other.prompt("say newer");
	const { sessionFile } = await other.send("get_state");
	const before = readFileSync(sessionFile, "utf8");
	summary.open();
	await terminal.shows(/200k, compacts at next prompt/);
	assert.equal(readFileSync(sessionFile, "utf8"), before);
});

test("six short calls of a script near the trigger buy one summary, and use it", async (t) => {
	const { sandbox, args, plainArgs, model, open } = await stage(t);
	await open([], plainArgs).prompt(work(12));
	for (let calls = 0; calls < 6; calls++) await runCli(sandbox, [...args, "-c", "-p", work(1, 4000)]);
	assert.deepEqual([model.summaryRequests.length, hasSummary(model.requests.at(-1))], [1, true]);
});

test("after two short visits have each left a summary unfinished, the next is waited for and used", async (t) => {
	const summary = (_, n) => (n <= 2 ? gate()() : sleep(300));
	const { plainArgs, model, open } = await stage(t, { summary });
	const plain = open([], plainArgs);
	await plain.prompt(work(16));
	await plain.close();
	for (let visit = 1; visit <= 4; visit++) {
		const pi = open(["--continue"]);
		await pi.prompt("say hi");
		await until(() => model.summaryRequests.length >= Math.min(visit, 3));
		if (visit === 4)
			assert.deepEqual(JSON.parse(await pi.command("/auto-compact status json")).outcomes, {
				dropped: 2,
				compacted: 1,
			});
		await pi.close();
	}
	assert.deepEqual([model.summaryRequests.length, hasSummary(model.requests.at(-1))], [3, true]);
});

for (const [back, isKept] of [
	[1, true],
	[3, false],
]) {
	test(`/tree back by ${back} ${isKept ? "keeps" : "drops"} a summary that is ready, as its history is ${isKept ? "all" : "not"} there`, async (t) => {
		// The summariser sees the kept history too, and that reaches back further than three prompts.
		const { pi, model, open } = await start(t, {
			settings: { keepRecentTokens: 14_000 },
			models: [{ id: "main", cost: { input: 3, output: 15, cacheRead: 0.01, cacheWrite: 3 } }],
		});
		await workUntil(pi, /summarising|ready/);
		await until(() => /ready$|next prompt/.test(pi.bar));
		await pi.prompt("say hi");
		const prompts = (await pi.entries()).filter((entry) => entry.message?.role === "user");
		await pi.command(`/go-to ${prompts.at(-back).id}`);
		assert.equal(/ready$/.test(pi.bar), isKept);
		await pi.prompt("say again");
		await pi.close();
		await open(["--continue"]).prompt(work(4));
		assert.equal(model.agentRequests.at(-1).text.includes("Scripted summary 1"), isKept);
	});
}

/** While `full` exists in the project, a line that holds this text is written only in part. */
const fullDisk = (text) => `(pi) => {
	const fs = process.getBuiltinModule("fs");
	const { appendFileSync } = fs;
	fs.appendFileSync = (path, line, ...rest) => {
		if (!line.includes('${text}') || !fs.existsSync("full")) return appendFileSync(path, line, ...rest);
		appendFileSync(path, line.slice(0, 50));
		throw new Error("ENOSPC: no space left on device, write");
	};
	process.getBuiltinModule("module").syncBuiltinESMExports();
}`;

for (const [what, text] of [
	["summary", "compact:ready"],
	["compaction", '"type":"compaction"'],
]) {
	test(`a disk that is full as the ${what} is written to an idle session loses nothing`, async (t) => {
		const piSettings = { compaction: { keepRecentTokens: 4000 } };
		const { pi, model, sandbox, open } = await start(t, { piSettings, before: [fullDisk(text)], ownProcess: true });
		await pi.prompt(`${work(10)} and mind the quokka`);
		const full = sandbox.write("project/full", "");
		await pi.command("/auto-compact now");
		await until(() => /no space left/.test(pi.warnings[0]));
		await pi.send("get_state");
		const { sessionFile } = await pi.send("get_state");
		assert.ok(readFileSync(sessionFile, "utf8").endsWith("}\n"));
		rmSync(full);
		await pi.prompt("say hi");
		const stored = (await pi.entries()).map(({ id }) => id);
		await pi.close();
		const resumed = open(["--continue"]);
		assert.deepEqual(
			(await resumed.entries()).map(({ id }) => id),
			stored,
		);
		await resumed.prompt("say hi");
		assert.match(model.requests.at(-1).text, /quokka/);
	});
}
