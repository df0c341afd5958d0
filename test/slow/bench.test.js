import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runsOf } from "../../bench/script.ts";
import { framingOf, readWorkload } from "../../bench/workload.ts";
import { ROOT } from "../../dev/sandbox.ts";
import { stage, start, work } from "../e2e/support.js";

const bench = (...args) => spawnSync(process.execPath, [join(ROOT, "bench/replay.ts"), ...args], { encoding: "utf8" });

test("the benchmark replays a session file without changing it, and names the fault in a damaged one", async (t) => {
	const { pi, sandbox } = await start(t, { settings: { enabled: false } });
	await pi.prompt(work(14, 24_000));
	await pi.prompt(work(3));
	const { sessionFile } = await pi.send("get_state");
	// Ten seconds between entries, or the session would end before the replay's summary is written.
	let entries = 0;
	const later = () => `"timestamp":"${new Date(++entries * 10_000).toISOString()}"`;
	writeFileSync(sessionFile, readFileSync(sessionFile, "utf8").replace(/"timestamp":"[^"]+"/g, later));
	const [stored, chart] = [readFileSync(sessionFile, "utf8"), join(sandbox.home, "chart.svg")];

	const { stdout, status } = bench("--threshold", "50%", "--window", "160k", "--chart", chart, sessionFile);
	assert.equal(status, 0);
	assert.match(stdout, /19 turns, a 160k window, a 20k prompt, 13k read again/);
	assert.match(stdout, /Plain Pi +\| \$[\d.]+ +\| 0 +\| 0 s +\| \d+k +\| 13\dk /);
	assert.match(stdout, /Pi at \d+k, keeping 2k +\| \$[\d.]+ +\| 2 +\| 90 s .*\| 0 +\|\n/);
	assert.match(stdout, /Extension, 50% +\| \$[\d.]+ +\| 2 .*\| 0 +\|\n/);
	assert.match(stdout, /no notes +\| \$[\d.]+ +\| [1-9] +\| 0 s /);
	assert.equal(readFileSync(chart, "utf8").match(/<polyline/g).length, 2);
	assert.equal(readFileSync(sessionFile, "utf8"), stored);

	const damaged = bench(sandbox.write("damaged.jsonl", stored.split("\n").with(9, "{oops").join("\n")));
	assert.match(damaged.stderr, /Cannot replay .*damaged at or just before entry/);
	assert.equal(damaged.status, 1);
});

test("the benchmark explains its options, and reads a trace with its pauses and its framing", async (t) => {
	assert.match(bench("--help").stdout, /--window[\s\S]*--prompt[\s\S]*--reread/);
	assert.match(bench("--window", "lots").stderr, /--window is "lots"/);
	const { sandbox } = await stage(t);
	const reply = (at) => ({
		text: 9,
		thinking: 0,
		calls: [{ tool: "read", args: 40, result: 160 }],
		ms: 900,
		input: 1000 + at * 80,
		output: 10,
	});
	const lines = [{ user: 20, ms: 600_000 }, ...Array.from({ length: 8 }, (_, at) => reply(at))];
	const steps = readWorkload(sandbox.write("trace.jsonl", lines.map((line) => JSON.stringify(line)).join("\n")));
	const [{ pauseMs, turns }] = runsOf(steps);
	assert.deepEqual([pauseMs, turns.length, turns[0].outputs[0].text.length, framingOf(steps)], [600_000, 9, 160, 64]);
});
