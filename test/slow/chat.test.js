// The conversation stays on the screen after a compaction.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { TerminalPi } from "../../dev/terminal.ts";
import { MAX_COMPACTED_ENTRIES_IN_CHAT } from "../../src/ui/chat-limit.ts";
import { Branch } from "../branch.js";
import { call, count, gate, HAS_TMUX, hasSummary, stage, until, work } from "../e2e/support.js";

const skip = !HAS_TMUX && "needs tmux";
const COMPACTED = /Compacted \d+k → ~[\d.]+k/g;

const idleSign = `(pi) => pi.on("agent_settled", (_event, ctx) => ctx.ui.setStatus("a", "idle at " + /\\d+/.exec(JSON.stringify(ctx.sessionManager.getBranch().findLast(({ message }) => message).message.content))))`;

/** Each prompt and each reply has a number, counted through the whole session. */
async function stageChat(t, { piSettings, rows = piSettings?.tuiMode === "regular" ? 30 : 500, ...options } = {}) {
	let [said, terminal] = [0, undefined];
	t.after(() => terminal?.close());
	const staged = await stage(t, {
		agent: (_, usual) => ({ ...usual(), text: `Line-${++said}.` }),
		piSettings: { quietStartup: true, compaction: { keepRecentTokens: 3000 }, ...piSettings },
		settings: { mode: "blocking" },
		before: [idleSign],
		...options,
	});
	const chat = {
		...staged,
		prompt: (turns) => `${work(turns)} Line-${++said}.`,
		async open(...args) {
			terminal?.close();
			// Without scrollback, a tall window shows all there is.
			terminal = new TerminalPi(staged.sandbox, [...staged.args, ...args], 110, rows);
			await terminal.shows(/k\/\d+k, \w/);
			return terminal;
		},
		async work(turns) {
			terminal.submit(chat.prompt(turns));
			const last = said + turns + 1;
			await terminal.shows(new RegExp(`idle at ${last}\\b`));
		},
		/** Waits until the chat has each line once and in order. */
		async isWhole() {
			const expected = Array.from({ length: said }, (_, at) => `Line-${at + 1}.`).join();
			const holds = (screen) => screen.match(/Line-\d+\./g)?.join() === expected && screen;
			return until(() => holds(terminal.history())).catch(() => assert.fail(terminal.history()));
		},
	};
	return chat;
}

const masker = `(pi) => pi.registerMarkdownTransformer((text) => text.replaceAll("hunter2", "*******"))`;

for (const tuiMode of ["regular", "fullscreen"]) {
	test(`${tuiMode}: compactions, an edit and an undo leave the chat as it is, but for a line with both sizes`, {
		skip,
	}, async (t) => {
		const chat = await stageChat(t, { piSettings: { tuiMode }, after: [masker] });
		const terminal = await chat.open();
		terminal.submit("say the key is hunter2");
		await terminal.shows(/idle at 1\b/);
		await chat.work(28);
		const screen = await chat.isWhole();
		assert.deepEqual(
			[screen.match(COMPACTED).length, count(screen, "ompact") - count(screen, "/auto-compact")],
			[2, 3],
		);
		assert.match(screen, /the key is \*{7}/);
		terminal.submit("/auto-compact edit");
		await terminal.shows(/Correct the summary/);
		terminal.submit(" Corrected.");
		await terminal.shows(/corrected summary applies/);
		terminal.submit("/auto-compact undo");
		await terminal.shows(/correction is taken back/);
		terminal.submit("/auto-compact undo");
		await terminal.shows(/is undone/);
		assert.doesNotMatch(await chat.isWhole(), /hunter2/);
	});
}

test("old output can still be expanded, and /compact draws the chat as Pi does", { skip }, async (t) => {
	const chat = await stageChat(t, { piSettings: { tuiMode: "regular" } });
	const terminal = await chat.open();
	terminal.submit(call("bash", { command: "seq -f row-%02g 40" }));
	await terminal.shows(/idle at 2\b/);
	await chat.work(18);
	assert.doesNotMatch(terminal.history(), /row-02/);
	terminal.press("C-o");
	await until(() => /row-02[\s\S]*Compacted/.test(terminal.history()));
	terminal.submit("/compact");
	await until(() => !terminal.history().includes("row-02"));
});

