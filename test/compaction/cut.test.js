import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { findCutPoint } from "../../src/compaction/cut.ts";
import { SEEDED } from "../branch.js";

const ROLES = { s: "compactionSummary", u: "user", a: "assistant", r: "toolResult", c: "custom" };
const cutOf = (letters, keep) =>
	findCutPoint(
		[...letters].map((letter) => ({ message: { role: ROLES[letter] } })),
		keep,
		() => 1,
	);

test("keeps as much as fits, and the last reply even when that does not", () => {
	assert.equal(cutOf("uararar", 4), 3);
	assert.equal(cutOf("uararar", 3), 5);
	assert.equal(cutOf("uararrru", 0), 3);
});

test("finds nothing to cut in a short history, or behind a summary alone", () => {
	for (const [letters, keep] of [
		["uarar", 5],
		["sar", 0],
		["uu", 0],
		["", 0],
	])
		assert.equal(cutOf(letters, keep), undefined);
});

test("never parts a result from its call", async () => {
	const turns = fc.array(fc.constantFrom("u", "c", "a", "ar", "arr", "arcr"), { maxLength: 12 });
	const property = fc.property(turns, fc.nat(20), (drawn, keep) => {
		const letters = drawn.join("");
		const cut = cutOf(letters, keep);
		assert.ok(cut === undefined || (cut > 0 && /^[uc]*a/.test(letters.slice(cut))));
	});
	await fc.assert(property, SEEDED);
});
