import assert from "node:assert/strict";
import { test } from "node:test";
import { failureKindOf, failureOf, windowNamedIn } from "../../src/providers/errors.ts";
import { isKnownToApply } from "../../src/providers/rules.ts";

test("the status decides what kind of fault an error is, and the wording only where there is none", () => {
	const kinds = {
		rateLimit: [
			"429 Too many tokens, slow down",
			"OpenAI API error (429): no",
			"Throttling error: wait",
			"Rate limit exceeded. Try again in 420 ms",
			"You have hit your ChatGPT usage limit (plus plan). Try again in ~3 min.",
			JSON.stringify({
				error: { code: 429, message: "You exceeded your current quota", status: "RESOURCE_EXHAUSTED" },
			}),
			JSON.stringify({
				error: { message: JSON.stringify({ error: { code: 429, message: "Resource exhausted" } }, null, 1) },
			}),
		],
		timeout: [
			"Request timed out.",
			"Request timed out after 450 seconds",
			"408 status code",
			"504 Gateway Timeout",
			"it timed out after 300s of silence",
		],
		badAnswer: ["Provider stopped with: schema_enforcement_failed"],
		outage: [
			"503 down",
			"Summarization failed: 529: {}",
			"501 no",
			"fetch failed",
			"Connection error.",
			"Connection error: no proxy on port 443",
		],
		overflow: ["400 prompt is too long: 250000 tokens > 200000 maximum", "413 status code (no body)"],
		rejection: [
			'400: {"message":"timeout must be under 500"}',
			"401 no key",
			"429 insufficient_quota",
			"upstream request aborted",
			"no 4000",
		],
	};
	for (const [kind, messages] of Object.entries(kinds)) {
		for (const message of messages) assert.equal(failureKindOf(message), kind, message);
	}
});

test("an overflow error gives the window, never the size of the request", () => {
	for (const message of [
		"request (40001 tokens) exceeds the available context size (32768 tokens), try increasing it",
		'{"message":"the request exceeds the available context size","n_prompt_tokens":40001,"n_ctx":32768}',
		"prompt is too long: 40001 tokens > 32768 maximum",
		"This model's maximum context length is 32768 tokens. However, you requested 40001 tokens",
		"Requested token count exceeds the model's maximum context length of 32768 tokens",
		"Input length (40001) exceeds model's maximum context length (32768).",
		"The input token count (40001) exceeds the maximum number of tokens allowed (32768)",
		"This model's maximum prompt length is 32768 but the request contains 40001 tokens",
		"Input length 40001 exceeds the maximum allowed input length of 32,768 tokens.",
		"The input (40001 tokens) is longer than the model's context length (32768 tokens).",
		"prompt token count of 40001 exceeds the limit of 32768",
		"Your request exceeded model token limit: 32768 (requested: 40001)",
		"Prompt has 40001 tokens, but the configured context size is 32768 tokens",
		"Prompt contains 40001 tokens, too large for model with 32768 maximum context length",
		"Range of input length should be [1, 32768]",
	]) {
		assert.equal(windowNamedIn(message), 32_768, message);
	}
	for (const message of ["exceeded max context length by 9000 tokens", "image count exceeds the limit of 20"]) {
		assert.equal(windowNamedIn(message), undefined);
	}
});

test("a fault of ours is not taken for a bad answer", () => {
	assert.equal(failureOf(new TypeError("x is not a function")).kind, "internal");
});

test("an old model's alias is not taken for the newest model", () => {
	const ids = ["claude-sonnet-latest", "claude-3-7-sonnet-latest"];
	assert.deepEqual(
		ids.map((id) => isKnownToApply("boundThinking", { id })),
		[true, false],
	);
});
