import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../dev/sandbox.ts";
import { start, work } from "./support.js";

const bench = (...args) => spawnSync(process.execPath, [join(ROOT, "bench/replay.ts"), ...args], { encoding: "utf8" });

test("the benchmark replays a session file without changing it, and names the fault in a damaged one", async (t) => {
	const { pi, sandbox } = await start(t, { settings: { enabled: false } });
	await pi.prompt(work(14, 24_000));
	await pi.prompt(work(3));
	const { sessionFile } = await pi.send("get_state");
	const [stored, chart] = [readFileSync(sessionFile, "utf8"), join(sandbox.home, "chart.svg")];

	const { stdout, status } = bench("--speed", "1000", "--chart", chart, sessionFile);
	assert.equal(status, 0);
	assert.match(stdout, /19 turns/);
	assert.match(stdout, /Plain Pi +\| \$[\d.]+ +\| \d+k +\| 11\dk +\| 0 /);
	assert.match(stdout, /Extension, 40% +\| \$[\d.]+ +\| \d+k +\| \d+k +\| 1 +\| [\d.]+ s +\| 0 +\| 0 /);
	assert.equal(readFileSync(chart, "utf8").match(/<polyline/g).length, 4);
	assert.equal(readFileSync(sessionFile, "utf8"), stored);

	const damaged = bench(sandbox.write("damaged.jsonl", stored.split("\n").with(9, "{oops").join("\n")));
	assert.match(damaged.stderr, /Cannot replay .*damaged at or just before entry/);
	assert.equal(damaged.status, 1);
});
