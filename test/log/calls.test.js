import assert from "node:assert/strict";
import { test } from "node:test";
import { callInWords, callsBehind } from "../../src/log/calls.ts";

test("a writer's arguments, and those of a script's call, stay unnamed", () => {
	const args = { text: "KEY=1" };
	const nestedCalls = { calls: [{ name: "post", arguments: args, status: "ok" }] };
	const [nested] = callsBehind({ toolName: "codemode", content: [], nestedCalls }, undefined);
	assert.deepEqual([callInWords({ name: "write_note", args }), callInWords(nested)], ["write_note", "post"]);
});

test("a call is named by its path, or else by its short arguments, and never by a text", () => {
	const wordsOf = (args) => callInWords({ name: "tool", args });
	assert.equal(wordsOf({ path: "a.ts", content: "short" }), "tool a.ts");
	assert.equal(
		wordsOf({ issue: 12, state: "closed", body: "one\ntwo", long: "x".repeat(41), labels: ["a"] }),
		"tool issue=12 state=closed",
	);
});
