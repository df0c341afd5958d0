// How long the real TUI takes over a frame and a resize: with the earlier chat, and as plain Pi with all of it uncompacted.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionAPI, SessionManager } from "@earendil-works/pi-coding-agent";
import { until } from "../dev/driver.ts";
import { filler } from "../dev/model/text.ts";
import { PROVIDER, ROOT, type Sandbox } from "../dev/sandbox.ts";
import { TerminalPi } from "../dev/terminal.ts";
import { ANCHOR_ENTRY, FORMAT_VERSION } from "../src/log/records.ts";
import { emptyUsage } from "../src/messages.ts";
import { median } from "./stats.ts";

const RESULT_FILE = "frames.json";
const KEPT_TURNS = 20;

/** This file is also the extension that does the timing, inside the Pi that is measured. */
export default function stopwatch(pi: ExtensionAPI): void {
	pi.registerCommand("frames", {
		async handler(_args, ctx) {
			ctx.ui.setWidget("frames", (tui) => {
				const time = (count: number, change: (at: number) => void): number =>
					median(
						Array.from({ length: count }, (_, at) => {
							change(at);
							const since = performance.now();
							tui.renderNow();
							return performance.now() - since;
						}),
					);
				setTimeout(() => {
					const frame = time(200, (at) => ctx.ui.setStatus("frames", String(at)));
					const resize = time(9, (at) => Object.assign(process.stdout, { columns: 119 - at }));
					writeFileSync(join(ctx.cwd, RESULT_FILE), JSON.stringify([frame, resize]));
				});
				return { render: () => [], invalidate() {} };
			});
		},
	});
}

/** Each turn is a short reply and a shell command, and every tenth has a prompt. */
function chatFile(sandbox: Sandbox, turns: number, isCompacted: boolean): string {
	const session = SessionManager.inMemory(sandbox.cwd);
	const common = { api: "", provider: PROVIDER, model: "main", usage: emptyUsage(), timestamp: 0 };
	const anchors = Array.from({ length: turns }, (_, turn) => {
		const anchor = session.appendCustomEntry(ANCHOR_ENTRY, { version: FORMAT_VERSION });
		if (turn % 10 === 0) session.appendMessage({ role: "user", content: filler(200, turn), timestamp: 0 });
		const call = {
			type: "toolCall" as const,
			id: `call_${turn}`,
			name: "bash",
			arguments: { command: `make ${turn}` },
		};
		const [said, output] = [300, 600].map((chars) => ({ type: "text" as const, text: filler(chars, turn) }));
		session.appendMessage({ ...common, role: "assistant", stopReason: "toolUse", content: said ? [said, call] : [] });
		session.appendMessage({
			...common,
			role: "toolResult",
			toolCallId: call.id,
			toolName: "bash",
			content: output ? [output] : [],
			isError: false,
		});
		return anchor;
	});
	if (isCompacted) session.appendCompaction("Notes.", anchors.at(-KEPT_TURNS) ?? "", 0);
	const lines = [session.getHeader(), ...session.getEntries()].map((entry) => `${JSON.stringify(entry)}\n`);
	return sandbox.write("chat.jsonl", lines.join(""));
}

async function timesOf(sandbox: Sandbox, mode: string, turns: number, hasExtension: boolean): Promise<number[]> {
	const result = join(sandbox.cwd, RESULT_FILE);
	const args = ["--session", chatFile(sandbox, turns, hasExtension), "--tui-mode", mode, "-e", import.meta.filename];
	const terminal = new TerminalPi(sandbox, [...args, ...(hasExtension ? ["-e", ROOT] : [])], 120, 40);
	try {
		await terminal.shows(new RegExp(`make ${turns - 1}`));
		terminal.submit("/frames");
		return JSON.parse(await until(() => (existsSync(result) ? readFileSync(result, "utf8") : undefined)));
	} finally {
		terminal.close();
		rmSync(result, { force: true });
	}
}

export async function frames(sandbox: Sandbox): Promise<string[][]> {
	const rows = [["TUI", "Turns", "A frame, plain Pi", "With us", "A resize, plain Pi", "With us"]];
	for (const mode of ["fullscreen", "regular"]) {
		for (const turns of [200, 2000]) {
			const [plain, ours] = [await timesOf(sandbox, mode, turns, false), await timesOf(sandbox, mode, turns, true)];
			const times = [plain[0], ours[0], plain[1], ours[1]].map((ms = 0) => `${ms.toFixed(ms < 10 ? 2 : 0)} ms`);
			rows.push([mode, turns.toLocaleString("en-US"), ...times]);
		}
	}
	return rows;
}
