// What tests and benchmarks ask of a running Pi, in the words of its RPC protocol.
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";

export interface RpcLine {
	type: string;
	id?: string;
	method?: string;
	prefill?: string;
	statusKey?: string;
	statusText?: string;
	widgetKey?: string;
	widgetLines?: unknown;
	message?: unknown;
	notifyType?: string;
	success?: boolean;
	error?: string;
	data?: Record<string, unknown>;
}

export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);

/** Polls until `condition` gives something truthy. */
export async function until<T>(condition: () => T | Promise<T>, what = String(condition)): Promise<NonNullable<T>> {
	for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(10)) {
		const value = await condition();
		if (value) return value;
	}
	throw new Error(`Gave up waiting for: ${what}`);
}

export abstract class PiDriver extends EventEmitter<Record<string, [RpcLine]>> {
	readonly lines: RpcLine[] = [];
	stderr = "";
	/** Plays the user in `select`, `input` and `editor` dialogs. `undefined` is Esc. */
	answerDialog: (prefill?: string) => string | undefined | Promise<string | undefined> = () => undefined;

	/** Sends one command and returns its data. Throws if Pi refuses it. */
	abstract send(type: string, fields?: object): Promise<Record<string, unknown>>;

	/** Quits as a client would, and returns the exit code. */
	abstract close(): Promise<number | null>;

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

	/** Sends a prompt and waits until the run has settled. */
	async prompt(message: string, images?: object[]): Promise<void> {
		await Promise.all([this.next("agent_settled"), this.send("prompt", { message, images })]);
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

	protected async next(event: string): Promise<RpcLine> {
		return (await once(this, event))[0];
	}

	protected receive(line: RpcLine): void {
		if (line.type !== "message_update") this.lines.push(line);
		this.emit(line.type === "response" && line.id ? line.id : line.type, line);
	}
}
