import type { Outlook } from "../compaction/compactor.ts";
import type { Host } from "../host/host.ts";
import { PLAIN, renderBar } from "./bar.ts";

const STATUS_KEY = "auto-compact";
const STREAM_REPAINT_MS = 200;

/** Puts the bar into Pi's status line. */
export class StatusLine {
	private readonly host: Host;
	private outlook: Outlook | undefined;
	private shown: string | undefined;
	private paintedAt = 0;
	/** Of the reply now streaming, which the session does not hold yet. */
	private streamedChars = 0;

	constructor(host: Host) {
		this.host = host;
	}

	show(outlook: Outlook): void {
		this.outlook = outlook;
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
		if (ctx.hasUI) this.set(this.outlook?.settings.showBar ? this.text(this.outlook) : undefined);
	}

	clear(): void {
		this.set(undefined);
	}

	private text({ reading, ledger, limits, settings, decision, busySince }: Outlook): string {
		const { ctx } = this.host;
		const state = {
			...reading,
			tokens: reading.tokens + this.streamedChars * ledger.rate.tokensPerChar,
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
