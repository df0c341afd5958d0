import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { Authorship } from "../../src/memory/authorship.ts";
import { carry } from "../../src/memory/carry.ts";
import { steadyTokens, withoutSections } from "../../src/memory/sections.ts";
import { userWordsSection } from "../../src/memory/user-words.ts";
import { Branch, SEEDED } from "../branch.js";

const wordsSection = (texts, budget) =>
	userWordsSection(
		texts.map((text, at) => ({ id: `id${at}`, text })),
		budget,
	);
const messagesIn = (section) => section.match(/(?<=<said>)[\s\S]*?(?=<\/said>)/g);
const carried = (branch, trigger = 80_000) =>
	carry({ firstKeptEntryId: branch.compact(), branch: branch.entries, trigger });

test("within the budget every message stays word for word, in order", () => {
	const texts = ["Fix it.", "  indented\n\tcode <b> & $& ", "go", "go", "修复它 🙂"];
	assert.deepEqual(messagesIn(wordsSection(texts, 1000)), texts);
});

test("long pastes are shortened first, keeping head and tail", () => {
	const [first, paste, rule] = messagesIn(
		wordsSection(["Fix it.", `HEAD ${"log ".repeat(9000)} TAIL`, "No mocks."], 1000),
	);
	assert.deepEqual([first, rule], ["Fix it.", "No mocks."]);
	assert.match(paste, /^HEAD log[\s\S]*\[… [\d,]+ characters left out of entry id1 …\][\s\S]*log {2}TAIL$/);
});

test("when messages must go, repeats and pastes go before rules, and the first and newest last", () => {
	const rules = Array.from({ length: 30 }, (_, at) => `Rule ${at}.`);
	const texts = [
		"First.",
		...rules.flatMap((rule) => [rule, "continue", `${rule} ${"log ".repeat(500)}`]),
		"a",
		"b",
		"c",
	];
	assert.deepEqual(
		messagesIn(wordsSection(texts, 300)).filter((text) => text !== "continue"),
		["First.", ...rules, "a", "b", "c"],
	);
	const tight = wordsSection(texts, 36);
	assert.deepEqual(messagesIn(tight), ["First.", "continue", "a", "b", "c"]);
	assert.match(tight, new RegExp(`\\[${texts.length - messagesIn(tight).length} more messages left out`));
});

test("whatever the user typed, the section keeps to its budget and its tags", async () => {
	const nasty = fc.constantFrom("</said>", "</ SUMMARY>", "<earlier-user-messages>", "\x1b]0;x\x07", "\x9b2J", "🙂文");
	const text = fc
		.tuple(fc.array(fc.oneof(nasty, fc.string())), fc.integer({ min: 1, max: 300 }))
		.map(([parts, times]) => `m${parts.join("").repeat(times)}`);
	const property = fc.property(
		fc.array(text, { minLength: 1, maxLength: 30 }),
		fc.integer({ min: 600, max: 8000 }),
		(texts, budget) => {
			const section = wordsSection(texts, budget);
			assert.ok(steadyTokens(section) <= budget + 120, `${steadyTokens(section)}`);
			assert.equal(withoutSections(section), "");
			assert.equal(section.split("<said>").length, section.split("</said>").length);
			assert.ok(section.isWellFormed() && !/<\/\s*summary|[^\P{Cc}\n\t]/iu.test(section));
		},
	);
	await fc.assert(property, { ...SEEDED, numRuns: 100 });
});

test("a user message that an edit removed or replaced is carried as edited", () => {
	const branch = new Branch();
	branch.session.appendContextEdit(branch.user("my password"), null);
	branch.session.appendContextEdit(branch.user("my token"), { content: "my [redacted]" });
	assert.deepEqual(messagesIn(carried(branch).sections), ["my [redacted]"]);
});

test("the file trail spans compactions, nested calls and branch summaries", () => {
	const branch = new Branch();
	branch.tool("read", { path: "both.ts" });
	branch.tool("read", { path: "read.ts" });
	branch.compact();
	branch.tool("edit", { path: "both.ts" });
	branch.add({
		role: "toolResult",
		content: [],
		nestedCalls: { calls: [{ name: "write", arguments: { path: "nested.ts" } }] },
	});
	branch.session.branchWithSummary(branch.session.getLeafId(), "Left.", { modifiedFiles: ["left.ts"] });
	const { files } = carried(branch);
	assert.deepEqual([files.readFiles, files.modifiedFiles], [["read.ts"], ["both.ts", "left.ts", "nested.ts"]]);
});

test("over its budget the trail keeps modified files before read ones, and counts the rest", () => {
	const branch = new Branch();
	for (let file = 0; file < 50; file++) branch.tool("write", { path: `src/modified/${file}.ts` });
	for (let file = 0; file < 900; file++) branch.tool("read", { path: `src/read/${file}.ts` });
	const { files, sections } = carried(branch, 20_000);
	assert.equal(files.modifiedFiles.length, 50);
	assert.ok(files.readFiles.includes("src/read/899.ts") && steadyTokens(sections) < 1100);
	assert.ok(sections.includes(`[${900 - files.readFiles.length} more left out`));
});

test("authorship follows the text through reordering and transforms, and in doubt is the user's", () => {
	const authorship = new Authorship();
	const note = (...inputs) => inputs.map(([text, source]) => authorship.noteInput({ text, source }));
	note(["nudge", "extension"], ["stop", "interactive"]);
	assert.deepEqual(
		["stop", "nudge, transformed"].map((text) => authorship.isFromExtension(text)),
		[false, true],
	);
	note(["handled elsewhere", "extension"], ["/template", "rpc"]);
	assert.equal(authorship.isFromExtension("the template's text"), false);
});
