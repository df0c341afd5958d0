// The real Pi with the extension and a scripted local model, in a scratch folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { ScriptedModel } from "./model/server.ts";
import { blankSummary, filler } from "./model/text.ts";
import type { ModelRequest, Reply } from "./model/types.ts";
import { RpcPi } from "./rpc.ts";
import { PI_CLI, ROOT, Sandbox } from "./sandbox.ts";

const FILES = 25;
const PROMPT = "Read every module, and never change the public API.";
const CLOSING =
	"I have read all the modules. The conversation was compacted on the way, and I never had to stop. Type `/auto-compact status` to see what happened, or send any prompt for another round. Ctrl+D quits.";
const isTerminal = Boolean(process.stdin.isTTY && process.stdout.isTTY);
const turnMs = isTerminal ? 550 : 120;

let filesRead = 0;
async function script(request: ModelRequest): Promise<Reply> {
	if (request.kind !== "agent") return { text: blankSummary(3000, model.requests.length), streamMs: turnMs * 1.2 };
	await sleep(turnMs);
	if (filesRead % FILES === 0 && request.turns.at(-1)?.role === "tool") return { text: CLOSING };
	const path = `src/module_${++filesRead}.ts`;
	sandbox.write(`project/${path}`, filler(13_000, filesRead));
	const text =
		filesRead % 5 === 1 ? `Reading modules ${filesRead} to ${filesRead + 4}. The API is unchanged so far.` : undefined;
	return { text, calls: [{ name: "read", args: { path } }] };
}

async function inTerminal(sandbox: Sandbox): Promise<number | null> {
	const args = [PI_CLI, "-e", ROOT, ...process.argv.slice(2), PROMPT];
	const pi = spawn(process.execPath, args, { cwd: sandbox.cwd, env: sandbox.env, stdio: "inherit" });
	return (await once(pi, "exit"))[0];
}

async function withoutTerminal(sandbox: Sandbox): Promise<number | null> {
	const pi = new RpcPi(sandbox, ["-e", ROOT]);
	pi.on("extension_ui_request", ({ statusText, message }) => {
		if (statusText ?? message) console.log(statusText ?? message);
	});
	await pi.prompt(PROMPT);
	return pi.close();
}

const model: ScriptedModel = await ScriptedModel.start(script);
const sandbox: Sandbox = new Sandbox({ url: model.url, settings: { quietStartup: true } });
try {
	process.exitCode = (await (isTerminal ? inTerminal : withoutTerminal)(sandbox)) ?? 1;
} finally {
	model.close();
	sandbox.remove();
}
