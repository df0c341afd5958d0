// The conversation stays on the screen after a compaction.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { TerminalPi } from "../../dev/terminal.ts";
import { Branch } from "../branch.js";
import { count, HAS_TMUX, hasSummary, IS_OLDEST_PI, stage, until, work } from "../e2e/support.js";

const skip = !HAS_TMUX && "needs tmux";
const VIEW = "The agent's view begins here";
const header = `(pi) => pi.on("session_start", (_event, ctx) => ctx.ui.setHeader(() => ({ render: () => ["THEIR HEADER"], invalidate() {} })))`;

const idleSign = `(pi) => pi.on("agent_settled", (_event, ctx) => ctx.ui.setStatus("a", "idle at " + /\\d+/.exec(JSON.stringify(ctx.sessionManager.getBranch().findLast(({ message }) => message).message.content))))`;

/** Each prompt and each reply has a number, counted through the whole session. */
async function stageChat(t, { piSettings, ...options } = {}) {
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
		openRpc: staged.open,
		prompt: (turns) => `${work(turns)} Line-${++said}.`,
		async open(...args) {
			terminal?.close();
			// Without scrollback, a tall window shows all there is.
			terminal = new TerminalPi(
				staged.sandbox,
				[...staged.args, ...args],
				110,
				piSettings?.tuiMode === "regular" ? 30 : 400,
			);
			await terminal.shows(/k\/200k \d|k\/200k \w/);
			return terminal;
		},
		async work(turns) {
			terminal.submit(chat.prompt(turns));
			const last = said + turns + 1;
			await terminal.shows(new RegExp(`idle at ${last}\\b`));
		},
		/** Waits until the chat has each line once, in order, and this text once. */
		async isWhole(text = VIEW, upTo = said) {
			const expected = Array.from({ length: upTo }, (_, at) => `Line-${at + 1}.`).join();
			const holds = (screen) => screen.match(/Line-\d+\./g)?.join() === expected && count(screen, text) === 1 && screen;
			return until(() => holds(terminal.history())).catch(() => assert.fail(`${text}\n${terminal.history()}`));
		},
	};
	return chat;
}

function entriesIn({ agentDir }) {
	const [file] = readdirSync(agentDir, { recursive: true })
		.filter((name) => name.endsWith(".jsonl"))
		.sort()
		.reverse();
	// Pi may be in the middle of writing the last line.
	return readFileSync(join(agentDir, file), "utf8").split("\n").slice(0, -1).map(JSON.parse);
}

for (const tuiMode of ["regular", "fullscreen"]) {
	test(`${tuiMode}: the chat is whole after compactions, a reload, a move in the tree, a resume and a fork`, {
		skip,
	}, async (t) => {
		const chat = await stageChat(t, { piSettings: { tuiMode }, after: [header] });
		let terminal = await chat.open();
		await chat.work(16);
		const screen = await chat.isWhole();
		const first = /Line-\d+/.exec(
			chat.model.agentRequests.at(-1).turns.find(({ role }) => role === "assistant").text,
		)[0];
		assert.match(
			screen,
			new RegExp(`THEIR HEADER[\\s\\S]*· work chars=6400\\s+── ${VIEW}.* can search the rest\\.\\s+${first}\\.`),
		);
		assert.doesNotMatch(screen, /Compacted \d/);
		await chat.work(3);
		terminal.submit("/compact");
		await until(() => entriesIn(chat.sandbox).filter(({ type }) => type === "compaction").length === 2);
		await chat.isWhole();
		terminal.submit("/reload");
		await terminal.shows(/Reloaded/);
		await chat.isWhole();
		const [, , , , , early] = entriesIn(chat.sandbox).filter(({ message }) => message?.role === "toolResult");
		const leaf = entriesIn(chat.sandbox).at(-1);
		terminal.submit(`/go-to ${early.id}`);
		await chat.isWhole("THEIR HEADER", 7);
		assert.doesNotMatch(terminal.history(), /view begins/);
		terminal.submit(`/go-to ${leaf.id}`);
		await chat.isWhole();
		terminal = await chat.open("--continue");
		await chat.isWhole();
		terminal.submit("/clone");
		await terminal.shows(/Cloned/);
		assert.match(await chat.isWhole(), /THEIR HEADER/);
	});
}

