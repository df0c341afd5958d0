import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { PRICES } from "../../dev/sandbox.ts";
import { adviceFrom, recommend } from "../../src/advice/advice.ts";
import { advicePage } from "../../src/ui/advice-page.ts";
import { PLAIN } from "../../src/ui/bar.ts";
import { Branch, usage } from "../branch.js";

const modelOf = (provider, id) => ({ provider, id, api: "", baseUrl: "", contextWindow: 200_000, cost: PRICES });

/** A session of 60 replies, each of which adds `growth` tokens. */
function sessionFile(t, { model = "main", growth = 2000, cwd = "/here", replyAt } = {}) {
	const folder = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
	t.after(() => rmSync(folder, { recursive: true }));
	const branch = new Branch();
	for (let turn = 0; turn < 60; turn++)
		branch.reply({ model, usage: usage(1000 + turn * growth, 10), ...replyAt?.(turn) });
	const path = join(folder, "session.jsonl");
	writeFileSync(path, [{ type: "session", cwd }, ...branch.entries].map((line) => JSON.stringify(line)).join("\n"));
	return { path };
}

const advise = (files, sources) =>
	adviceFrom(files, {
		modelOf,
		signal: new AbortController().signal,
		onBytes() {},
		settings: {},
		isSubscription: () => false,
		...sources,
	});

test("in a folder that projects share, only this project's sessions count", async (t) => {
	const files = ["/here", "/elsewhere"].map((cwd) => ({ ...sessionFile(t, { cwd }), onlyForCwd: "/here" }));
	const { sessions, skipped } = await advise(files);
	assert.deepEqual([sessions, skipped], [1, { damaged: 0, foreign: 0, empty: 0 }]);
});

test("a model with a sliver of the tokens gets no advice", async (t) => {
	const advice = await advise([sessionFile(t, { model: "aside", growth: 10 }), sessionFile(t)]);
	assert.match(
		advicePage(advice, false)(200, PLAIN).join("\n"),
		/^[^\n]*little used: 1 model\.\n\n\w+\/main: (?![\s\S]*aside)/,
	);
});

test("a subscription is counted in tokens, although its model has prices", async (t) => {
	const inTokens = async (is) => (await advise([sessionFile(t)], { isSubscription: () => is })).models[0].inTokens;
	assert.deepEqual([await inTokens(true), await inTokens(false)], [true, false]);
});

test("afterBreak pays for pauses that outlast a cache, and not for other misses", async (t) => {
	const paysWith = async ({ hasCache, pauseMs }) => {
		const replyAt = (turn) => {
			const tokens = 1000 + turn * 2000;
			const cacheRead = hasCache && turn % 5 > 0 ? tokens - 2000 : 0;
			return {
				timestamp: Math.floor(turn / 5) * pauseMs,
				usage: { ...usage(0, 10), input: tokens - cacheRead, cacheRead },
			};
		};
		const { models } = await advise([sessionFile(t, { replyAt })]);
		return models[0].triggers.some(({ bill, withBreaks }) => withBreaks?.bill.dollars < bill.dollars);
	};
	assert.equal(await paysWith({ hasCache: true, pauseMs: 3_600_000 }), true);
	assert.equal(await paysWith({ hasCache: true, pauseMs: 1000 }), false);
	assert.equal(await paysWith({ hasCache: false, pauseMs: 3_600_000 }), false);
});

test("the highest trigger within 5% of the lowest bill is recommended, and afterBreak where it clearly pays", () => {
	const bill = (dollars, compactions = 1) => ({ dollars, tokens: 1000 / dollars, compactions });
	const triggersWith = (dollarsWithBreaks) =>
		[10, 9.6, 10.05, 10.1].map((dollars, at) => ({
			trigger: 60 + 20 * at,
			bill: bill(dollars),
			withBreaks: { afterBreak: 50, bill: bill(dollarsWithBreaks) },
		}));
	const { trigger, afterBreak } = recommend({ triggers: triggersWith(9) });
	assert.deepEqual([trigger, afterBreak.tokens], [100, 50]);
	assert.equal(recommend({ triggers: triggersWith(9.9) }).afterBreak, undefined);
	assert.deepEqual(recommend({ triggers: triggersWith(9), inTokens: true }), { trigger: 120, afterBreak: undefined });
	assert.equal(recommend({ triggers: [{ trigger: 60, bill: bill(1, 0) }] }), undefined);
});
