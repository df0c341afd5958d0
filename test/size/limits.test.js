import assert from "node:assert/strict";
import { test } from "node:test";
import { CostModel, summaryTokensAt, WORKING_ROOM_TOKENS } from "../../src/costs/model.ts";
import { pricesAt } from "../../src/providers/hosts.ts";
import { launchLayers } from "../../src/settings/overrides.ts";
import { parseSettings } from "../../src/settings/parse.ts";
import { computeLimits } from "../../src/size/limits.ts";

const prices = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
const tiered = {
	window: 1_000_000,
	piLimit: 983_616,
	prices: { ...prices, tiers: [{ inputTokensAbove: 200_000, input: 6 }] },
};
const limits = (autoCompactPct, rest) =>
	computeLimits({
		...parseSettings({ autoCompactPct }, []),
		window: 200_000,
		piLimit: 183_616,
		fixedTokens: 3000,
		prices,
		...rest,
	});

test("by default: 40%, a ceiling at twice that, an eighth kept up to 20k", () => {
	const { trigger, ceiling, keepTokens } = limits({});
	assert.deepEqual([trigger, ceiling, keepTokens], [80_000, 160_000, 10_000]);
	assert.equal(limits({}, { window: 1_000_000, piLimit: undefined }).keepTokens, 20_000);
});

test("the lower of threshold and maxTokens wins, and the flag replaces both", () => {
	assert.equal(limits({ maxTokens: 50_000 }).trigger, 50_000);
	assert.equal(limits({ maxTokens: 90_000 }).trigger, 80_000);
	assert.equal(
		limits({}, parseSettings({ autoCompactPct: { maxTokens: 50_000 } }, [], launchLayers("60%"))).trigger,
		120_000,
	);
});

test("trigger and ceiling stay within Pi's own limit", () => {
	assert.ok(limits({ threshold: 0.8 }).ceiling < 183_616);
	const { trigger, ceiling, chosen } = limits({ threshold: 0.95 });
	assert.deepEqual([trigger, ceiling, chosen], [183_616, 183_616, 190_000]);
});

test("a price tier bounds a threshold that the user has not set, which a cap never raises", () => {
	const fast = { ...tiered, sessionStats: { fixedTokens: 3000, tokensPerTurn: 900_000 } };
	for (const { trigger, ceiling } of [limits({}, tiered), limits({ threshold: "auto" }, fast)]) {
		assert.ok(trigger > 150_000 && ceiling < 200_000);
	}
	assert.equal(limits({ threshold: 0.4 }, tiered).trigger, 400_000);
	assert.equal(limits({ maxTokens: "300k" }, tiered).trigger, limits({}, tiered).trigger);
});

test("the ceiling stays under a price tier wherever the trigger leaves room for a summary", () => {
	const ceilings = ["80k", "150k", "190k", "400k"].map((threshold) => limits({ threshold }, tiered).ceiling);
	assert.deepEqual(ceilings, [160_000, 196_000, 380_000, 800_000]);
	assert.equal(limits({}, tiered).trigger, 156_800);
});

test("a default trigger that a loop has raised keeps its ceiling under a tier that it has not passed", () => {
	const ceilingAt = (trigger) => limits({}, { ...tiered, raise: { trigger, why: "loop" } }).ceiling;
	assert.deepEqual([ceilingAt(170_000), ceilingAt(320_000)], [196_000, 640_000]);
});

test("auto lies between 60k and Pi's limit, leaves the working room, and needs prices", () => {
	const auto = (sessionStats, rest) =>
		limits({ threshold: "auto" }, { sessionStats: { fixedTokens: 3000, ...sessionStats }, ...rest });
	assert.equal(auto({ tokensPerTurn: 900_000 }).trigger, 183_616);
	assert.equal(auto({ tokensPerTurn: 10 }).trigger, 60_000);
	assert.equal(auto({ tokensPerTurn: 10 }, { window: 128_000, piLimit: undefined }).trigger, 51_200);
	assert.ok(auto({ tokensPerTurn: 10, fixedTokens: 40_000 }).trigger >= 44_000 + WORKING_ROOM_TOKENS);
	assert.equal(auto({}, { prices: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }).trigger, 80_000);
});

test("auto compacts later where more is read again, and where a write costs more", () => {
	const auto = (rereadTokens, cost = prices) =>
		limits(
			{ threshold: "auto" },
			{ window: 1e6, prices: cost, sessionStats: { fixedTokens: 3000, tokensPerTurn: 9000, rereadTokens } },
		).trigger;
	assert.equal(auto(undefined), auto(13_000));
	assert.ok(auto(0) < auto(13_000) && auto(13_000) < auto(40_000));
	assert.ok(auto(13_000, pricesAt({ cost: prices }, "long")) > auto(13_000));
});

