import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { until } from "../driver.ts";
import { MODEL, SERVER, TEMPLATES } from "./install.ts";

export interface ServerOptions {
	/** A file in llama.cpp's `models/templates`, without `.jinja`. */
	template: string;
	window: number;
}

const LISTENING = /listening on (http:\/\/127\.0\.0\.1:\d+)/;
const LOG_CHARS = 20_000;

/** A real llama-server on loopback, with one slot and the tiny model. */
export class LlamaServer {
	url = "";
	private log = "";
	private readonly child: ChildProcess;
	private readonly closed: Promise<unknown>;

	private constructor({ template, window }: ServerOptions) {
		const args = [
			...["--host", "127.0.0.1", "--port", "0", "--offline", "--no-ui"],
			...["--model", MODEL, "--jinja", "--chat-template-file", join(TEMPLATES, `${template}.jinja`)],
			...["--ctx-size", String(window), "--parallel", "1", "--threads", "1", "--no-warmup"],
			// The quickest attention for so narrow a model. It has no bearing on what is cached.
			...["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"],
		];
		// Not our environment, whose LLAMA_ARG_* would change the server. The maths library has its own thread count.
		const env = { OMP_NUM_THREADS: "1", MKL_NUM_THREADS: "1" };
		this.child = spawn(SERVER, args, { env, stdio: ["ignore", "pipe", "pipe"] });
		this.closed = once(this.child, "close");
		for (const output of [this.child.stdout, this.child.stderr]) {
			output?.on("data", (data) => {
				this.log = (this.log + data).slice(-LOG_CHARS);
			});
		}
		const stop = (): boolean => this.child.kill("SIGKILL");
		process.once("exit", stop);
		this.child.once("close", () => process.off("exit", stop));
	}

	static async start(options: ServerOptions): Promise<LlamaServer> {
		const server = new LlamaServer(options);
		try {
			await until(() => server.isReady(), "llama-server to start");
		} catch (cause) {
			await server.close();
			throw new Error(`llama-server did not start:\n${server.log}`, { cause });
		}
		return server;
	}

	post(path: string, body: object): Promise<Response> {
		const headers = { "content-type": "application/json" };
		return fetch(this.url + path, { method: "POST", headers, body: JSON.stringify(body) });
	}

	async close(): Promise<void> {
		this.child.kill("SIGKILL");
		await this.closed;
	}

	private async isReady(): Promise<boolean> {
		if (this.child.exitCode !== null || this.child.signalCode) throw new Error("It exited.");
		this.url ||= LISTENING.exec(this.log)?.[1] ?? "";
		return this.url !== "" && (await fetch(`${this.url}/health`)).ok;
	}
}
