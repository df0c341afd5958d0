import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../dev/sandbox.ts";
import { TerminalPi } from "../../dev/terminal.ts";
import { gate, HAS_TMUX, stage, work } from "../e2e/support.js";

const skip = !HAS_TMUX && "needs tmux";
const neighbour = `(pi) => pi.on("session_start", (_event, ctx) => ctx.ui.setStatus("git", "main +2"))`;

async function openTerminal(t, options = {}, columns = 100) {
	let terminal;
	t.after(() => terminal.close());
	const staged = await stage(t, { after: [neighbour], ...options });
	terminal = new TerminalPi(staged.sandbox, staged.args, columns, 40);
	await terminal.shows(/~[\d.]+k\/200k/);
	return terminal;
}

test("TUI: a run compacts; the bar shares its line and follows a resize; the report opens and closes", {
	skip,
}, async (t) => {
	const terminal = await openTerminal(t, { settings: { threshold: "lots" } });
	await terminal.shows(/threshold is "lots"/);
	terminal.submit(work(20, 6400));
	await terminal.shows(/done[\s\S]*\[[█│░]{12,19}» \d+% of 30k\] [\d.]+k\/200k, [\d.]+k to compaction main \+2/);
	terminal.resize(42, 40);
	await terminal.shows(/^\[\d+%\] \d+k\/200k, [\d.]+k to compaction main/m);

	terminal.type("/auto-compact sta");
	await terminal.shows(/→ status/);
	terminal.press("Tab");
	terminal.press("Enter");
	await terminal.shows(/System prompt[\s\S]*Past +3\dk→[\d.]+k [\d.]+s[\s\S]*Esc closes/);
	terminal.press("Escape");
	await terminal.shows(/^(?![\s\S]*Esc closes)/);
});

test("TUI: Esc ends the wait", { skip }, async (t) => {
	const terminal = await openTerminal(t, { settings: { mode: "blocking" }, summary: gate() });
	terminal.submit(work(20));
	await terminal.shows(/compacting for [1-9]\d*s/);
	terminal.press("Escape");
	await terminal.shows(/3\dk\/200k, compaction due/);
});

test("TUI: a summary that ends while Pi is idle leaves the screen alone until the next prompt", { skip }, async (t) => {
	const summary = gate();
	const terminal = await openTerminal(t, { piSettings: { compaction: { keepRecentTokens: 4000 } }, summary });
	terminal.submit(work(16));
	const chatOn = (screen) => screen.slice(0, screen.lastIndexOf("done"));
	const before = await terminal.shows(/done[\s\S]*k\/200k, summarising/);
	summary.open();
	assert.equal(chatOn(await terminal.shows(/k\/200k, compacts at next prompt/)), chatOn(before));
	terminal.submit("say hi");
	await terminal.shows(/Compacted 3\dk → ~/);
});

test("TUI: in idle mode Pi compacts as soon as the run has ended", { skip }, async (t) => {
	const terminal = await openTerminal(t, {
		settings: { mode: "idle" },
		piSettings: { compaction: { keepRecentTokens: 4000 } },
	});
	terminal.submit(work(16));
	await terminal.shows(/Compacted 3\dk → ~[\s\S]*~[\d.]+k\/200k/);
});

test("TUI: a summary that ends during a ! command leaves its output on the screen", { skip }, async (t) => {
	const summary = gate();
	const terminal = await openTerminal(t, { summary });
	terminal.submit(work(16));
	await terminal.shows(/done[\s\S]*summarising/);
	terminal.submit("!echo $((6*7)); until [ -e go ]; do sleep 0.1; done; echo $((6*9))");
	await terminal.shows(/^ *42$/m);
	summary.open();
	await terminal.shows(/200k, compacts at next prompt/);
	terminal.sandbox.write("project/go", "");
	await terminal.shows(/^ *54$/m);
});

