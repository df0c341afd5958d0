import type { Theme } from "@earendil-works/pi-coding-agent";
import { type Component, matchesKey, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import { clamp } from "../../values.ts";
import { type Report, renderReport } from "./render.ts";

/** Two borders, and Pi's footer below. */
const ROWS_AROUND = 5;
const CLOSING_KEYS = ["escape", "enter", "q", "ctrl+c"] as const;

/** The status report in place of the editor. It scrolls where the terminal is too short. */
export class ReportPanel implements Component {
	private readonly report: Report;
	private readonly tui: TUI;
	private readonly theme: Theme;
	private readonly close: () => void;
	private top = 0;

	constructor(report: Report, tui: TUI, theme: Theme, close: () => void) {
		this.report = report;
		this.tui = tui;
		this.theme = theme;
		this.close = close;
	}

	render(width: number): string[] {
		const lines = renderReport(this.report, width, (color, text) => this.theme.fg(color, text));
		const rows = Math.max(3, this.tui.terminal.rows - ROWS_AROUND);
		this.top = clamp(this.top, 0, Math.max(0, lines.length - rows));
		const keys = lines.length > rows ? "↑↓ scroll, Esc closes" : "Esc closes";
		const border = (text: string): string => this.theme.fg("dim", truncateToWidth(text.padEnd(width, "─"), width, ""));
		return [border(""), ...lines.slice(this.top, this.top + rows), border(`─ ${keys} `)];
	}

	handleInput(key: string): void {
		if (CLOSING_KEYS.some((name) => matchesKey(key, name))) this.close();
		if (matchesKey(key, "down")) this.top++;
		if (matchesKey(key, "up")) this.top--;
		this.tui.requestRender();
	}

	invalidate(): void {}
}
