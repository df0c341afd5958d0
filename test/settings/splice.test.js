import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { DEFAULTS, FIELDS, NAMES, written } from "../../src/settings/schema.ts";
import { withValues } from "../../src/settings/splice.ts";

for (const [name, before, after] of [
	["an empty file", "", '{\n  "autoCompactPct": {\n    "maxTokens": 1\n  }\n}\n'],
	["one line", '{"a":1.50}', '{"a":1.50,"autoCompactPct": {"maxTokens":1}}'],
	[
		"tabs, CRLF and a BOM",
		'\uFEFF{\r\n\t"a": [1,  2]\r\n}',
		'\uFEFF{\r\n\t"a": [1,  2],\r\n\t"autoCompactPct": {\r\n\t\t"maxTokens": 1\r\n\t}\r\n}',
	],
	[
		"the user's spelling, and our name in other places",
		'{\n    "x": {"autoCompactPct": "\\"},"},\n    "AutoCompactPct" : {"max_tokens": 5, "b": 2} ,\n    "z": "\\u00e9"\n}\n',
		'{\n    "x": {"autoCompactPct": "\\"},"},\n    "AutoCompactPct" : {\n        "max_tokens": 1,\n        "b": 2\n    } ,\n    "z": "\\u00e9"\n}\n',
	],
]) {
	test(`saving keeps ${name}`, () => assert.equal(withValues(before, { maxTokens: 1 }), after));
}

test("saving changes our key alone, in any JSON", () => {
	const settings = fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 3 }));
	const property = fc.property(settings, fc.constantFrom(0, 2, "\t"), (others, indent) => {
		const text = JSON.stringify(others, null, indent);
		const twice = withValues(withValues(text, { models: { "p/a-b": { recall: true } } }), { models: { "p/ab": {} } });
		assert.deepEqual(JSON.parse(twice), {
			...JSON.parse(text),
			autoCompactPct: { models: { "p/a-b": { recall: true }, "p/ab": {} } },
		});
	});
	fc.assert(property, { seed: 1, numRuns: 300 });
});

test("every value reads back as it was written", () => {
	const others = [
		["threshold", 0.07],
		["threshold", 0.125],
		["threshold", 1],
		["threshold", 1000],
		["threshold", 80_500],
		["afterBreak", 0],
		["showBar", "widget"],
	];
	for (const [name, value] of [...NAMES.map((each) => [each, DEFAULTS[each]]), ...others]) {
		assert.equal(FIELDS[name].read(written(name, value)), value, name);
	}
});
