import type { Status } from "../compaction/compactor.ts";
import type { Host } from "../pi/host.ts";
import { PLAIN, renderBar } from "./bar.ts";

const STATUS_KEY = "auto-compact";
const STREAM_REPAINT_MS = 200;

/** Puts the bar into Pi's status line. */
export class StatusLine {
	private readonly host: Host;
	private status: Status | undefined;
	private shown: string | undefined;
	private paintedAt = 0;
	/** Of the reply now streaming, which the session does not hold yet. */
	private streamedChars = 0;

	constructor(host: Host) {
		this.host = host;
	}

	show(status: Status): void {
		this.status = status;
		this.paint();
	}

	/** Runs for every streamed token, so it only adds and compares. */
	streamed(chars: number): void {
		this.streamedChars += chars;
		if (Date.now() - this.paintedAt >= STREAM_REPAINT_MS) this.paint();
	}

	streamEnded(): void {
		this.streamedChars = 0;
	}

	paint(): void {
		this.paintedAt = Date.now();
		const { ctx } = this.host;
		if (ctx.hasUI) this.set(this.status?.settings.showBar ? this.text(this.status) : undefined);
	}

	clear(): void {
		this.set(undefined);
	}

	private text({ size, tracker, limits, settings, decision, busySince }: Status): string {
		const { ctx } = this.host;
		const state = {
			...size,
			tokens: size.tokens + this.streamedChars * tracker.rate.tokensPerChar,
			trigger: limits.trigger,
			word: decision.word,
			seconds: Math.floor((Date.now() - (busySince ?? Date.now())) / 1000),
		};
		if (ctx.mode !== "tui") return renderBar(state, settings.barWidth, Infinity, PLAIN);
		const columns = process.stdout.columns || Infinity;
		return renderBar(state, settings.barWidth, columns, (color, text) => ctx.ui.theme.fg(color, text));
	}

	private set(text: string | undefined): void {
		if (text === this.shown) return;
		this.shown = text;
		this.host.ctx.ui.setStatus(STATUS_KEY, text);
	}
}
