import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { PRICES } from "../../dev/sandbox.ts";
import { adviceFrom } from "../../src/advice/advice.ts";
import { bestOf, recommend, rowOf, saveArguments } from "../../src/advice/comparison.ts";
import { MAX_LINE_BYTES, readSessionFile } from "../../src/advice/session-files.ts";
import { workloadOf } from "../../src/costs/workload.ts";
import { parseSettings } from "../../src/settings/parse.ts";
import { advicePage } from "../../src/ui/advice-page.ts";
import { PLAIN } from "../../src/ui/bar.ts";
import { Branch, usage } from "../branch.js";

const modelOf = (provider, id) => ({ provider, id, api: "", baseUrl: "", contextWindow: 1_000_000, cost: PRICES });

/** A session whose every reply adds `growth` tokens. */
function sessionFile(t, { model = "main", growth = 2000, turns = 60, cwd = "/here", replyAt } = {}) {
	const folder = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
	t.after(() => rmSync(folder, { recursive: true }));
	const branch = new Branch();
	for (let turn = 0; turn < turns; turn++)
		branch.reply({ model, usage: usage(1000 + turn * growth, 10), ...replyAt?.(turn) });
	const path = join(folder, "session.jsonl");
	writeFileSync(path, [{ type: "session", cwd }, ...branch.entries].map((line) => JSON.stringify(line)).join("\n"));
	return { path };
}

const piSettings = { reserveTokens: 16_384, keepRecentTokens: 20_000 };

const advise = (files, autoCompactPct = {}, lookup = modelOf) =>
	adviceFrom(files, {
		modelOf: lookup,
		signal: new AbortController().signal,
		onBytes() {},
		configurationFor: () => ({ ...parseSettings({ autoCompactPct }, []), piSettings }),
	});

/** Replies that read all before them from the cache, a minute apart. */
const cachedAt = (growth) => (turn) => ({
	timestamp: turn * 60_000,
	usage: { ...usage(0, 10, turn && 1000 + (turn - 1) * growth), cacheWrite: turn ? growth : 1000 },
});

test("in a folder that projects share, only this project's sessions count", async (t) => {
	const files = ["/here", "/elsewhere"].map((cwd) => ({ ...sessionFile(t, { cwd }), onlyForCwd: "/here" }));
	const { sessions, skipped } = await advise(files);
	assert.deepEqual([sessions, skipped], [1, { damaged: 0, foreign: 0, empty: 0, oversized: 0 }]);
});

test("only a line feed ends a line, also in one that spans several reads", async (t) => {
	const content = [{ type: "text", text: `a\u2028b\u2029c\u0085${"é".repeat(50_000)}` }];
	const { sessions, models } = await advise([sessionFile(t, { replyAt: () => ({ content }) })]);
	assert.deepEqual([sessions, models[0].replies], [1, 60]);
});

test("a file with a line past the limit is skipped and counted, and the others are read", async (t) => {
	const huge = sessionFile(t);
	appendFileSync(huge.path, "\n");
	truncateSync(huge.path, MAX_LINE_BYTES + 1e6);
	const advice = await advise([huge, sessionFile(t)]);
	assert.match(advicePage(advice, false)(200, PLAIN)[0], /Found 1 session.*skipped: 1 with a line over 200 MB/);
});

test("a row that costs more than plain Pi without compacting is explained", async (t) => {
	const endsInHeadStart = sessionFile(t, { replyAt: cachedAt(1900) });
	const page = advicePage(await advise([endsInHeadStart]), false)(200, PLAIN).join("\n");
	assert.match(page, /\ncap 120k\* +\$[\d.]+ +0 [\s\S]*\n\* This never compacts, but costs a little more/);
});

test("models that are alike get one setting", async (t) => {
	const files = ["a", "b"].map((model) => sessionFile(t, { model, turns: 200, replyAt: cachedAt(2000) }));
	const { verdict } = await advise(files);
	assert.deepEqual(verdict.saves, ["auto"]);
});

test("a cap is saved together with the default share where another one would defeat it", async (t) => {
	const savedAt = async (settings) => {
		const { verdict, models } = await advise([sessionFile(t)], settings);
		return saveArguments(
			verdict.rows.find(({ name }) => name === "cap 80k"),
			models,
		);
	};
	assert.deepEqual([await savedAt({}), await savedAt({ threshold: "20k" })], ["maxTokens=80k", "40% maxTokens=80k"]);
});

test("auto's formula lands within 5% of the cheapest cap, at any pace", async (t) => {
	for (const growth of [500, 1500, 4000, 10_000]) {
		const { rows } = (await advise([sessionFile(t, { turns: 900_000 / growth, replyAt: cachedAt(growth) })])).verdict;
		const lowest = Math.min(...rows.map(({ bill }) => bill.dollars));
		assert.ok(rowOf(rows, "auto").bill.dollars <= lowest * 1.05, `${growth}`);
	}
});

test("the best row is the one that compacts least, of those within 5% of the lowest bill", () => {
	const rows = [10, 9.6, 10.05, 10.1].map((dollars, at) => ({ bill: { dollars, compactions: 9 - at } }));
	assert.equal(bestOf(rows), rows[2]);
});

test("a setting near the lowest bill is kept, but the default gives way to the cap that does the same", () => {
	const row = (kind, name, dollars, compactions) => ({ kind, name, bill: { dollars, tokens: dollars, compactions } });
	const caps = [row("cap", "cap 60k", 10, 9), row("cap", "cap 80k", 10.2, 6), row("cap", "cap 100k", 10.4, 4)];
	const adviceAt = (...current) => recommend([...caps, row("current", ...current)]).name;
	assert.deepEqual(
		[adviceAt("60k", 10, 9), adviceAt("40%", 10.2, 6), adviceAt("40%", 10.3, 0), adviceAt("40%", 11, 1)],
		["60k", "cap 80k", "40%", "cap 100k"],
	);
});

