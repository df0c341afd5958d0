import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { holdsSecret } from "./neighbours.js";
import { call, count, stage, work } from "./support.js";

function sessionFrom(fixture, sandbox) {
	const stored = readFileSync(join(import.meta.dirname, `../fixtures/${fixture}.jsonl`), "utf8");
	return ["--session", sandbox.write("session.jsonl", stored.replace('"/project"', JSON.stringify(sandbox.cwd)))];
}

/** Real sessions of each format version, which between them hold every kind of data. Never edit one; add the next. */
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

test("a session in format 2 with a dialog, a lesson, an undo, an edit and a summary that is ready opens whole", async (t) => {
	const { open, model, sandbox } = await stage(t, { settings: { mode: "blocking", maxTokens: 8000 } });
	const pi = open(sessionFrom("format-2-revised", sandbox));
	assert.match(
		await pi.command("/auto-compact summary"),
		/not used yet[\s\S]*The current summary[\s\S]*The port is 7001/,
	);
	assert.match(await pi.command("/auto-compact status"), /back with undo/);
	assert.match(await pi.command("/auto-compact now"), /already started/);
	await pi.prompt("say hi");
	assert.deepEqual([model.requests.length, count(model.requests[0].text, "Scripted summary 6")], [1, 1]);
	await pi.prompt(work(22));
	const { text } = model.agentRequests.at(-1);
	assert.deepEqual([count(text, "never SQLite"), count(text, "hunter2"), pi.warnings], [1, 0, []]);
});

test("a session in format 3 with failures, lessons, a dropped message, a stopped request and a digest opens whole", async (t) => {
	const { open, model, sandbox } = await stage(t, { settings: { mode: "blocking", maxTokens: 12_000 } });
	const pi = open(sessionFrom("format-3", sandbox));
	const { outcomes, learned } = JSON.parse(await pi.command("/auto-compact status json"));
	assert.deepEqual(outcomes, { failed: 1, compacted: 2, digest: 1 });
	assert.deepEqual(learned, []);
	await pi.prompt("say hi");
	assert.match(model.requests[0].text, /This is a digest[\s\S]*Use tabs[\s\S]*<stopped-request>[\s\S]*drop the tables/);
	await pi.prompt(work(8));
	assert.ok(model.summaryRequests.length > 0 && model.requests.every(({ text }) => !text.includes("hunter2")));
	assert.deepEqual(pi.warnings, []);
});

test("a session in format 4 with an offer, a redaction, a script's dialog and anchors opens whole", async (t) => {
	const { open, model, sandbox } = await stage(t, { settings: { mode: "blocking", maxTokens: 12_000 } });
	const pi = open(sessionFrom("format-4", sandbox));
	const { attempts } = JSON.parse(await pi.command("/auto-compact status json"));
	assert.deepEqual([attempts.at(-1).outcome, attempts.at(-1).trigger], ["compacted", 12_000]);
	await pi.prompt(work(8));
	const { text } = model.agentRequests.at(-1);
	assert.ok(model.summaryRequests.length > 0 && !model.requests.some(holdsSecret));
	assert.deepEqual(
		["use tabs, the key is [", "never SQLite", "\nlib/a.txt\n"].map((part) => count(text, part)),
		[1, 1, 1],
	);
	assert.deepEqual(pi.warnings, []);
});

test("a session in format 4 with a draft, and an undo, a summary and an edit that Pi never stored opens whole", async (t) => {
	const { open, model, sandbox, plainArgs } = await stage(t);
	const session = sessionFrom("format-4-pending", sandbox);
	const pi = open(session);
	const { outcomes } = JSON.parse(await pi.command("/auto-compact status json"));
	assert.deepEqual(outcomes, { compacted: 2, undone: 1, edited: 1 });
	await pi.close();
	// Opening it has stored the last of them, so that plain Pi sees it too.
	const plain = open(session, plainArgs);
	await plain.prompt("say hi");
	assert.match(model.requests[0].text, /The port is 7001[\s\S]*use tabs/);
	await plain.close();
	const again = open(session);
	assert.match(await again.command("/auto-compact undo"), /correction is taken back/);
	assert.match(await again.command("/auto-compact undo"), /^The compaction is undone/);
	await again.prompt("say hi");
	assert.deepEqual([model.requests[1].turns.flatMap(({ callIds }) => callIds).length, again.warnings], [10, []]);
});

test("a session that format 4 censored mends itself, and what it recorded as hidden stays so", async (t) => {
	const { open, model, sandbox } = await stage(t);
	const pi = open(sessionFrom("format-4-censored", sandbox));
	const recalled = async (query) => {
		await pi.prompt(call("recall_history", { query }));
		return model.requests.at(-1).turns.at(-1).text;
	};
	assert.match(await recalled("wombat port"), /the wombat port is 7002/);
	const [{ text }] = model.requests;
	assert.match(text, /never touch the billing tables[\s\S]*deploy only to cluster zephyr7, never anywhere else/);
	assert.doesNotMatch(text, /\[withheld\]/);
	assert.match(await recalled("quokka"), /^No match/);
	await pi.command("/auto-compact settings recall originals");
	assert.match(await recalled("quokka"), /the quokka key is hunter2zebra/);
	assert.deepEqual(pi.warnings, []);
});

test("a session in format 5 with a quirk, a changed message and a hidden one opens whole", async (t) => {
	const { open, model, sandbox } = await stage(t, { settings: { maxTokens: 12_000 } });
	const pi = open(sessionFrom("format-5", sandbox));
	assert.match(await pi.command("/auto-compact status"), /serves one request at a time/);
	await pi.prompt(work(8));
	await pi.prompt(call("recall_history", { query: "quokka" }));
	const { text } = model.agentRequests.at(-1);
	assert.match(
		text,
		/use tabs, the key is \[redacted\][\s\S]*note="another extension changed this text">\n\[a hidden quokka\]/,
	);
	assert.deepEqual([model.requests.some(holdsSecret), text.includes("7001"), pi.warnings.length], [false, false, 1]);
});
