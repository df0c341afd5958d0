import assert from "node:assert/strict";
import { test } from "node:test";
import { checkedSummary } from "../../src/summary/answer.ts";
import { isWorthRepeating } from "../../src/summary/cached-route.ts";
import { usage } from "../branch.js";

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

test("long prose passes from the transcript route only", () => {
	const prose = "The user wanted the parser fixed. ".repeat(20).trim();
	assert.equal(checkedSummary(prose, true), prose);
	assert.throws(() => checkedSummary(prose, false), /no summary/);
});

test("a request is repeated only on a known API, while its cache is fresh and the window has room", () => {
	const live = { payload: { messages: [] }, sentAt: 0, reply: { usage: usage(0, 0, 80_000) } };
	const model = { api: "anthropic-messages", contextWindow: 200_000, cost: { input: 3, cacheRead: 0.3 } };
	assert.ok(isWorthRepeating(live, model, 30_000, 60_000));
	assert.ok(!isWorthRepeating(live, model, 30_000, 600_000));
	assert.ok(!isWorthRepeating(live, { ...model, api: "google-generative-ai" }, 30_000, 0));
	assert.ok(!isWorthRepeating(live, { ...model, contextWindow: 82_000 }, 30_000, 0));
});
