import type { Status } from "../compaction/status.ts";
import type { Host } from "../pi/host.ts";
import { PLAIN, renderBar } from "./bar.ts";

const STATUS_KEY = "auto-compact";
const STREAM_REPAINT_MS = 200;
/** Pi has no event for a changed setting or theme, for another extension's entries, or for the end of a `!` command. */
const HEARTBEAT_MS = 500;
const SHELL_POLL_MS = 50;

/** Puts the bar into Pi's status line. It only reads. */
export class StatusLine {
	private readonly host: Host;
	private readonly read: () => Status;
	private readonly onResize = (): void => void this.host.lifetime.guard(() => this.paint());
	private cancelRefresh: (() => void) | undefined;
	private status: Status | undefined;
	private shown: string | undefined;
	private paintedAt = 0;
	/** Of the reply now streaming, which the session does not hold yet. */
	private streamedChars = 0;

	constructor(host: Host, read: () => Status) {
		this.host = host;
		this.read = read;
		if (host.ctx.mode === "tui") process.stdout.on("resize", this.onResize);
		if (host.ctx.hasUI) this.beat();
	}

	refresh(): void {
		if (this.host.lifetime.isOver || !this.host.ctx.hasUI) return;
		this.status = this.read();
		this.paint();
	}

	/** For events that come before Pi has stored, or drawn, what they are about. */
	refreshSoon(): void {
		this.cancelRefresh?.();
		if (this.host.ctx.hasUI) this.cancelRefresh = this.host.lifetime.after(0, () => this.refresh());
	}

	/** For the output of a `!` command; the heartbeat catches one that takes long. */
	watchClosely(): void {
		for (let ms = SHELL_POLL_MS; ms < HEARTBEAT_MS; ms += SHELL_POLL_MS)
			this.host.lifetime.after(ms, () => this.refresh());
	}

	/** Runs for every streamed token, so it only adds and compares. */
	streamed(chars: number): void {
		this.streamedChars += chars;
		if (Date.now() - this.paintedAt >= STREAM_REPAINT_MS) this.paint();
	}

	streamEnded(): void {
		this.streamedChars = 0;
	}

	clear(): void {
		process.stdout.off("resize", this.onResize);
		this.set(undefined);
	}

	private beat(): void {
		this.host.lifetime.after(HEARTBEAT_MS, () => {
			this.beat();
			this.refresh();
		});
	}

	private paint(): void {
		this.paintedAt = Date.now();
		this.set(this.status?.settings.showBar ? this.text(this.status) : undefined);
	}

	private text({ size, tracker, limits, settings, word, job, cache }: Status): string {
		const { ctx } = this.host;
		const state = {
			...size,
			tokens: size.tokens + this.streamedChars * tracker.rate.tokensPerChar,
			trigger: limits.trigger,
			word,
			isCold: cache.cold !== undefined,
			seconds: job.kind === "writing" ? Math.floor((Date.now() - job.startedAt) / 1000) : 0,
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
