import assert from "node:assert/strict";
import { test } from "node:test";
import { askedChars } from "../../src/summary/notes.ts";

test("the brief try asks for a third, but leaves room for facts, and never asks for more than the first", () => {
	const asked = [12_000, 2400, 1200, 800].map((chars) => askedChars({ chars, isBrief: true, focus: "" }));
	assert.deepEqual(asked, [4000, 1200, 1200, 800]);
});
