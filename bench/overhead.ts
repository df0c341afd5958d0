// npm run bench:overhead -- [turns] [start] [edits] [recall] [advise] [soak]: what the extension itself costs.

import { linkSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentSession, ExtensionFactory, SessionManager } from "@earendil-works/pi-coding-agent";
import { ScriptedModel } from "../dev/model/server.ts";
import { blankSummary, filler } from "../dev/model/text.ts";
import type { Call } from "../dev/model/types.ts";
import { RpcPi } from "../dev/rpc.ts";
import { ROOT, Sandbox } from "../dev/sandbox.ts";
import { openSdkSession } from "../dev/sdk.ts";
import workTool from "../dev/work-tool.ts";
import { BranchView } from "../src/log/branch-view.ts";
import { recall } from "../src/recall/recall.ts";
import { plural } from "../src/text.ts";
import { editedSession, longSession } from "./long-session.ts";
import { median, table } from "./stats.ts";
import { Stopwatch } from "./stopwatch.ts";

let summaries = 0;
let nextCalls: () => Call[] = () => [];
const model = await ScriptedModel.start(
	(request) =>
		request.kind === "agent" ? { text: "ok", calls: nextCalls() } : { text: blankSummary(4000, ++summaries) },
	{ record: false },
);
const sandbox = new Sandbox({ url: model.url });
const ms = (value: number): string => `${value.toFixed(value < 10 ? 2 : 0)} ms`;

/** With a UI, so that the bar is drawn too. */
async function open(extensions: ExtensionFactory[], history?: SessionManager): Promise<AgentSession> {
	const session = await openSdkSession(sandbox, [workTool, ...extensions], history);
	const uiContext = { ...session.extensionRunner.getUIContext() };
	await session.bindExtensions({ uiContext, mode: "rpc" });
	return session;
}

async function work(session: AgentSession, prompt: string, turns: number, calls: () => Call[]): Promise<void> {
	let left = turns;
	nextCalls = () => (--left > 0 ? calls() : []);
	await session.prompt(prompt);
}

async function turnTimes(entries: number, stopwatch?: Stopwatch): Promise<{ whole: number; handlers: number }> {
	const session = await open(
		stopwatch ? [stopwatch.factory] : [],
		longSession(sandbox.cwd, entries, (turn) => filler(400, turn)),
	);
	const marks: { whole: number; handlers: number }[] = [];
	await work(session, "go", 60, () => {
		marks.push({ whole: performance.now(), handlers: stopwatch?.handlerMs ?? 0 });
		return [{ name: "work", args: { chars: 400 } }];
	});
	session.dispose();
	const perTurn = (clock: "whole" | "handlers"): number =>
		median(marks.slice(1).map((mark, at) => mark[clock] - (marks[at]?.[clock] ?? 0)));
	return { whole: perTurn("whole"), handlers: perTurn("handlers") };
}

async function turns(): Promise<string[][]> {
	await turnTimes(1000, new Stopwatch());
	const rows = [["Entries", "In our handlers", "Whole turn, plain Pi", "Whole turn, with us", "Ratio"]];
	for (const entries of [1000, 10_000, 100_000]) {
		// Alternating, so that the machine's moods hit both sides alike.
		const rounds: { plain: number; whole: number; handlers: number }[] = [];
		for (let round = 0; round < (entries < 100_000 ? 25 : 5); round++) {
			rounds.push({ plain: (await turnTimes(entries)).whole, ...(await turnTimes(entries, new Stopwatch())) });
		}
		const of = (clock: "plain" | "whole" | "handlers"): number => median(rounds.map((round) => round[clock]));
		const ratio = (of("whole") / of("plain")).toFixed(2);
		rows.push([entries.toLocaleString("en-US"), ms(of("handlers")), ms(of("plain")), ms(of("whole")), ratio]);
	}
	return rows;
}

/** From launch to the first RPC answer, as plain Pi and with us, alternating. The first round warms up. */
async function startTimes(args: string[], rounds: number): Promise<string[]> {
	const timeToAnswer = async (...ours: string[]): Promise<number> => {
		const since = performance.now();
		const pi = new RpcPi(sandbox, [...args, ...ours]);
		await pi.send("get_state");
		const took = performance.now() - since;
		await pi.close();
		return took;
	};
	const pairs: [number, number][] = [];
	for (let round = 0; round <= rounds; round++) pairs.push([await timeToAnswer(), await timeToAnswer("-e", ROOT)]);
	const plain = median(pairs.slice(1).map((pair) => pair[0]));
	const ours = median(pairs.slice(1).map((pair) => pair[1]));
	return [ms(plain), ms(ours), (ours / plain).toFixed(2)];
}

async function start(): Promise<string[][]> {
	return [["Warm start, plain Pi", "With us", "Ratio"], await startTimes(["--no-session"], 30)];
}

async function edits(): Promise<string[][]> {
	const rows = [["Context edits", "Opening, plain Pi", "With us", "Ratio"]];
	for (const count of [2000, 8000]) {
		const session = editedSession(sandbox.cwd, count);
		const lines = [session.getHeader(), ...session.getEntries()].map((entry) => `${JSON.stringify(entry)}\n`);
		const file = sandbox.write("edited.jsonl", lines.join(""));
		rows.push([count.toLocaleString("en-US"), ...(await startTimes(["--session", file], 7))]);
	}
	return rows;
}

