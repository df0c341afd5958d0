import assert from "node:assert/strict";
import { test } from "node:test";
import { visibleWidth } from "@earendil-works/pi-tui";
import { Meter } from "../../src/size/meter.ts";
import { PLAIN } from "../../src/ui/bar.ts";
import { contentsOf, sizedItems } from "../../src/ui/report/contents.ts";
import { renderReport } from "../../src/ui/report/render.ts";
import { timelineOf } from "../../src/ui/report/timeline.ts";
import { Branch, usage } from "../branch.js";

function crowdedReport() {
	const branch = new Branch();
	branch.add({ role: "system", content: "x".repeat(6000) });
	for (let turn = 0; turn < 300; turn++) {
		if (turn % 50 === 49 && turn < 280) branch.compact();
		const path = `目录/\x1b[31m${"very-long/".repeat(30)}${turn}`;
		branch.tool(`工具_${turn % 9}`, { path }, "x".repeat(turn * 10), { usage: usage(3000 + (turn % 50) * 900, 80) });
	}
	branch.reply({ content: [{ type: "thinking", thinking: "x".repeat(900) }], usage: usage(51_234, 300) });
	const meter = Meter.of(branch.entries);
	const size = meter.size(200_000, 0, 300);
	const items = sizedItems(meter.view.context.items, meter);
	const remarks = [{ label: "Next", text: "Some words. ".repeat(12) }];
	return {
		model: "p/m",
		size,
		remarks,
		room: { upTo: 80_000, label: "Left to compaction" },
		...contentsOf(items, size),
		...timelineOf(branch.entries),
	};
}
const report = crowdedReport();

test("the parts add up to the bar's figure", () => {
	assert.equal(
		report.parts.reduce((total, part) => total + part.tokens, 0),
		report.size.tokens,
	);
	assert.ok(["Thinking", "Other results"].every((label) => report.parts.some((part) => part.label === label)));
	assert.equal(report.largest.length, 5);
});

test("fits every width from 40 to 200, and lets no escape through", () => {
	for (let columns = 40; columns <= 200; columns++) {
		const plain = renderReport(report, columns, PLAIN);
		const painted = renderReport(report, columns, (_color, text) => `\x1b[32m${text}\x1b[39m`);
		assert.ok(
			[...plain, ...painted].every((line) => visibleWidth(line) <= columns),
			`${columns}`,
		);
		assert.ok(!plain.join().includes("\x1b"));
		assert.equal(plain[1].length, Math.min(columns, 120));
	}
});

test("the picture shows the room that is left", () => {
	const [, picture, ...rest] = renderReport(report, 80, PLAIN);
	assert.equal(picture.replaceAll("·", "").length, Math.round(report.size.tokens / 1000));
	assert.match(rest.join("\n"), /· Left to compaction +2\dk/);
});

test("a stored cause stays text, whoever wrote the session file", () => {
	const data = { version: 3, outcome: "failed", cause: "bad\x1b[2J\nthing" };
	const [{ cause }] = timelineOf([{ type: "custom", id: "a", customType: "pi-early-compact:dropped", data }]).attempts;
	assert.equal(cause, "bad thing");
});
