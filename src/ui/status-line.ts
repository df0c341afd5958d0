import type { Status } from "../compaction/status.ts";
import type { Host } from "../pi/host.ts";
import { barFor, type Paint, PLAIN } from "./bar.ts";

const STATUS_KEY = "auto-compact";
const STREAM_REPAINT_MS = 200;
/** Pi has no event for a changed setting or theme, for another extension's entries, or for the end of a `!` command. */
const HEARTBEAT_MS = 500;
const SHELL_POLL_MS = 50;

/** Puts the bar into Pi's status line, or into a widget under the editor. It only reads. */
export class StatusLine {
	private readonly host: Host;
	private readonly read: () => Status;
	private readonly onResize = (): void => void this.host.lifetime.guard(() => this.paint());
	private cancelRefresh: (() => void) | undefined;
	private status: Status | undefined;
	private readonly shown: { status?: string; widget?: string } = {};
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
		this.set();
	}

	private beat(): void {
		this.host.lifetime.after(HEARTBEAT_MS, () => {
			this.beat();
			this.refresh();
		});
	}

	private paint(): void {
		this.paintedAt = Date.now();
		const { status, host } = this;
		const { ctx } = host;
		const isWidget = status?.settings.showBar === "widget";
		const isTui = ctx.mode === "tui";
		// Pi pads a widget on both sides.
		const columns = (isTui && process.stdout.columns - (isWidget ? 2 : 0)) || Infinity;
		const paint: Paint = isTui ? (color, text) => ctx.ui.theme.fg(color, text) : PLAIN;
		const text = status?.settings.showBar ? barFor(status, columns, paint, this.streamedChars) : undefined;
		this.set(isWidget ? undefined : text, isWidget ? text : undefined);
	}

	private set(status?: string, widget?: string): void {
		const before = { ...this.shown };
		Object.assign(this.shown, { status, widget });
		if (status !== before.status) this.host.ctx.ui.setStatus(STATUS_KEY, status);
		if (widget === before.widget) return;
		this.host.ctx.ui.setWidget(STATUS_KEY, widget === undefined ? undefined : [widget], { placement: "belowEditor" });
	}
}