test("a reader who has scrolled up keeps their page", { skip }, async (t) => {
	const held = gate(undefined);
	let turn = 0;
	const agent = async (_, usual) => {
		if (++turn === 10) await held();
		return { ...usual(), text: `Line-${turn}.` };
	};
	const chat = await stageChat(t, { agent, rows: 30, piSettings: { tuiMode: "fullscreen" } });
	const terminal = await chat.open();
	terminal.submit(work(20));
	await until(() => turn === 10);
	await terminal.shows(/Line-9\./);
	for (let pages = 0; pages < 4; pages++) terminal.press("PageUp");
	const page = () =>
		terminal
			.screen()
			.split("\n")
			.slice(0, 15)
			.join("\n")
			.replace(/[^\w\s.-]/g, "");
	await until(() => !/Line-[6-9]/.test(page()));
	await sleep(300);
	const before = page();
	held.open();
	await terminal.shows(/idle at 21\b/);
	assert.ok(hasSummary(chat.model.agentRequests.at(-1)));
	assert.equal(page(), before);
});

for (const [when, prompt, options] of [
	["between two turns", work(20), {}],
	[
		"before a request",
		"say much",
		{
			models: [{ id: "main", contextWindow: 40_000, maxTokens: 4000 }],
			settings: { threshold: 0.9, maxTokens: 0, debounceTurns: 99 },
		},
	],
]) {
	test(`"Working" is on the screen after a compaction ${when}`, { skip }, async (t) => {
		const agent = (request) => (hasSummary(request) ? gate()() : undefined);
		const paste = `(pi) => pi.on("input", ({ text }) => ({ action: "transform", text: text.replace("much", "x ".repeat(20_000)) }))`;
		const piSettings = { compaction: { enabled: false } };
		const chat = await stageChat(t, { ...options, agent, piSettings, rows: 40, before: [paste] });
		const terminal = await chat.open("--auto-compact", "on", work(10), prompt);
		await until(() => chat.model.agentRequests.some(hasSummary));
		await terminal.shows(/Compacted/);
		await sleep(300);
		assert.match(terminal.screen(), /Working/);
	});
}

async function openLongChat(t, options) {
	const chat = await stageChat(t, { piSettings: { tuiMode: "regular" }, ...options });
	const branch = new Branch();
	for (let at = 1; at <= MAX_COMPACTED_ENTRIES_IN_CHAT; at++)
		branch.reply({ content: [{ type: "text", text: `Old-${at}.` }] });
	const lines = [{ ...branch.session.getHeader(), cwd: chat.sandbox.cwd }, ...branch.entries].map(
		(each) => `${JSON.stringify(each)}\n`,
	);
	const terminal = await chat.open(
		"--session",
		chat.sandbox.write("long.jsonl", lines.join("")),
		"--model",
		"scripted/main",
	);
	return { chat, terminal };
}

test("a long compacted chat is drawn anew within a run once no key has been pressed for long", { skip }, async (t) => {
	const clockJump = `(pi) => pi.on("session_compact", () => { const { now } = Date; Date.now = () => now() + 16 * 60000; })`;
	const { chat, terminal } = await openLongChat(t, { before: [idleSign, clockJump] });
	await chat.work(18);
	await until(() => !terminal.history().includes("Old-900."));
	assert.equal(count(terminal.history(), "Line-19."), 1);
});

test("a long compacted chat is drawn anew when the user sends a prompt, and no sooner", { skip }, async (t) => {
	const { chat, terminal } = await openLongChat(t);
	await chat.work(16);
	assert.match(terminal.history(), /Old-900\.[\s\S]*Compacted/);
	await chat.work(0);
	await until(() => !terminal.history().includes("Old-900."));
	assert.equal(count(terminal.history(), "Line-18."), 1);
});
