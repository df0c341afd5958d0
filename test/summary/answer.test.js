import assert from "node:assert/strict";
import { test } from "node:test";
import { checkedSummary, rejectCopy } from "../../src/summary/answer.ts";
import { instructionFor } from "../../src/summary/notes.ts";

test("takes Pi's format, other heading styles, and a summary that mentions a refusal", () => {
	for (const text of [
		"## Goal\nx\n## Progress\ny",
		"**Ziel**\nx\n**Stand**\ny",
		"## Goal\nI cannot log in: fix it\n## Progress\ny",
	]) {
		assert.equal(checkedSummary(text, 12_000), text);
	}
});

test("rejects empty answers, bare headings, and refusals in any language", () => {
	for (const [text, cause] of [
		["", /empty/],
		["## Goal\n## Progress\n-", /empty/],
		[`I can’t summarise that. ${"Because. ".repeat(80)}`, /refused/],
		["申し訳ありませんが、お手伝いできません。", /no summary/],
	]) {
		assert.throws(() => checkedSummary(text, 12_000), cause);
	}
});
const GOOD = "## Goal\nFix the parser.\n\n## Progress\n- The lexer is done.";
const pad = (text) =>
	`${text}\n${Array.from({ length: 20 }, (_, at) => `Point number ${at} goes with the user.`).join("\n")}`;

test("takes any headings and any language, and prose that is long enough for what was asked", () => {
	for (const text of [
		"## State\nThe lexer works.\n## Open questions\nWhich parser will we use?",
		"- one\n- two\n- three",
	]) {
		assert.equal(checkedSummary(text, 12_000), text);
	}
	const prose = pad("Der Parser soll repariert werden.");
	assert.equal(checkedSummary(prose, 4000), prose);
	assert.throws(() => checkedSummary(prose, 12_000), /no summary/);
	assert.throws(() => checkedSummary("Sure! I will now read the next file.", 100), /no summary/);
});

test("rejects what small models produce in place of a summary", () => {
	for (const [text, cause] of [
		[pad("<tool_call><function=bash><parameter=command>ls</parameter></function></tool_call>"), /tool call/],
		[`${GOOD}\n<tool_call>\n{"name": "read"}\n</tool_call>`, /tool call/],
		[pad('[TOOL_CALLS]read[ARGS]{"path": "a"}'), /tool call/],
		[pad('{"name": "bash", "arguments": {"command": "ls"}}'), /tool call/],
		[pad("<｜tool▁calls▁begin｜>read"), /tool call/],
		[pad("<minimax:tool_call>"), /tool call/],
		[pad('[Assistant tool calls]: read(path="a.ts")'), /repeated the request/],
		[`Pause the task. This conversation is about to be shortened.\n${GOOD}`, /repeated the request/],
		...[false, true].map((isBrief) => [instructionFor({ chars: 3000, isBrief, focus: "" }), /repeated the request/]),
		[
			"## Goal\n[What is the user trying to accomplish?]\n## Progress\n- [x] [Completed tasks/changes]\n- (none)",
			/empty/,
		],
		[`${GOOD}\n${"- Read the file again\n".repeat(30)}`, /repeating itself/],
		["# Fix the parser", /empty/],
		["# Summary\nDone.", /no summary/],
		["```ts\n// Goal:\n## Goal\n## Progress\nconst a = 1;\n```", /no summary/],
		[pad("The user wants the tests green. Let me run them now."), /no summary/],
		[`<think>\n${GOOD}`, /never finished/],
		[`<think>\n${GOOD}\n</think>`, /empty/],
	]) {
		assert.throws(() => checkedSummary(text, 12_000), cause, text);
	}
});

test("strips reasoning and a fence from around a summary, and nothing from within", () => {
	for (const text of [
		`<think>\nA draft:\n## Goal\nWrong.\n</think>\n\n${GOOD}`,
		`I should sum up.\n</think>\n\n${GOOD}`,
		`[THINK]Hm.[/THINK]${GOOD}`,
		`<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>${GOOD}`,
		`\`\`\`markdown\n${GOOD}\n\`\`\``,
	]) {
		assert.equal(checkedSummary(text, 12_000), GOOD);
	}
	for (const more of ["- Strip `<tool_call>` and </think>\n- from replies", "```\n<tool_call>\n[User]: hi\n```"]) {
		assert.equal(checkedSummary(`${GOOD}\n${more}`, 12_000), `${GOOD}\n${more}`);
	}
	assert.ok(checkedSummary("## 目标\n修复解析器。\n## 进展\n词法分析已完成。", 12_000));
});

/** Shortened answers of SmolLM2-1.7B-Instruct. */
const REAL = {
	headingsFirst:
		"## Goal\n## Constraints & Preferences\n## Progress\n\n## Goal\nThe goal is to resolve the checkout test flakiness.\n\n## Constraints & Preferences\nThe checkout test is flaky because the dudotun worker starts too late.",
	placeholders:
		"# Context Needed to Continue\n- [Key decisions and work completed in these messages]\n\n# Original Request\n[What did the user ask for?]",
	echo: "## Goal\nThe user wants to fix the checkout test.\n\n## Critical Context\n- None\n</previous-summary>\n\nThe messages above are NEW conversation messages to incorporate into the existing summary provided in <previous-summary> tags.",
	loop: `## Goal\nThe user wants to fix the checkout test.\n${"## Critical Context\nThe user is working on fixing the checkout test.\n".repeat(14)}`,
	sections: "\n\n<earlier-user-messages>\n<said>Option 3.</said>\n</earlier-user-messages>",
};

test("a small model's summary passes, and its placeholders, echoes, loops and copies do not", () => {
	assert.equal(checkedSummary(REAL.headingsFirst, 12_000), REAL.headingsFirst);
	assert.throws(() => checkedSummary(REAL.placeholders, 12_000), /empty/);
	assert.throws(() => checkedSummary(REAL.echo, 12_000), /repeated the request/);
	assert.throws(() => checkedSummary(REAL.loop, 12_000), /repeating itself/);

	const previous = REAL.headingsFirst + REAL.sections;
	assert.throws(() => rejectCopy(REAL.headingsFirst, previous), /copied the last summary/);
	assert.doesNotThrow(() => rejectCopy(`${REAL.headingsFirst}\nThe payout test passes.${REAL.sections}`, previous));
});

test("one sentence under every heading is a loop, but a few headings may say the same", () => {
	const under = (texts) => texts.map((text, at) => `## Part ${at}\n${text}`).join("\n\n");
	const same = (length) => Array(length).fill("The conversation is about to be shortened.");
	for (const length of [6, 9]) assert.throws(() => checkedSummary(under(same(length)), 400), /repeating itself/);
	assert.ok(checkedSummary(under(["Fix the parser.", "The lexer is done.", ...same(7)]), 400));
});

test("good notes may quote a line that looks like a call or a transcript", () => {
	for (const line of ['{"name": "alice", "id": 7}', "[User]: hello"]) {
		assert.equal(checkedSummary(`${GOOD}\n${line}`, 12_000), `${GOOD}\n${line}`);
	}
});
