import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { PATIENCE_MS, PiDriver, type RpcLine } from "./driver.ts";
import { PI_CLI, type Sandbox } from "./sandbox.ts";

/** The real Pi in RPC mode. Unlike Pi's own client it takes a clean environment and shows UI requests. */
export class RpcPi extends PiDriver {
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
		this.on("extension_ui_request", async ({ id, method = "", prefill }) => {
			if (!["select", "input", "editor"].includes(method)) return;
			const value = await this.answerDialog(prefill);
			const answer = value === undefined ? { cancelled: true } : { value };
			this.child.stdin.write(`${JSON.stringify({ type: "extension_ui_response", id, ...answer })}\n`);
		});
	}

	get pid(): number | undefined {
		return this.child.pid;
	}

	async send(type: string, fields: object = {}): Promise<Record<string, unknown>> {
		const id = `command-${++this.commands}`;
		const response = this.next(id);
		this.child.stdin.write(`${JSON.stringify({ id, type, ...fields })}\n`);
		const { success, error, data } = await response;
		if (!success) throw new Error(`Pi refused ${type}: ${error}`);
		return data ?? {};
	}

	async close(): Promise<number | null> {
		this.child.stdin.end();
		const stuck = setTimeout(() => this.child.kill("SIGKILL"), PATIENCE_MS);
		return this.exited.finally(() => clearTimeout(stuck));
	}

	/** Ends Pi as a crash would, with no chance to clean up. */
	async kill(): Promise<void> {
		this.child.kill("SIGKILL");
		await this.exited;
	}

	protected override async next(event: string): Promise<RpcLine> {
		const line = await Promise.race([super.next(event), this.exited.then(() => undefined)]);
		if (!line) throw new Error(`Pi exited before ${event}. ${this.stderr}`);
		return line;
	}
}
