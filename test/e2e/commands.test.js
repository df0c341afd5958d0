import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { compactions, gate, hasSummary, runCli, stage, start, until, work } from "./support.js";

const triggerOf = async (pi) =>
	/^Trigger (.*(\n {8}.*)*)/m.exec(await pi.command("/auto-compact status"))[1].replace(/\s+/g, " ");

test("the command toggles and sets, in memory only, and /reload resets it", async (t) => {
	const { pi, model, sandbox } = await start(t);
	const settingsFile = () => readFileSync(join(sandbox.agentDir, "settings.json"), "utf8");
	const before = settingsFile();
	await pi.command("/auto-compact");
	await pi.prompt(work(20));
	assert.match(pi.bar, /\/200k, auto-compact off$/);
	assert.equal(model.summaryRequests.length, 0);
	assert.match(await pi.command("/auto-compact"), /is on for this session, at 30k/);
	await pi.command("/auto-compact 60%");
	await pi.command("/auto-compact OFF");
	await pi.command("/auto-compact on");
	assert.equal(
		await triggerOf(pi),
		"This session compacts at 120k tokens. That is 60% of the window, as set by /auto-compact.",
	);
	await pi.command("/auto-compact off");
	await pi.command("/restart");
	assert.match(pi.bar, /compaction due$/);
	assert.match(await pi.command("/auto-compact sideways"), /"sideways" is not something.* whole list/);
	assert.equal(settingsFile(), before);
});

test("the project's settings win key by key, and mistakes are named once", async (t) => {
	const { open, sandbox } = await stage(t, { settings: { maxTokens: 0, threshold: "50%", barWidth: 10 } });
	sandbox.write("project/.pi/settings.json", { autoCompactPct: { Threshold: "0,3", minTokens: "few", maxTokns: 1 } });
	const pi = open(["--approve"]);
	await pi.prompt(work(3));
	assert.match(pi.bar, /^\[█░░│░{6} 4%\] .* 5\dk to compaction$/);
	assert.equal(pi.warnings.length, 2);
	assert.match(pi.warnings.join("\n"), /minTokens is "few".*in use is "8k"\.\n.*"maxTokns".*"maxTokens"/);
});