async function searches(): Promise<string[][]> {
	// One output in ten holds characters outside Latin-1, which take V8's slower string form.
	const output = (turn: number): string =>
		`${filler(5000, turn)}${turn % 10 ? "" : " → Überprüfung 数据库 "} ticket_${turn} ${filler(5000, -turn)}`;
	const branch = longSession(sandbox.cwd, 10_650, output).getBranch();
	const view = BranchView.of(branch);
	const rows = [["Query over 50 MB", "First search", "Median of 5"]];
	for (const query of [
		"ticket_777",
		"const return value",
		"where did the ticket_777 schema migration fail",
		"agent-session.ts parse errors methods outside class closing brace ticket_777 cannot find name",
		"überprüfung 数据库",
	]) {
		const times = Array.from({ length: 5 }, () => {
			const since = performance.now();
			if (recall(view, sandbox.cwd, { query }).excerpts.length === 0) throw new Error(`Nothing found for ${query}`);
			return performance.now() - since;
		});
		rows.push([query, ms(times[0] ?? 0), ms(median(times))]);
	}
	return rows;
}

/** Pi's peak memory so far, on Linux. */
function peakMegabytes(pi: RpcPi): number {
	return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pi.pid}/status`, "utf8"))?.[1]) / 1000;
}

/** In a real Pi over RPC, which is asked for its state meanwhile to see that it still answers. */
async function adviseOn(fileMegabytes: number, files: number): Promise<string[]> {
	const session = longSession(sandbox.cwd, fileMegabytes * 780, (turn) => filler(2000, turn));
	const lines = [session.getHeader(), ...session.getEntries()].map((entry) => `${JSON.stringify(entry)}\n`);
	const file = sandbox.write("agent/sessions/project/0.jsonl", lines.join(""));
	for (let copy = 1; copy < files; copy++) linkSync(file, join(dirname(file), `${copy}.jsonl`));
	const pi = new RpcPi(sandbox, ["--no-session", "-e", ROOT]);
	await pi.command("/auto-compact help");
	const [idle, since] = [peakMegabytes(pi), performance.now()];
	let [page, longestWait] = ["", 0];
	void pi.command("/auto-compact advise all").then((text) => {
		page = text;
	});
	while (!page) {
		const asked = performance.now();
		await pi.send("get_state");
		longestWait = Math.max(longestWait, performance.now() - asked);
		await sleep(20);
	}
	const [seconds, peak, megabytes] = [
		(performance.now() - since) / 1000,
		peakMegabytes(pi),
		(statSync(file).size * files) / 1e6,
	];
	await pi.close();
	rmSync(dirname(file), { recursive: true });
	if (!page.includes("Plain Pi")) throw new Error(`No advice: ${page}`);
	const sessions = `${megabytes.toFixed(0)} MB in ${plural(files, "file")}`;
	return [sessions, `${seconds.toFixed(1)} s`, `${idle.toFixed(0)} MB`, `${peak.toFixed(0)} MB`, ms(longestWait)];
}

async function advise(): Promise<string[][]> {
	const header = ["Sessions", "Time", "Pi's memory before", "At its peak", "Pi's slowest answer"];
	return [header, await adviseOn(2, 100), await adviseOn(200, 1), await adviseOn(2, 1000)];
}

async function heapBytes(): Promise<number> {
	for (let round = 0; round < 4; round++) {
		await sleep(50);
		globalThis.gc?.();
	}
	return process.memoryUsage().heapUsed;
}

/** Every prompt and every path is new, so the carried sections have every reason to grow. */
async function soakFor(length: number): Promise<string[]> {
	const stopwatch = new Stopwatch();
	const session = await open([stopwatch.factory]);
	let files = 0;
	for (let done = 0; done < length; done += 5) {
		await work(session, filler(400, done), 5, () => [
			{ name: "work", args: { chars: 7000 } },
			{ name: "write", args: { path: `src/generated/file_${++files}.ts`, content: "" } },
		]);
	}
	const before = await heapBytes();
	stopwatch.shutDown?.({ reason: "quit" });
	const held = before - (await heapBytes());
	const compactions = session.sessionManager.getBranch().filter((entry) => entry.type === "compaction");
	session.dispose();
	const carried = (compactions.at(-1)?.summary.length ?? 0) - blankSummary(4000).length;
	return [length, compactions.length, Math.round(held / 1000), carried].map((value) => value.toLocaleString("en-US"));
}

async function soak(): Promise<string[][]> {
	const header = ["Turns", "Compactions", "Our memory, kB", "Carried characters"];
	return [header, await soakFor(1000), await soakFor(5000)];
}

const PARTS = { turns, start, edits, recall: searches, advise, soak };
const wanted = process.argv.slice(2);
try {
	for (const [name, measure] of Object.entries(PARTS)) {
		if (wanted.length === 0 || wanted.includes(name)) console.log(`\n${table(await measure())}`);
	}
} finally {
	model.close();
	sandbox.remove();
}
