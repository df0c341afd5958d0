import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { PI_CLI, type Sandbox } from "./sandbox.ts";

export interface RpcLine {
	type: string;
	id?: string;
	method?: string;
	statusKey?: string;
	statusText?: string;
	message?: unknown;
	notifyType?: string;
	success?: boolean;
	error?: string;
	data?: Record<string, unknown>;
}

const PATIENCE_MS = 60_000;

/** Polls until `condition` gives something truthy. */
export async function until<T>(condition: () => T | Promise<T>, what = String(condition)): Promise<NonNullable<T>> {
	for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(10)) {
		const value = await condition();
		if (value) return value;
	}
	throw new Error(`Gave up waiting for: ${what}`);
}

/** The real Pi in RPC mode. Unlike Pi's own client it takes a clean environment and shows UI requests. */
export class RpcPi extends EventEmitter<Record<string, [RpcLine]>> {
	readonly lines: RpcLine[] = [];
	stderr = "";
	private readonly child: ChildProcessWithoutNullStreams;
	private readonly exited: Promise<number | null>;
	private commands = 0;

	constructor(sandbox: Sandbox, args: string[], cli = PI_CLI) {
		super();
		this.child = spawn(process.execPath, [cli, "--mode", "rpc", ...args], { cwd: sandbox.cwd, env: sandbox.env });
		this.exited = new Promise((resolve) => this.child.on("close", resolve));
		this.child.stdin.on("error", () => {});
		this.child.stderr.on("data", (data) => {
			this.stderr += data;
		});
		let unfinished = "";
		this.child.stdout.setEncoding("utf8").on("data", (data: string) => {
			const lines = (unfinished + data).split("\n");
			unfinished = lines.pop() ?? "";
			for (const line of lines) this.receive(JSON.parse(line));
		});
	}

	/** Every text that the bar has shown. */
	get bars(): string[] {
		return this.lines.flatMap((line) => (line.statusKey === "auto-compact" ? (line.statusText ?? "") : []));
	}

	get bar(): string {
		return this.bars.at(-1) ?? "";
	}

	get notices(): string[] {
		return this.lines.flatMap((line) => (line.method === "notify" ? String(line.message) : []));
	}

	get warnings(): string[] {
		return this.lines.flatMap((line) => (line.notifyType === "warning" ? String(line.message) : []));
	}

	/** Sends one command and returns its data. Throws if Pi refuses it. */
	async send(type: string, fields: object = {}): Promise<Record<string, unknown>> {
		const id = `command-${++this.commands}`;
		const response = this.next(id);
		this.child.stdin.write(`${JSON.stringify({ id, type, ...fields })}\n`);
		const { success, error, data } = await response;
		if (!success) throw new Error(`Pi refused ${type}: ${error}`);
		return data ?? {};
	}

	/** Sends a prompt and waits until the run has settled. */
	async prompt(message: string): Promise<void> {
		await Promise.all([this.next("agent_settled"), this.send("prompt", { message })]);
	}

	/** Runs a slash command and returns the notices that it gave. */
	async command(message: string): Promise<string> {
		const before = this.notices.length;
		await this.send("prompt", { message });
		return this.notices.slice(before).join("\n");
	}

	async entries(): Promise<SessionEntry[]> {
		return (await this.send("get_entries")).entries as SessionEntry[];
	}

	/** Quits as a client would, and returns the exit code. */
	async close(): Promise<number | null> {
		this.child.stdin.end();
		const stuck = setTimeout(() => this.child.kill("SIGKILL"), PATIENCE_MS);
		return this.exited.finally(() => clearTimeout(stuck));
	}

	private async next(event: string): Promise<RpcLine> {
		const [line] = await Promise.race([once(this, event), this.exited.then(() => [])]);
		if (!line) throw new Error(`Pi exited before ${event}. ${this.stderr}`);
		return line;
	}

	private receive(line: RpcLine): void {
		if (line.type !== "message_update") this.lines.push(line);
		this.emit(line.type === "response" && line.id ? line.id : line.type, line);
	}
}
