// A pattern that is not linear would take minutes over any one of these.
import assert from "node:assert/strict";
import { test } from "node:test";
import { buildSections } from "../src/carry/carry.ts";
import { pinMessageText, pinRefusal } from "../src/carry/pins.ts";
import { readSections } from "../src/carry/sections.ts";
import { withSections } from "../src/log/tags.ts";
import { failureKindOf, windowNamedIn } from "../src/providers/errors.ts";
import { recall, recalledForModel } from "../src/recall/recall.ts";
import { readOverrides } from "../src/settings/overrides.ts";
import { parseSettings } from "../src/settings/parse.ts";
import { checkedSummary } from "../src/summary/answer.ts";
import { oneLine, printable } from "../src/text.ts";
import { Branch } from "./branch.js";

const UNITS = [
	...[" ", "\n", "\t", "a", "A", "1", "é", "\u0301", "文", "🙂", "\ufffd", "\0"],
	...[".", ",", "-", "*", "#", "_", "/", "?", "[", '"', "`", "<", "< ", "</", "<said ", "<pin>", "- [ ] ", "--- \n"],
	...["\x1b", "\x1b[", "\x1b]", ";", "1;", "<read-files>\n", "</read-files>\n", '<file name="/a">\n', "<think>"],
];
const RUN_CHARS = 150_000;

for (const unit of UNITS) {
	test(`every reader gets through a long run of ${JSON.stringify(unit)}`, () => {
		const run = unit.repeat(RUN_CHARS / unit.length);
		for (const text of [`${run}x!`, `x\x1b[${run}\n!`]) {
			assert.doesNotMatch(printable(text), /[^\P{Cc}\n\t]/u);
			assert.ok(oneLine(text, 80).length <= 80);
			assert.match(pinRefusal(text, []), /at most 2,000/);
			assert.match(pinMessageText({ action: "pin", text }), /<\/pin(-1)?>$/);
			assert.equal(readOverrides(text), undefined);
			const block = {
				threshold: text,
				maxTokens: text,
				summaryModel: `/${text}`,
				compactionInstructions: text,
				[text]: 1,
			};
			const { problems } = parseSettings({ autoCompactPct: { ...block, models: { [text]: { mode: 1 } } } }, ["p/m"]);
			assert.ok(problems.length >= 6);
			assert.equal(failureKindOf(`400 ${text}`), "rejection");
			assert.equal(windowNamedIn(text), undefined);
			assert.throws(() => checkedSummary(text, 1e7));

			const branch = new Branch();
			branch.user(text);
			branch.reply({ content: [{ type: "text", text }] });
			branch.user("yes");
			for (const name of ["bash", "read", "apply_patch", "update_plan"])
				branch.tool(name, name === "read" ? { path: text } : { command: text, plan: text }, `needle ${text}`);
			const sources = { firstKeptEntryId: branch.compact(), view: branch.view, cwd: "/project", systemPrompt: "" };
			const { sections } = buildSections(sources, text, 80_000);
			assert.ok(readSections(withSections(text, sections))["earlier-user-messages"]);
			assert.match(
				recalledForModel(recall(branch.view, "/project", { query: `needle ${run.slice(0, 60)}` })),
				/^\d passages? from/,
			);
			assert.throws(
				() => recall(branch.view, "/project", { query: text.replaceAll(" ", "_").replace(/\s/g, "_") }),
				/at most 1,000/,
			);
		}
	});
}
