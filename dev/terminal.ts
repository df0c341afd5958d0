import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { until } from "./driver.ts";
import { PI_CLI, type Sandbox } from "./sandbox.ts";

/** The real TUI, in a tmux server of its own. */
export class TerminalPi {
	readonly sandbox: Sandbox;

	constructor(sandbox: Sandbox, args: string[], columns: number, rows: number) {
		this.sandbox = sandbox;
		const config = sandbox.write("tmux.conf", "set -g status off\nset -g extended-keys on\nset -s escape-time 0\n");
		const size = ["-x", String(columns), "-y", String(rows)];
		this.tmux("-f", config, "new-session", "-d", ...size, process.execPath, PI_CLI, ...args);
	}

	screen(withColors = false): string {
		return this.tmux("capture-pane", withColors ? "-pe" : "-p");
	}

	/** Waits until the screen matches, and returns it. */
	async shows(pattern: RegExp): Promise<string> {
		try {
			return await until(() => pattern.exec(this.screen())?.input);
		} catch {
			throw new Error(`The screen never showed ${pattern}:\n${this.screen()}`);
		}
	}

	type(text: string): void {
		this.tmux("send-keys", "-l", text);
	}

	press(key: string): void {
		this.tmux("send-keys", key);
	}

	submit(text: string): void {
		this.type(text);
		this.press("Enter");
	}

	resize(columns: number, rows: number): void {
		this.tmux("resize-window", "-x", String(columns), "-y", String(rows));
	}

	close(): void {
		this.tmux("kill-server");
	}

	private tmux(...args: string[]): string {
		const { home, cwd, env } = this.sandbox;
		return execFileSync("tmux", ["-u", "-S", join(home, "tmux.socket"), ...args], { cwd, env, encoding: "utf8" });
	}
}