test("a price tier too low for a workable trigger is passed over", () => {
	const under = (...sizes) =>
		limits(
			{},
			{ ...tiered, prices: { ...prices, tiers: sizes.map((inputTokensAbove) => ({ inputTokensAbove, input: 6 })) } },
		).trigger;
	assert.deepEqual([under(32_000), under(32_000, 128_000), under(100_000)], [400_000, 100_352, 78_400]);
});

test("afterBreak is off unless it is set or the threshold is auto", () => {
	const sizes = [{}, { afterBreak: "100k" }, { threshold: "auto", afterBreak: false }].map(
		(block) => limits(block).afterBreak,
	);
	assert.deepEqual(sizes, [Infinity, 100_000, Infinity]);
	const { afterBreak, trigger, sizeAfterCompaction } = limits({ threshold: "auto" });
	assert.ok(afterBreak > sizeAfterCompaction && afterBreak < trigger);
});

test("the cheapest point is near the minimum of a turn-by-turn bill", () => {
	const [fixedTokens, keep] = [5000, 8000];
	const rereadTokens = 13_000;
	for (const tokensPerTurn of [3000, 6000]) {
		const { trigger } = new CostModel(prices, { fixedTokens, tokensPerTurn }, () => keep).cheapestWithin(0, Infinity);
		const summaryTokens = summaryTokensAt(trigger);
		const billPerTurn = (trigger) => {
			const sizeAfterCompaction = fixedTokens + summaryTokens + keep;
			let [bill, turns, size] = [rereadTokens * prices.cacheWrite, 0, sizeAfterCompaction + rereadTokens];
			for (; size < trigger; size += tokensPerTurn, turns++) bill += size * prices.cacheRead;
			const rewrite = (summaryTokens + keep) * (prices.cacheWrite - prices.cacheRead);
			return (bill + size * prices.cacheRead + summaryTokens * prices.output + rewrite) / turns;
		};
		const best = Math.min(...Array.from({ length: 180 }, (_, at) => billPerTurn(30_000 + at * 1000)));
		assert.ok(billPerTurn(trigger) <= best * 1.05);
	}
});

test("a tier at the same prices lowers nothing", () => {
	assert.equal(
		limits({}, { ...tiered, prices: { ...prices, tiers: [{ ...prices, inputTokensAbove: 200_000 }] } }).trigger,
		400_000,
	);
});

test("the default rises only where that is clearly cheaper, never past a cap or Pi's limit, and never for a free model", () => {
	const at = (window, fixedTokens, settings = {}, rest = {}) =>
		limits(settings, { window, piLimit: window - 16_384, fixedTokens, ...rest });
	assert.deepEqual(
		[at(200_000, 20_000).trigger, at(128_000, 3000).trigger, at(1e6, 31_000).trigger],
		[80_000, 51_200, 400_000],
	);
	assert.ok(at(128_000, 12_000, { threshold: "auto" }).trigger > 51_200);
	assert.equal(at(128_000, 12_000).trigger, 51_200, "a later trigger would be only a little cheaper");
	const raised = at(128_000, 20_000);
	assert.ok(raised.trigger > 60_000 && raised.decidedBy === "workingRoom" && raised.startAt === raised.trigger);
	assert.ok(at(128_000, 20_000, { threshold: "auto" }).trigger > 51_200);
	assert.deepEqual([at(64_000, 20_000).chosen, at(128_000, 20_000, { maxTokens: "55k" }).trigger], [47_616, 55_000]);
	assert.equal(at(128_000, 20_000, { maxTokens: "48k" }).startAt, 42_000, "a cap has its head start, as ever");
	assert.equal(at(128_000, 20_000, { threshold: "40%" }).trigger, 51_200);
	assert.equal(at(128_000, 20_000, {}, { prices: undefined }).trigger, 51_200);
});

test("auto keeps 2k unless told otherwise, and takes a head start only near the ceiling", () => {
	const auto = limits({ threshold: "auto" });
	assert.deepEqual([auto.keepTokens, auto.startAt], [2000, auto.trigger]);
	assert.equal(limits({ threshold: "auto" }, { userPiKeep: 9000 }).keepTokens, 9000);
	const cramped = limits({ threshold: "auto" }, { window: 64_000, piLimit: 47_616 });
	assert.ok(cramped.startAt < cramped.trigger);
});
