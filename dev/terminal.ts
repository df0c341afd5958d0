import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { until } from "./driver.ts";
import { PI_CLI, type Sandbox } from "./sandbox.ts";

const TMUX_CONFIG = "set -g status off\nset -g extended-keys on\nset -g history-limit 20000\nset -s escape-time 0\n";

let opened = 0;

/** The real TUI, in a tmux server of its own. */
export class TerminalPi {
	readonly sandbox: Sandbox;
	private readonly socket = `tmux-${++opened}.socket`;

	constructor(sandbox: Sandbox, args: string[], columns: number, rows: number) {
		this.sandbox = sandbox;
		const config = sandbox.write("tmux.conf", TMUX_CONFIG);
		const size = ["-x", String(columns), "-y", String(rows)];
		this.tmux("-f", config, "new-session", "-d", ...size, process.execPath, PI_CLI, ...args);
	}

	screen(withColors = false): string {
		return this.tmux("capture-pane", withColors ? "-pe" : "-p");
	}

	/** The screen with the terminal's scrollback. */
	history(withColors = false): string {
		return this.tmux("capture-pane", withColors ? "-pe" : "-p", "-S", "-");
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
		return execFileSync("tmux", ["-u", "-S", join(home, this.socket), ...args], { cwd, env, encoding: "utf8" });
	}
}
