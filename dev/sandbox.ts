import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Protocol } from "./model/types.ts";

export const ROOT = join(import.meta.dirname, "..");
export const PROVIDER = "scripted";
/** Dollars per million tokens. */
export const PRICES = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };

export function piCli(installRoot: string): string {
	return join(installRoot, "node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js");
}

/** `PI_CLI` points the tests at another Pi release. */
export const PI_CLI = process.env.PI_CLI ?? piCli(ROOT);

const KEPT_VARIABLES = /^(NODE_|RUNS$|SEED$|TMPDIR$|TE?MP$|INIT_CWD$)/;

export interface SandboxOptions {
	url: string;
	protocol?: Protocol;
	/** Another name for the provider, for what Pi does by name. Its address stays that of the scripted model. */
	provider?: string;
	settings?: Record<string, unknown>;
	/** Entries for `models.json`, over a priced 200k model. The first is selected. */
	models?: ({ id: string } & Record<string, unknown>)[];
}

/** Codex reads an account id out of the key, so the key has the shape of a token. */
function placeholderKey(): string {
	const claims = { "https://api.openai.com/auth": { chatgpt_account_id: "scripted" } };
	return `scripted.${btoa(JSON.stringify(claims))}.scripted`;
}

/** A scratch home, Pi folder and project that know only the scripted model. */
export class Sandbox {
	readonly home = realpathSync(mkdtempSync(join(tmpdir(), "pi-early-compact-")));
	readonly agentDir = join(this.home, "agent");
	readonly cwd = join(this.home, "project");
	/** Built from nothing, so that no real key or proxy reaches Pi. */
	readonly env: NodeJS.ProcessEnv = {
		PATH: process.env.PATH,
		TERM: process.env.TERM,
		COLORTERM: process.env.COLORTERM,
		SystemRoot: process.env.SystemRoot,
		LANG: "C.UTF-8",
		HOME: this.home,
		PI_CODING_AGENT_DIR: this.agentDir,
		PI_OFFLINE: "1",
	};

	constructor({
		url,
		protocol = "openai-completions",
		provider: name = PROVIDER,
		settings,
		models = [{ id: "main" }],
	}: SandboxOptions) {
		mkdirSync(this.cwd);
		const provider = {
			baseUrl: protocol === "anthropic-messages" ? url : `${url}/v1`,
			api: protocol,
			apiKey: placeholderKey(),
			models: models.map((model) => ({
				contextWindow: 200_000,
				maxTokens: 32_000,
				input: ["text", "image"],
				cost: PRICES,
				...model,
			})),
		};
		this.write("agent/models.json", { providers: { [name]: provider } });
		// At its first start in the TUI, Pi 1.9.1 covers the screen with an introduction.
		this.write("agent/settings.json", {
			radiusIntroShown: true,
			defaultProvider: name,
			defaultModel: models[0]?.id,
			...settings,
		});
	}

	/** For a Pi that runs in this process: the scratch environment replaces the process's own. */
	enter(): void {
		for (const name of Object.keys(process.env)) if (!KEPT_VARIABLES.test(name)) delete process.env[name];
		for (const [name, value] of Object.entries(this.env)) if (value !== undefined) process.env[name] = value;
	}

	/** Writes text, or any other value as JSON, below the scratch home and returns the full path. */
	write(path: string, content: unknown): string {
		const file = join(this.home, path);
		mkdirSync(dirname(file), { recursive: true });
		writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content, null, 2));
		return file;
	}

	remove(): void {
		rmSync(this.home, { recursive: true, force: true, maxRetries: 3 });
	}
}
