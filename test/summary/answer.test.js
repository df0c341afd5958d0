import assert from "node:assert/strict";
import { test } from "node:test";
import { checkedSummary } from "../../src/summary/answer.ts";

test("takes Pi's format, other heading styles, and a summary that mentions a refusal", () => {
	for (const text of [
		"## Goal\nx\n## Progress\ny",
		"**Ziel**\nx\n**Stand**\ny",
		"## Goal\nI cannot log in: fix it\n## Progress\ny",
	]) {
		assert.equal(checkedSummary(text, false), text);
	}
});

test("rejects empty answers, bare headings, and refusals in any language", () => {
	for (const [text, cause] of [
		["", /empty/],
		["## Goal\n## Progress\n-", /empty/],
		[`I can’t summarise that. ${"Because. ".repeat(80)}`, /refused/],
		["申し訳ありませんが、お手伝いできません。", /no summary/],
	]) {
		assert.throws(() => checkedSummary(text, true), cause);
	}
});