test("without a terminal the demo prints the bar's progress through a compaction, and exits", () => {
	const { stdout, status } = spawnSync(process.execPath, [join(ROOT, "dev/demo.ts")], { encoding: "utf8" });
	assert.equal(status, 0);
	assert.match(stdout, /^\[█░+│░+ <?1%\] ~[\s\S]*summarising[\s\S]*Compacted \d+k → ~\d+k/);
});

for (const [columns, theme] of [
	[40, "light"],
	[120, "dark"],
]) {
	test(`TUI: at ${columns} columns a summary is read and corrected, a hit opened, and a setting changed`, {
		skip,
	}, async (t) => {
		const piSettings = { theme };
		const summary = () => ({
			text: `## Goal\n**Bold** aim\n## Next Steps\n${Array.from({ length: 40 }, (_, at) => `- step ${at}`).join("\n")}`,
		});
		const terminal = await openTerminal(t, { piSettings, summary, models: [{ id: "main" }, { id: "tiny" }] }, columns);
		await terminal.shows(/\[Extensions\][^─]*pi-early-compact/);
		const leave = async () => {
			terminal.press("Escape");
			await terminal.shows(/^(?![\s\S]*Esc (closes|goes))/);
		};
		terminal.submit(work(18));
		await terminal.shows(/done/);
		terminal.submit("/auto-compact summary");
		await terminal.shows(/The current summary\nGoal\s+Bold aim/);
		terminal.press("PageDown");
		await terminal.shows(/Removed: 1\d messages/);
		await leave();

		terminal.submit("/auto-compact edit");
		await terminal.shows(/Correct the summary/);
		terminal.submit(" and port 7001");
		await terminal.shows(/The corrected summary applies/);

		terminal.submit("/auto-compact recall call_3_0");
		await terminal.shows(/→ 1\. work chars=6400, \d+ turns[\s\S]*Enter opens/);
		terminal.press("Enter");
		await terminal.shows(/PgDn/);
		terminal.press("Escape");
		await terminal.shows(/Enter opens/);
		await leave();

		terminal.submit("/auto-compact settings");
		await terminal.shows(/Compacts at 30k[\s\S]*maxTokens +30k/);
		for (const key of ["Down", "Down", "Enter"]) terminal.press(key);
		terminal.type("60k");
		await terminal.shows(/Compacts at 60k[\s\S]*> 60k/);
		for (const key of ["Enter", "Down", "Down", "Enter"]) terminal.press(key);
		terminal.submit("tiny");
		await terminal.shows(/summaryModel +scripted\/tin/);
		for (const key of ["Down", "Down", "Down", "Enter", "Enter"]) terminal.press(key);
		await terminal.shows(/summaryModel[\s\S]*Rarely needed[\s\S]*mode +blocking/);
		await leave();
		terminal.submit("/auto-compact save");
		await terminal.shows(
			/cap\s+is\s+now\s+60k,\s+summaryModel\s+is\s+now\s+scripted\/tiny\s+and\s+mode\s+is\s+now\s+blocking/,
		);
	});
}

test("TUI: where another extension's footer hides the bar, the report says how to get it back", { skip }, async (t) => {
	const footer = `(pi) => pi.on("session_start", (_event, ctx) => ctx.ui.setFooter(() => ({ render: () => ["their footer"], invalidate() {} })))`;
	let terminal;
	t.after(() => terminal.close());
	const { sandbox, args } = await stage(t, { after: [footer] });
	terminal = new TerminalPi(sandbox, args, 100, 40);
	assert.doesNotMatch(await terminal.shows(/their footer/), /to compaction/);
	terminal.submit("/auto-compact status");
	const [, command] = /hides the bar, type (.*)\./.exec(await terminal.shows(/Esc closes/));
	terminal.press("Escape");
	await terminal.shows(/^(?![\s\S]*Esc closes)/);
	terminal.submit(command);
	await terminal.shows(/k to compaction[\s\S]*their footer/);
});
