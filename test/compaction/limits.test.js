import assert from "node:assert/strict";
import { test } from "node:test";
import { cheapestPoint, WORKING_ROOM } from "../../src/compaction/cheapest.ts";
import { computeLimits } from "../../src/compaction/limits.ts";
import { flagLayer } from "../../src/settings/overrides.ts";
import { parseSettings } from "../../src/settings/parse.ts";

const prices = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
const tiered = { window: 1_000_000, piLimit: 983_616, prices: { ...prices, tiers: [{ inputTokensAbove: 200_000 }] } };
const limits = (autoCompactPct, rest) =>
	computeLimits({
		...parseSettings({ autoCompactPct }, []),
		window: 200_000,
		piLimit: 183_616,
		fixedTokens: 3000,
		prices,
		...rest,
	});

test("by default: 40%, a ceiling a quarter above, an eighth kept up to 20k", () => {
	const { trigger, ceiling, keepTokens } = limits({});
	assert.deepEqual([trigger, ceiling, keepTokens], [80_000, 100_000, 10_000]);
	assert.equal(limits({}, { window: 1_000_000, piLimit: undefined }).keepTokens, 20_000);
});

test("the lower of threshold and maxTokens wins, and the flag replaces both", () => {
	assert.equal(limits({ maxTokens: 50_000 }).trigger, 50_000);
	assert.equal(limits({ maxTokens: 90_000 }).trigger, 80_000);
	assert.equal(
		limits({}, parseSettings({ autoCompactPct: { maxTokens: 50_000 } }, [], [flagLayer("60%")])).trigger,
		120_000,
	);
});

test("trigger and ceiling stay within Pi's own limit", () => {
	assert.ok(limits({ threshold: 0.8 }).ceiling < 183_616);
	const { trigger, ceiling, chosen } = limits({ threshold: 0.95 });
	assert.deepEqual([trigger, ceiling, chosen], [183_616, 183_616, 190_000]);
});

test("a price tier bounds only a trigger that the user has not set", () => {
	const fast = { ...tiered, baseline: { fixedTokens: 3000, tokensPerTurn: 900_000 } };
	for (const { trigger, ceiling } of [limits({}, tiered), limits({ threshold: "auto" }, fast)]) {
		assert.ok(trigger > 150_000 && ceiling < 200_000);
	}
	assert.equal(limits({ threshold: 0.4 }, tiered).trigger, 400_000);
	assert.equal(limits({ maxTokens: "300k" }, tiered).trigger, 300_000);
});

test("auto never exceeds 40%, leaves the working room, and needs prices", () => {
	const auto = (baseline, rest) =>
		limits({ threshold: "auto" }, { baseline: { fixedTokens: 3000, ...baseline }, ...rest });
	assert.equal(auto({ tokensPerTurn: 100_000 }).trigger, 80_000);
	const slow = auto({ tokensPerTurn: 10 });
	assert.ok(slow.trigger - slow.floor >= WORKING_ROOM && slow.trigger < 40_000);
	assert.ok(auto({ tokensPerTurn: 10, keptTokens: 25_000 }).trigger >= 28_000 + WORKING_ROOM);
	assert.equal(auto({}, { prices: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }).trigger, 80_000);
});

test("the cheapest point is the minimum of a turn-by-turn bill", () => {
	const [fixedTokens, summaryTokens, keep] = [5000, 3000, 8000];
	for (const tokensPerTurn of [1500, 4000]) {
		const billPerTurn = (trigger) => {
			const floor = fixedTokens + summaryTokens + keep;
			let [bill, turns, size] = [0, 0, floor];
			for (; size < trigger; size += tokensPerTurn, turns++) bill += size * prices.cacheRead;
			const rewrite = (summaryTokens + keep) * (prices.cacheWrite - prices.cacheRead);
			return (bill + size * prices.cacheRead + summaryTokens * prices.output + rewrite) / turns;
		};
		const { trigger } = cheapestPoint(prices, { fixedTokens, summaryTokens, tokensPerTurn }, () => keep);
		const best = Math.min(...Array.from({ length: 180 }, (_, at) => billPerTurn(20_000 + at * 1000)));
		assert.ok(billPerTurn(trigger) <= best * 1.005);
	}
});