test("after an edit the chat is whole, and after an undo it says that the history is back", { skip }, async (t) => {
	const chat = await stageChat(t);
	const terminal = await chat.open();
	await chat.work(16);
	terminal.submit("/auto-compact edit");
	await terminal.shows(/Correct the summary/);
	terminal.submit(" Corrected.");
	await terminal.shows(/corrected summary applies/);
	await chat.work(0);
	await chat.isWhole();
	terminal.submit("/auto-compact undo edit");
	await terminal.shows(/correction is taken back/);
	terminal.submit("/auto-compact undo");
	const back = "Undone: the history is back, and the agent sees all of it";
	await chat.isWhole(back);
	await chat.work(1);
	assert.match(await chat.isWhole(back), /all of it\.\s+work 16x6400 Line-1\./);
});

test("what Pi hid stays hidden, no escape gets through, and no request changes", { skip }, async (t) => {
	const hidden = `(pi) => pi.on("input", () => pi.sendMessage({ customType: "x", content: "UNSEEN", display: false }))`;
	const reply = { thinking: "PRIVATE" };
	const agent = (request, usual) => ({
		...usual(),
		...reply,
		text: request.turns.length < 5 && !hasSummary(request) ? "red \x1b[41mtext\x1b]0;title\x07" : "plain",
	});
	const options = {
		agent,
		after: [hidden],
		piSettings: { hideThinkingBlock: true },
		models: [{ id: "main", reasoning: true }],
	};
	const chat = await stageChat(t, options);
	const terminal = await chat.open();
	terminal.submit(work(16));
	await until(() => chat.model.agentRequests.length === 17);
	const screen = await terminal.shows(/red text[\s\S]*view begins here[\s\S]*idle at/);
	assert.doesNotMatch(screen, /PRIVATE|UNSEEN/);
	assert.ok(!terminal.history(true).includes("\x1b[41m"));
	terminal.press("C-t");
	await terminal.shows(/PRIVATE\s+red text/);

	const other = await stageChat(t, options);
	const pi = other.openRpc();
	await pi.prompt(work(16));
	const bodies = ({ model, sandbox }) =>
		model.requests.map(({ body }) =>
			JSON.stringify(body.messages)
				.replaceAll(sandbox.home, "")
				.replace(/entry \w{8}/g, ""),
		);
	assert.deepEqual(bodies(chat), bodies(other));
	const anchorsIn = ({ sandbox }) => entriesIn(sandbox).filter(({ customType }) => customType?.endsWith(":anchor"));
	assert.deepEqual([anchorsIn(chat).length, anchorsIn(other).length], [19, 0]);
});

test("a session that was compacted without a TUI is whole too, and the header is given back", { skip }, async (t) => {
	const chat = await stageChat(t, { piSettings: { quietStartup: false } });
	const pi = chat.openRpc();
	await pi.prompt(chat.prompt(16));
	await pi.close();
	await chat.open("--continue");
	assert.match(await chat.isWhole(), /^\s*work 16x6400/);
	await chat.work(14);
	assert.doesNotMatch(await chat.isWhole(), /^\s*work 16x6400/);
});

test("only the newest thousand messages are drawn", { skip }, async (t) => {
	const chat = await stageChat(t, { piSettings: { tuiMode: "regular" } });
	const branch = new Branch();
	for (let at = 1; at <= 1005; at++) branch.reply({ content: [{ type: "text", text: `Old-${at}.` }] });
	branch.compact();
	const lines = [{ ...branch.session.getHeader(), cwd: chat.sandbox.cwd }, ...branch.entries].map(
		(each) => `${JSON.stringify(each)}\n`,
	);
	const terminal = await chat.open(
		"--session",
		chat.sandbox.write("long.jsonl", lines.join("")),
		"--model",
		"scripted/main",
	);
	await until(() =>
		/── 5 older messages not drawn here: see \/tree or \/export\.\s+Old-6\.[\s\S]*Old-1005\./.test(terminal.history()),
	);
});

test("Pi keeps the cache warm while the earlier chat is drawn", { skip: skip || IS_OLDEST_PI }, async (t) => {
	const always = `(pi) => pi.on("cache_warming_decision", () => ({ action: "warm" }))`;
	const chat = await stageChat(t, { models: [{ id: "main", promptCache: { short: 11 } }], after: [always] });
	await chat.open();
	await chat.work(16);
	await chat.isWhole();
	await until(() => entriesIn(chat.sandbox).at(-1).kind === "cache_warm");
});