test("a few replies earn a model no setting of its own", async (t) => {
	const dear = { input: 3000, output: 15_000, cacheRead: 1, cacheWrite: 3750 };
	const withDear = (provider, id) => ({
		...modelOf(provider, id),
		...(id === "dear" && { cost: dear, contextWindow: 2e5 }),
	});
	const exceptionsAt = async (turns) => {
		const aside = sessionFile(t, { model: "dear", turns, replyAt: cachedAt(130_000 / turns) });
		const usual = sessionFile(t, { turns: 400, replyAt: cachedAt(2000) });
		return (await advise([usual, aside], { threshold: "20k" }, withDear)).verdict.exceptions.length;
	};
	assert.deepEqual([await exceptionsAt(49), await exceptionsAt(50)], [0, 1]);
});

test("re-reading stays the typical one until twenty replies have followed a compaction", () => {
	const branch = new Branch();
	branch.reply({ usage: usage(1000) });
	branch.compact();
	const rereadAfter = (replies) => {
		for (let turn = 0; turn < replies; turn++) branch.reply({ usage: usage(1000) });
		return workloadOf(branch.entries, modelOf).reread.tokens;
	};
	assert.deepEqual([rereadAfter(20), rereadAfter(1)], [13_000, 0]);
});

test("each turn is played under its own model's window", async (t) => {
	const lookup = (provider, id) => ({ ...modelOf(provider, id), contextWindow: id === "small" ? 200_000 : 1e6 });
	// Plain Pi has compacted on the smaller model, at turn 61.
	const sizeAt = (turn) => (turn <= 60 ? 1000 + turn * 3000 : 28_500 + (turn - 60) * 3000);
	const replyAt = (turn) => {
		const read = [0, 61, 100].includes(turn) ? 0 : sizeAt(turn - 1);
		const content = [{ type: "text", text: "x" }];
		return {
			model: turn < 100 ? "small" : "large",
			content,
			timestamp: turn * 1000,
			usage: { ...usage(0, 10, read), cacheWrite: sizeAt(turn) - read },
		};
	};
	const file = sessionFile(t, { turns: 150, replyAt });
	const real = (await readSessionFile(file, { modelOf: lookup, onBytes() {} })).bill.dollars;
	const { bill } = rowOf((await advise([file], {}, lookup)).verdict.rows, "plain");
	assert.ok(Math.abs(bill.dollars / real - 1) < 0.25 && bill.compactions === 1, `${bill.dollars} against ${real}`);
});

test("replies by a model that Pi no longer lists are left out by name, and their session is not called empty", async (t) => {
	const lookup = (provider, id) => (id === "retired" ? undefined : modelOf(provider, id));
	const advice = await advise([sessionFile(t, { model: "retired" })], {}, lookup);
	const [text] = advicePage(advice, true)(400, PLAIN);
	assert.match(text, /1 session .* Replies by p\/retired are left out, because Pi no longer lists/);
	assert.doesNotMatch(text, /empty/);
});

test("where plain Pi would have cost least, the advice says so", async (t) => {
	const advice = await advise([sessionFile(t, { turns: 200, replyAt: cachedAt(2000) })]);
	const page = () => advicePage(advice, false)(999, PLAIN).join("\n");
	assert.doesNotMatch(page(), /plain Pi would/);
	rowOf(advice.verdict.rows, "plain").bill.dollars = advice.verdict.best.bill.dollars * 0.8;
	assert.match(page(), /plain Pi would have cost 20% less .* save off/);
});

test("an estimate, like the extension, does not compact at a switch to a larger window", async (t) => {
	const lookup = (provider, id) => ({ ...modelOf(provider, id), contextWindow: id === "small" ? 200_000 : 1e6 });
	const replyAt = (turn) => ({
		...cachedAt(1000)(turn),
		model: turn < 75 ? "small" : "large",
		...(turn === 75 && { usage: { ...usage(0, 10), cacheWrite: 76_000 } }),
	});
	const { verdict } = await advise([sessionFile(t, { turns: 80, replyAt })], {}, lookup);
	assert.equal(rowOf(verdict.rows, "current").bill.compactions, 0);
});

test("notes are taken to be as quick as the session's own were, of which a digest says nothing", () => {
	const paceAfter = (route) => {
		const branch = new Branch();
		const sizes = { tokensBefore: 80_000, tokensAfter: 9000, atTrigger: 80_000, summaryMs: 12_000, waitedMs: 0 };
		const earlyCompact = { version: 5, summaryId: "a", route, model: "", ...sizes };
		branch.session.appendCompaction("Notes.", branch.reply(), 0, { earlyCompact });
		return workloadOf(branch.entries, modelOf).notesMsPerChar;
	};
	assert.deepEqual([paceAfter("cached"), paceAfter("digest")], [1, 45_000 / 8000]);
});

test("a trigger for one model leaves the turns on another as they are", async (t) => {
	const replyAt = (turn) => ({ ...cachedAt(2000)(turn), model: turn < 100 ? "first" : "second" });
	const { models } = await advise([sessionFile(t, { turns: 101, replyAt })]);
	const { rows } = models.find(({ model }) => model.id === "second");
	// The first model hands 200k over, as its own trigger is 400k.
	assert.equal(rows.find(({ kind, name }) => kind === "exact" && name === "60k").bill.compactions, 1);
});