test("Pi's compaction.enabled: false shows off, even when set mid-session", async (t) => {
	const { pi, model } = await start(t);
	await pi.send("set_auto_compaction", { enabled: false });
	await until(() => /off$/.test(pi.bar));
	await pi.prompt(work(20));
	assert.equal(model.summaryRequests.length, 0);
	assert.match(await pi.command("/auto-compact status"), /switched off by Pi's compaction\.enabled/);
});

test("says so when Pi's own limit comes first", async (t) => {
	const piSettings = { compaction: { reserveTokens: 150_000 } };
	const { pi } = await start(t, { settings: { maxTokens: 0 }, piSettings });
	await pi.prompt(work(2));
	assert.equal(pi.warnings.length, 1);
	assert.match(pi.warnings[0], /Pi itself compacts at 50k, so the trigger of 80k is never/);
});

test("command beats flag beats settings", async (t) => {
	const { pi, open, sandbox, args } = await start(t, {
		settings: { enabled: false },
		args: ["--auto-compact", "120k"],
	});
	assert.equal(await triggerOf(pi), "This session compacts at 120k tokens. That was set by --auto-compact.");
	assert.doesNotMatch(pi.bar, /off/);
	await pi.command("/auto-compact 50k");
	assert.equal(await triggerOf(pi), "This session compacts at 50k tokens. That was set by /auto-compact.");
	const off = open(["--auto-compact=off"]);
	assert.match(await off.command("/auto-compact status"), /switched off by --auto-compact/);
	const { stdout, stderr } = await runCli(sandbox, [...args, "--auto-compact", "soon", "-p", "say hi"]);
	assert.equal(stdout, "done\n");
	assert.match(stderr, /--auto-compact is "soon"/);
});

test("per-model settings and price tiers take effect with the switch", async (t) => {
	const cost = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
	const tiered = {
		contextWindow: 1_000_000,
		cost: { ...cost, tiers: [{ ...cost, input: 6, inputTokensAbove: 200_000 }] },
	};
	const { pi } = await start(t, {
		models: [{ id: "main" }, { id: "mini" }, { id: "vast", ...tiered }],
		settings: { maxTokens: 0, models: { "scripted/m*": { threshold: "25%" }, "scripted/mini": { enabled: false } } },
	});
	assert.match(await triggerOf(pi), /at 50k tokens. That is 25% .*global settings for scripted\/m\*/);
	await pi.send("set_model", { provider: "scripted", modelId: "mini" });
	assert.match(pi.bar, /off$/);
	await pi.send("set_model", { provider: "scripted", modelId: "vast" });
	assert.equal(
		await triggerOf(pi),
		"This session compacts at 157k tokens. That keeps requests under 200k, above which this model charges more.",
	);
	await pi.command("/auto-compact 40%");
	assert.match(await pi.command("/auto-compact status"), /compacts at 400k[\s\S]*Above 200k this model charges more/);
});

test("auto explains its number, and holds it between compactions", async (t) => {
	const { pi } = await start(t, { settings: { maxTokens: 0, threshold: "auto", mode: "blocking" } });
	await pi.prompt(work(1));
	const first = await triggerOf(pi);
	await pi.prompt(work(4, 12_000));
	assert.equal(await triggerOf(pi), first);
	await pi.prompt(work(25));
	assert.equal((await compactions(pi)).length, 1);
	const second = await triggerOf(pi);
	await pi.prompt(work(5, 500));
	assert.equal(await triggerOf(pi), second);
	assert.match(
		await pi.command("/auto-compact status"),
		/what auto picks from.*A turn in this session adds [\d.]+k tokens.*about\s+\$0\.\d+/s,
	);
});

test("now compacts a running task without interrupting it, although switched off", async (t) => {
	const held = gate();
	let turns = 0;
	const agent = () => (++turns === 5 ? held().then(() => undefined) : undefined);
	const { pi, model } = await start(t, { agent, settings: { enabled: false, debounceTurns: 50 } });
	const run = pi.prompt(work(7));
	await until(() => turns === 5);
	await pi.command("/auto-compact now keep the test names");
	await until(() => /ready$|next prompt/.test(pi.bar));
	held.open();
	await run;
	assert.match(model.summaryRequests[0].text, /Focus on the most recent.*\nkeep the test names/);
	assert.deepEqual(model.agentRequests.map(hasSummary), [false, false, false, false, false, true, true, true]);
	assert.match(pi.bar, /off$/);
});

for (const mode of ["background", "idle"]) {
	test(`now compacts an idle session at once in ${mode} mode, or says why not`, async (t) => {
		const { pi } = await start(t, { settings: { maxTokens: 0, mode } });
		assert.match(await pi.command("/auto-compact now"), /Nothing is old enough/);
		await pi.prompt(work(20));
		await pi.command("/auto-compact now");
		await until(() => pi.notices.some((notice) => notice.startsWith("Compacted")));
		assert.equal((await compactions(pi)).length, 1);
	});
}

test("off withdraws a now that idle mode has put off", async (t) => {
	const held = gate();
	const agent = (request) => (request.turns.at(-1).text === "say slowly" ? held() : undefined);
	const { pi } = await start(t, { agent, settings: { maxTokens: 0, mode: "idle" } });
	await pi.prompt(work(20));
	await pi.send("prompt", { message: "say slowly" });
	await until(async () => (await pi.send("get_state")).isStreaming);
	assert.match(await pi.command("/auto-compact now"), /when this run has ended/);
	await pi.command("/auto-compact off");
	held.open();
	await until(async () => !(await pi.send("get_state")).isStreaming);
	await pi.prompt("say hi");
	assert.deepEqual(await compactions(pi), []);
});

test("now compacts at once, also on a history that Pi itself would find too short", async (t) => {
	const { pi, model } = await start(t);
	await pi.prompt(work(6));
	await pi.command("/auto-compact now");
	await until(async () => (await compactions(pi)).length === 1);
	await pi.prompt("say hi");
	assert.ok(hasSummary(model.agentRequests.at(-1)));
});

test("status is one plain notification that stays out of the session", async (t) => {
	const { pi, sandbox } = await start(t, { settings: { mode: "blocking" } });
	sandbox.write("project/big.txt", "line of text\n".repeat(1500));
	await pi.prompt(work(16));
	await pi.prompt(`do ${JSON.stringify([{ name: "read", args: { path: "big.txt" } }])}`);
	const [entries, notices] = [await pi.entries(), pi.notices.length];
	const status = await pi.command("/auto-compact status");
	assert.deepEqual([await pi.entries(), pi.notices.length], [entries, notices + 1]);
	assert.ok(!status.includes("\x1b"));
	assert.ok(status.includes(/[\d.]+k\/200k/.exec(pi.bar)[0]));
	for (const part of [
		/System prompt[\s\S]*Tool declarations[\s\S]*Summary[\s\S]*User messages[\s\S]*Replies[\s\S]*read results/,
		/Largest\n.*6\.1k read big\.txt/,
		/at 30k tokens. That is the cap \(maxTokens\) set by\s+your global settings/,
		/k tokens away, or about \d+ turns/,
		/Session [▁-█]+ .*\n +\^/,
		/Past +3\dk → [\d.]+k +waited [\d.]+s +\$0\.0/,
	]) {
		assert.match(status, part);
	}
});

test("a guessed word leads to the command that was meant", async (t) => {
	const { pi } = await start(t);
	assert.match(await pi.command("/auto-compact compact"), /Did you mean \/auto-compact now\?/);
	assert.match(await pi.command("/auto-compact sumary"), /Did you mean \/auto-compact summary\?/);
});

test("on a small window the report names one trigger, and says why it is there", async (t) => {
	const { pi } = await start(t, {
		models: [{ id: "main", contextWindow: 33_000 }],
		settings: { maxTokens: 0, threshold: "auto" },
	});
	await pi.prompt(work(1));
	const report = (await pi.command("/auto-compact status")).replace(/\n +/g, " ");
	const remarks = report.match(/^(Trigger|Auto|Breaks) .*/gm).join();
	assert.deepEqual(remarks.match(/\b\d\dk/g), ["17k"]);
});

test("a large prompt moves the default trigger, and the report says why, but a trigger that was set stays", async (t) => {
	const { open, sandbox } = await stage(t, {
		models: [{ id: "main", contextWindow: 128_000 }],
		settings: { maxTokens: 0 },
	});
	sandbox.write("project/AGENTS.md", "A rule. ".repeat(8000));
	const pi = open();
	await pi.prompt(work(1));
	assert.match(await triggerOf(pi), /at [6-8]\dk tokens. That is later than the default of 40%.*would cost more/);
	await pi.command("/auto-compact 40%");
	assert.match(await triggerOf(pi), /at 51k tokens/);
});

test("a word that is no slip gets no guess, a bad value is named as such, and the help fits 80 columns", async (t) => {
	const { pi } = await start(t);
	for (const word of ["redo", "status/auto-compact pin"])
		assert.doesNotMatch(await pi.command(`/auto-compact ${word}`), /Did you mean/);
	assert.match(await pi.command("/auto-compact stauts"), /Did you mean \/auto-compact status/);
	assert.match(await pi.command("/auto-compact save barWidth=wide"), /barWidth must be a whole number .*, not "wide"/);
	assert.match(await pi.command("/auto-compact off"), /lasts until you leave the session/);
	const [, ...forms] = (await pi.command("/auto-compact help")).split("\n");
	assert.ok(forms.length > 15 && forms.every((line) => line.length <= 78));
});
