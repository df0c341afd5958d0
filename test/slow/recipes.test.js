// Each recipe of the guide, read from its page and run as it stands there.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { chmodSync, cpSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { PI_CLI, ROOT } from "../../dev/sandbox.ts";
import { assertNear, compactions, runCli, stage, start, WORK_TOOL, work } from "../e2e/support.js";

const PAGE = ["choosing-a-trigger", "recipes"]
	.map((name) => readFileSync(join(ROOT, `docs/guide/${name}.md`), "utf8"))
	.join("\n");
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

test("recipe: the short answer, on a 1M window", async (t) => {
	const { pi } = await afterTyping(t, "The short answer", { models: [{ id: "main", contextWindow: 1_000_000 }] });
	const { trigger } = await status(pi);
	assert.ok(trigger >= 60_000 && trigger <= 100_000, `${trigger}`);
	await pi.prompt(work(16, 20_000));
	assert.equal((await compactions(pi)).length, 1);
	assert.match(pi.bar, /».*\/1M/);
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

/** A job that would not compact by default, as its window is vast. */
function stageJob(t) {
	let turns = 0;
	const agent = () =>
		++turns > 12 ? { text: "done" } : { calls: [{ name: "work", args: { chars: 30_000 + turns } }] };
	return stage(t, { piSettings: unset, agent, models: [{ id: "main", contextWindow: 1_000_000 }] });
}

async function outputOf(command, args, options) {
	const child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
	const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr)]);
	assert.equal(stderr, "");
	return stdout;
}

test("recipe: scripts and subagents", { skip: spawnSync("jq", ["-V"]).status !== 0 && "needs jq" }, async (t) => {
	const { sandbox, open } = await stageJob(t);
	await runCli(sandbox, ["install", ROOT]);
	const launcher = sandbox.write(
		"bin/pi",
		`#!/bin/sh\nexec "${process.execPath}" "${PI_CLI}" -e "${WORK_TOOL}" "$@"\n`,
	);
	chmodSync(launcher, 0o755);
	const env = { ...sandbox.env, PATH: dirname(launcher) + delimiter + sandbox.env.PATH };
	const stdout = await outputOf("sh", ["-ec", blocksOf("Scripts")[0]], { cwd: sandbox.cwd, env });
	const { outcomes, dollars } = JSON.parse(stdout.slice(0, -"done\n".length));
	assert.deepEqual([outcomes, stdout.endsWith("}\ndone\n")], [{ compacted: 1 }, true]);
	const { cost } = await open(["--continue"], []).send("get_session_stats");
	assertNear(dollars, cost, 0.001);
});

test("recipe: the SDK, in plain Node with the package under node_modules", async (t) => {
	const { sandbox } = await stageJob(t);
	const modules = join(sandbox.cwd, "node_modules");
	for (const name of ["package.json", "extensions", "src"])
		cpSync(join(ROOT, name), join(modules, "pi-early-compact", name), { recursive: true });
	const scope = "@earendil-works";
	symlinkSync(PI_CLI.slice(0, PI_CLI.indexOf(scope) + scope.length), join(modules, scope));
	sandbox.write("agent/extensions/work.ts", `export { default } from ${JSON.stringify(WORK_TOOL)};`);
	const job = sandbox.write("project/job.mjs", blocksOf("The SDK")[0]);
	const env = { ...sandbox.env, PI_AUTO_COMPACT: "80k" };
	assert.equal(await outputOf(process.execPath, [job], { cwd: sandbox.cwd, env }), "{ compacted: 1 }\n");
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
