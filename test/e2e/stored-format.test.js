import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { count, stage, work } from "./support.js";

/** One real session per format version, holding every kind of stored data. Never edit one; add the next. */
for (const version of [1, 2]) {
	test(`a session in format ${version} opens whole, and compacts on`, async (t) => {
		const { open, model, sandbox } = await stage(t, { settings: { mode: "blocking" } });
		const stored = readFileSync(join(import.meta.dirname, `../fixtures/format-${version}.jsonl`), "utf8");
		const file = sandbox.write("session.jsonl", stored.replace('"/project"', JSON.stringify(sandbox.cwd)));
		const pi = open(["--session", file]);
		assert.equal(await pi.command("/auto-compact pins"), "1. Use tabs.");
		assert.match(await pi.command("/auto-compact status"), /Past .* waited .*\n.* Pi /);
		assert.match(await pi.command("/auto-compact recall vault"), /The vault code is 7000/);

		await pi.prompt(work(18));
		const entries = stored.trim().split("\n").map(JSON.parse);
		const { sections, summary } = entries.findLast(({ data }) => data?.sections ?? data?.summary).data;
		assert.ok(model.agentRequests[0].text.includes(sections ?? summary));
		const { text } = model.agentRequests.at(-1);
		const parts = [
			"never rename the public API",
			"Use tabs.",
			"\nsrc/a.ts\n",
			"Use semicolons.",
			"an extension wrote</extension-said>",
			"hunter2",
		];
		assert.deepEqual(
			parts.map((part) => count(text, part)),
			[1, 1, 1, 0, 1, 0],
		);
	});
}
