import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { PLAIN, renderBar } from "../../src/ui/bar.ts";
import { completeArguments } from "../../src/ui/command/usage.ts";
import { SEEDED } from "../branch.js";

const state = { tokens: 27_000, window: 200_000, estimated: false, trigger: 80_000, seconds: 3 };
const bar = (changes, columns = 200, paint = PLAIN) => renderBar({ ...state, ...changes }, 10, columns, paint);

test("shows share, figure, what is left and the state", () => {
	assert.equal(bar({}), "[█░░░│░░░░░ 14%] 27k/200k, 53k to compaction");
	assert.equal(bar({ tokens: 120_000, word: "compacting" }), "[████│█░░░░ 60%] 120k/200k, compacting for 3s");
	assert.equal(bar({ word: "off", estimated: true }), "[█░░░░░░░░░ 14%] ~27k/200k, auto-compact off");
	assert.equal(
		bar({ tokens: 900, window: 1_048_576, trigger: 400_000 }),
		"[█░░░│░░░░░ <1%] 900/1M, 399k to compaction",
	);
});

test("in a narrow terminal the cells go first, and numbers and state last", () => {
	assert.deepEqual(
		[75, 50, 30, 23, 5].map((columns) => bar({ word: "ready" }, columns)),
		[
			"[█░│░░░ 14%] 27k/200k, 53k to compaction, summary ready",
			"[14%] 27k/200k, 53k to compaction, summary ready",
			"[14%] 27k/200k, summary ready",
			"27k/200k, summary ready",
			"27k/200k, summary ready",
		],
	);
});

test("the colour follows nearness to the trigger, not to the window", () => {
	const colorAt = (tokens) => /(\w+)\(█/.exec(bar({ tokens }, 200, (color, text) => ` ${color}(${text})`))[1];
	assert.deepEqual([30_000, 70_000, 81_000].map(colorAt), ["success", "warning", "error"]);
});

test("arguments complete, except one that is typed in full", () => {
	const values = (prefix) => completeArguments(prefix)?.map((item) => item.value);
	assert.deepEqual(
		[values("o"), values("un"), values("now"), values("12")],
		[["on", "off"], ["undo", "unpin "], undefined, undefined],
	);
});

test("where the trigger is a small part of the window the cells are scaled to it, and the figures stay true", () => {
	const vast = { window: 1_000_000, trigger: 80_000 };
	assert.deepEqual(
		[5000, 40_000, 79_000, 200_000].map((tokens) => bar({ ...vast, tokens }).split(" to ")[0]),
		[
			"[█░░░░░░│░» 6% of 80k] 5k/1M, 75k",
			"[███░░░░│░» 50% of 80k] 40k/1M, 40k",
			"[███████│░» 99% of 80k] 79k/1M, 1k",
			"[███████│█» 250% of 80k] 200k/1M",
		],
	);
	assert.doesNotMatch(bar({ ...vast, word: "off" }), /»/);
});

test("the filled cells never become fewer while the context grows", () => {
	const windows = fc.constantFrom(32_000, 200_000, 1_000_000);
	const shares = fc.integer({ min: 3, max: 90 });
	const property = fc.property(windows, shares, fc.integer({ min: 60, max: 200 }), (window, share, columns) => {
		const trigger = (window * share) / 100;
		let most = 0;
		for (let tokens = 1000; tokens <= Math.min(window, trigger * 3); tokens += trigger / 20) {
			const word = tokens < trigger * 0.875 ? undefined : "preparing";
			const filled = renderBar({ ...state, window, trigger, tokens, word }, 20, columns, PLAIN).split("█").length;
			assert.ok(filled >= most, `${filled} after ${most}, at ${tokens}`);
			most = filled;
		}
	});
	fc.assert(property, SEEDED);
});

test("a cold cache costs the bar no cell, and gives way first", () => {
	const at = (columns, isCold) => renderBar({ ...state, word: "ready", isCold }, 20, columns, PLAIN);
	assert.equal(at(80, true), `${at(80, false)}, cache cold`);
	assert.match(at(80, true), /[█░│]{10}/);
	assert.equal(at(50, true), at(50, false));
});

test("the distance to the trigger is not shown where a compaction comes sooner", () => {
	const ends = [
		{ word: "compacting" },
		{ word: "preparing", sooner: "whenWritten" },
		{ word: "ready", sooner: "nextPrompt" },
	];
	assert.deepEqual(
		ends.map((changes) => bar(changes).split("200k, ")[1]),
		["compacting for 3s", "summarising", "compacts at next prompt"],
	);
});
