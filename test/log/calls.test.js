import assert from "node:assert/strict";
import { test } from "node:test";
import { callInWords } from "../../src/log/calls.ts";

test("a call is named by its path, or else by its short arguments, and never by a text", () => {
	const wordsOf = (args) => callInWords({ name: "tool", args });
	assert.equal(wordsOf({ path: "a.ts", content: "short" }), "tool a.ts");
	assert.equal(
		wordsOf({ issue: 12, state: "closed", body: "one\ntwo", long: "x".repeat(81), labels: ["a"] }),
		"tool issue=12 state=closed",
	);
});
