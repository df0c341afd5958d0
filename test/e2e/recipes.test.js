// Each recipe of the guide, read from its page and run as it stands there.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { PI_CLI, ROOT } from "../../dev/sandbox.ts";
import { compactions, runCli, stage, start, WORK_TOOL, work } from "./support.js";

const PAGE = readFileSync(join(ROOT, "docs/guide/recipes.md"), "utf8");
const unset = { autoCompactPct: undefined };
const status = async (pi) => JSON.parse(await pi.command("/auto-compact status json"));

function blocksOf(title) {
	const section = PAGE.split("\n## ").find((each) => each.startsWith(title));
	return [...section.matchAll(/```\w*\n([^`]+)\n```/g)].map(([, block]) => block);
}

/** Types the recipe's command, and gives a new Pi, which knows only what that has saved. */
async function afterTyping(t, title, options = {}) {
	const staged = await start(t, { piSettings: unset, ...options });
	assert.match(await staged.pi.command(blocksOf(title)[0]), /^Saved/);
	assert.deepEqual(staged.pi.warnings, []);
	return { ...staged, pi: staged.open() };
}

test("recipe: a 1M window", async (t) => {
	const { pi } = await afterTyping(t, "A 1M window", { models: [{ id: "main", contextWindow: 1_000_000 }] });
	const { trigger } = await status(pi);
	assert.ok(trigger >= 60_000 && trigger <= 100_000, `${trigger}`);
	await pi.prompt(work(16, 20_000));
	assert.equal((await compactions(pi)).length, 1);
	assert.match(pi.bar, /».*\/1M/);
});

test("recipe: a subscription", async (t) => {
	const { pi } = await afterTyping(t, "A subscription");
	assert.equal((await status(pi)).trigger, 60_000);
});

test("recipe: a local model", async (t) => {
	const [settings, withoutModel] = blocksOf("A local model");
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	const models = [{ id: "qwen3:8b", contextWindow: 32_768, maxTokens: 4096, cost }];
	const { pi, open, model } = await start(t, { provider: "ollama", models, piSettings: JSON.parse(settings) });
	await pi.prompt(work(14));
	const { trigger, mode, outcomes } = await status(pi);
	assert.deepEqual([trigger, mode, outcomes], [21_299, "blocking", { compacted: 1 }]);
	assert.equal(pi.lines.filter(({ type }) => type === "compaction_end").length, 1);

	await pi.command(withoutModel);
	const next = open();
	await next.prompt(work(14));
	assert.deepEqual([(await status(next)).outcomes, model.summaryRequests.length], [{ digest: 1 }, 1]);
	assert.deepEqual([...pi.warnings, ...next.warnings], []);
});

test("recipe: scripts and subagents", { skip: spawnSync("jq", ["-V"]).status !== 0 && "needs jq" }, async (t) => {
	let turns = 0;
	const agent = () =>
		++turns > 12 ? { text: "done" } : { calls: [{ name: "work", args: { chars: 30_000 + turns } }] };
	// By default this window would not compact so soon.
	const { sandbox } = await stage(t, { piSettings: unset, agent, models: [{ id: "main", contextWindow: 1_000_000 }] });
	await runCli(sandbox, ["install", ROOT]);
	const launcher = sandbox.write(
		"bin/pi",
		`#!/bin/sh\nexec "${process.execPath}" "${PI_CLI}" -e "${WORK_TOOL}" "$@"\n`,
	);
	chmodSync(launcher, 0o755);
	const env = { ...sandbox.env, PATH: dirname(launcher) + delimiter + sandbox.env.PATH };
	const shell = spawn("sh", ["-ec", blocksOf("Scripts")[0]], {
		cwd: sandbox.cwd,
		env,
		stdio: ["ignore", "pipe", "pipe"],
	});
	const [stdout, stderr] = await Promise.all([text(shell.stdout), text(shell.stderr)]);
	assert.deepEqual([stdout.replace(/\s+/g, ""), stderr], ['done{"compacted":1}', ""]);
});

test("recipe: beside another compaction extension", async (t) => {
	const summariser = `(pi) => pi.on("session_before_compact", ({ preparation: { firstKeptEntryId, tokensBefore } }) =>
		({ compaction: { summary: "Their summary", firstKeptEntryId, tokensBefore } }))`;
	const { pi, model } = await afterTyping(t, "Beside another", { before: [summariser] });
	await pi.prompt(work(16, 20_000));
	assert.deepEqual(
		[(await compactions(pi)).map(({ summary }) => summary), model.summaryRequests],
		[["Their summary"], []],
	);
});

test("recipe: a team's shared settings", async (t) => {
	const { pi, open } = await start(t, { piSettings: unset, ownProcess: true });
	await pi.command(blocksOf("A team")[0]);
	assert.match(pi.warnings.join(), /\/trust/);
	assert.deepEqual([(await status(open())).trigger, (await status(open(["--approve"]))).trigger], [80_000, 100_000]);
});
