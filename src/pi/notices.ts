import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { printable } from "../text.ts";

const PREFIX = "auto-compact: ";

/** Messages to the user. Without a UI, warnings and answers go to stderr and nothing goes to stdout. */
export class Notices {
	private readonly ctx: ExtensionContext;
	private readonly said = new Set<string>();

	constructor(ctx: ExtensionContext) {
		this.ctx = ctx;
	}

	/** Progress, which a script has no use for. */
	inform(text: string): void {
		if (this.ctx.hasUI) this.show(text, "info");
	}

	/** The reply to a command. */
	answer(text: string): void {
		this.show(text, "info");
	}

	warn(text: string): void {
		this.show(PREFIX + text, "warning");
	}

	warnOnce(text: string, key: string = text): void {
		if (this.said.has(key)) return;
		this.said.add(key);
		this.warn(text);
	}

	private show(text: string, level: "info" | "warning"): void {
		if (this.ctx.hasUI) this.ctx.ui.notify(printable(text), level);
		else process.stderr.write(`${printable(text)}\n`);
	}
}
