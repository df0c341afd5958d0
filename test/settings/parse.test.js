import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { parseSettings } from "../../src/settings/parse.ts";
import { DEFAULTS } from "../../src/settings/schema.ts";
import { SEEDED } from "../branch.js";

const parse = (autoCompactPct, model = "acme/big-1") => parseSettings({ autoCompactPct }, [model]);

test("absent and null settings give the defaults without a word", () => {
	for (const raw of [undefined, null, {}, { threshold: null }]) {
		assert.deepEqual(parse(raw), { settings: DEFAULTS, sources: {}, problems: [], isTriggerChosen: false });
	}
});

test("keys may come in any letter case", () => {
	const { settings, problems } = parseSettings({ AutoCompactPCT: { MAXTOKENS: "80k", show_bar: "false" } }, []);
	assert.deepEqual([settings.maxTokens, settings.showBar, problems], [80_000, false, []]);
});

test("an invalid value names the key, what was found and what is in force", () => {
	const { settings, sources, problems } = parse({ threshold: "lots\x1b[2J" });
	assert.deepEqual([settings, sources, problems.length], [DEFAULTS, {}, 1]);
	assert.match(problems[0], /^autoCompactPct\.threshold is "lots\\u001b\[2J", but it must be .* in use is "40%"\.$/);
	assert.match(parse("40%").problems[0], /autoCompactPct is "40%", but it must be an object/);
});

test("an unknown key suggests the nearest", () => {
	for (const [key, nearest] of Object.entries({
		treshold: "threshold",
		instructions: "compactionInstructions",
		model: "models",
	})) {
		assert.match(parse({ [key]: 1 }).problems[0], new RegExp(`Did you mean "${nearest}"`));
	}
});

test("the most specific model pattern wins, key by key, in whatever order they stand", () => {
	const models = {
		"acme/big-1": { threshold: 0.1 },
		"*": { threshold: 0.5, barWidth: 5, minTokens: 1 },
		"ACME/big-*": { threshold: 0.2, barWidth: 7 },
		"acme/big.1": { minTokens: 2 },
	};
	const pick = (model) => ["threshold", "barWidth", "minTokens"].map((key) => parse({ models }, model).settings[key]);
	assert.deepEqual(pick("acme/big-1"), [0.1, 7, 1]);
	assert.deepEqual(pick("acme/big-2"), [0.2, 7, 1]);
	assert.deepEqual(pick("other/org/big-1"), [0.5, 5, 1]);
	assert.equal(parse({ models: { "big-1": { enabled: false } } }).settings.enabled, false);
});

test("an invalid value for a model leaves the general one in force", () => {
	const { settings, problems } = parse({ threshold: 0.3, models: { "acme/*": { threshold: 400 } } });
	assert.equal(settings.threshold, 0.3);
	assert.match(problems[0], /models\["acme\/\*"\]\.threshold is 400.*in use is "30%"/);
});

test("any JSON gives settings of the right types", async () => {
	const keys = fc.oneof(fc.constantFrom(...Object.keys(DEFAULTS), "models", "__proto__"), fc.string());
	const property = fc.property(fc.dictionary(keys, fc.jsonValue()), (raw) => {
		const { threshold, keepRecentTokens = 0, ...rest } = parse(raw).settings;
		assert.ok(threshold === "auto" || (threshold > 0 && threshold <= 1));
		assert.ok(keepRecentTokens >= 0);
		for (const [name, value] of Object.entries(rest)) assert.equal(typeof value, typeof DEFAULTS[name]);
	});
	await fc.assert(property, SEEDED);
});
