import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { BranchFollower } from "../../src/size/meter.ts";
import { Branch, SEEDED, usage } from "../branch.js";

const meterOf = (branch) => new BranchFollower(branch.session).sync();
const assertWithin = (actual, expected, slack) => assert.ok(Math.abs(actual - expected) <= slack, `${actual}`);

test("the figure is the last good reply's input, cache and output", () => {
	const branch = new Branch();
	branch.user("hello");
	assert.ok(meterOf(branch).isEstimate);
	branch.reply({ usage: { ...usage(100, 20, 3000), cacheWrite: 400 } });
	branch.reply({ usage: usage(9), stopReason: "error" });
	branch.reply({ usage: usage(9), stopReason: "aborted" });
	assert.deepEqual([meterOf(branch).tokens, meterOf(branch).isEstimate], [3520, false]);
});

test("a provider that counts by length is followed, and implausible samples ignored", () => {
	const branch = new Branch();
	let input = 1000;
	for (let turn = 1; turn <= 60; turn++) {
		const chars = (turn * 977) % 5000;
		branch.tool("read", {}, "word ".repeat(1000).slice(0, chars), { usage: usage(input, 10) });
		input += turn === 50 ? -3000 : 10 + chars / 2;
	}
	branch.tool("read", {}, "word ".repeat(2000), { usage: usage(input, 10) });
	assertWithin(meterOf(branch).tokens - input, 5000, 150);
});

test("an underestimated summary is not booked as system prompt", () => {
	const branch = new Branch();
	branch.add({ role: "system", content: "word ".repeat(1000) });
	branch.user("go");
	branch.reply({ usage: usage(900, 10) });
	const before = meterOf(branch).fixedTokens;
	branch.compact("word ".repeat(5000));
	branch.user("go on");
	branch.reply({ usage: usage(900 + 7500, 10) });
	assertWithin(meterOf(branch).fixedTokens, before, 20);
	assertWithin(meterOf(branch).summaryTokens, 7500, 100);
});

test("reasoning that is billed and never sent back is not in the figure", () => {
	const branch = new Branch();
	branch.user("go");
	branch.tool("read", {}, "ok", { usage: { ...usage(1000, 30_010), reasoning: 30_000 } });
	assertWithin(meterOf(branch).tokens, 1020, 20);
});

test("kept messages count at their measured size after a compaction, however dense they are", () => {
	const branch = new Branch();
	branch.add({ role: "system", content: "x".repeat(4000) });
	let input = 1000;
	for (let turn = 0; turn < 20; turn++, input += 1010)
		branch.tool("read", {}, "x".repeat(4000), { usage: usage(input, 10) });
	const kept = branch.user("now the Chinese file");
	branch.tool("read", {}, "文".repeat(4000), { usage: usage(input, 10) });
	branch.reply({ usage: usage(input + 4010, 10) });
	branch.session.appendCompaction("Short.", kept, 0);
	assertWithin(meterOf(branch).tokens, 5030, 100);
	assert.ok(meterOf(branch).isEstimate);
});

test("an edit takes what it removed off the figure, and makes it an estimate", () => {
	const branch = new Branch();
	const result = branch.tool("read", {}, "a word, ".repeat(1000), { usage: usage(1000, 10) });
	branch.reply({ usage: usage(4010, 10) });
	branch.session.appendContextEdit(result, { content: "gone" });
	assertWithin(meterOf(branch).tokens, 1020, 30);
	assert.ok(meterOf(branch).isEstimate);
});

test("followed step by step or read at once, the meter holds Pi's own projection", async () => {
	const steps = fc.array(fc.tuple(fc.constantFrom("user", "tool", "compact", "edit", "omit", "tree"), fc.nat(5000)), {
		maxLength: 30,
	});
	const property = fc.property(steps, (drawn) => {
		const branch = new Branch();
		const follower = new BranchFollower(branch.session);
		branch.user("start");
		for (const [kind, n] of drawn) {
			const messages = branch.entries.filter((entry) => entry.type === "message");
			const { id } = messages[n % messages.length];
			if (kind === "user") branch.user("x".repeat(n));
			if (kind === "tool") branch.tool("read", {}, "x".repeat(n), { usage: usage(n * 3, 5) });
			if (kind === "compact") branch.session.appendCompaction("Summary.", n % 7 ? id : "unknown", 0);
			if (kind === "edit" || kind === "omit")
				branch.session.appendContextEdit(id, kind === "edit" ? { content: "e" } : null);
			if (kind === "tree") branch.session.branch(id);
			follower.sync();
		}
		const meter = follower.sync();
		const projected = branch.session.buildSessionProjection().entries.filter((entry) => entry.messages.length > 0);
		assert.deepEqual(
			meter.view.context.items.map((item) => item.id),
			projected.map((entry) => entry.sourceEntry.id),
		);
		assert.equal(meter.tokens, meterOf(branch).tokens);
		assert.ok(meter.tokens >= 0);
	});
	await fc.assert(property, SEEDED);
});

test("a window that an overflow named holds until a larger request succeeds", () => {
	const branch = new Branch();
	branch.reply({ stopReason: "error", errorMessage: "prompt is too long: 40000 tokens > 32000 maximum" });
	branch.reply({ usage: usage(31_000) });
	const model = { provider: "p", id: "m", contextWindow: 200_000 };
	assert.equal(meterOf(branch).view.quirks.windowOf(model), 32_000);
	branch.reply({ usage: usage(33_000) });
	assert.equal(meterOf(branch).view.quirks.windowOf(model), 200_000);
});

test("of the lessons that earlier formats stored, only those count that an error stated", () => {
	const learned = (lesson, more) => {
		const branch = new Branch();
		for (let twice = 0; twice < 2; twice++)
			branch.session.appendCustomEntry("pi-early-compact:lesson", { version: 4, model: "p/m", lesson, ...more });
		const { quirks, damage } = meterOf(branch).view;
		assert.deepEqual(
			[quirks.windowOf({ provider: "p", id: "m", contextWindow: 200_000 }), damage],
			[200_000, undefined],
		);
		return quirks.inWords().length;
	};
	const guesses = ["cutsPrompts", "noCachedRoute", "ignoresInTurn", "noSummaries", "oneAtATime"];
	assert.deepEqual(
		guesses.map((lesson) => learned(lesson, { tokens: 3000 })),
		[0, 0, 0, 0, 0],
	);
	assert.deepEqual([learned("oneAtATime", { isCertain: true }), learned("alternatingRoles")], [1, 1]);
});

test("one odd report does not pass for a huge system prompt, be it the first reply's or the only one", () => {
	for (const inputs of [
		[40_000, 1100, 1200],
		[0, 0, 40_000, 0],
	]) {
		const branch = new Branch();
		branch.add({ role: "system", content: "word ".repeat(1000) });
		for (const input of inputs) branch.tool("read", {}, "word ".repeat(80), { usage: usage(input, input && 10) });
		assertWithin(meterOf(branch).fixedTokens, 1000, 100);
	}
});
