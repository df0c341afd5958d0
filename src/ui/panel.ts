// What the panels share: their frame, and scrolling.
import type { Theme } from "@earendil-works/pi-coding-agent";
import {
	type Component,
	type KeyId,
	matchesKey,
	ScrollView,
	type TUI,
	type TuiMouseEvent,
	type TuiMouseEventResult,
	truncateToWidth,
	wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import type { Host } from "../pi/host.ts";
import { printable } from "../text.ts";
import { type Paint, PLAIN } from "./bar.ts";

/** Lines for a width. Without a theme they are plain text. */
export type Page = (width: number, paint: Paint, theme?: Theme) => readonly string[];

/** A key that closes the page and asks for something. */
export interface PageAction {
	key: KeyId;
	does: string;
}

interface PanelOptions {
	/** Gives the first line to show. */
	startAt?(width: number): number;
	action?: PageAction;
}

/** Two borders, Pi's footer below, and a glimpse of the run above. */
const ROWS_AROUND = 9;
const PLAIN_COLUMNS = 80;
const PAGE_KEYS = " PgUp PgDn";
const CLOSING_KEYS = ["escape", "enter", "q", "ctrl+c"] as const;

export function paintWith(theme: Theme): Paint {
	return (color, text) => theme.fg(color, text);
}

export function rowsIn(tui: TUI): number {
	return Math.max(3, tui.terminal.rows - ROWS_AROUND);
}

/** Pi ends with an error on a line that is too wide. */
export function framed(lines: readonly string[], keys: string, width: number, theme: Theme): string[] {
	const border = (text: string): string => theme.fg("dim", text.padEnd(width, "─"));
	return [border(""), ...lines, border(keys && `─ ${keys} `)].map((line) => truncateToWidth(line, width, ""));
}

/** A page in place of the editor. Pi lays a `ScrollView` out only in its own layout, so here it is told its size. */
export class ScrollPanel implements Component {
	/** Without this, the page keys would scroll the chat. */
	readonly capturesViewportInput = true;
	private readonly action: PageAction | undefined;
	private readonly view: ScrollView;
	private readonly tui: TUI;
	private readonly theme: Theme;
	private readonly close: (hasActed?: boolean) => void;
	private laidOut: { width: number; lines: readonly string[] } | undefined;
	private startAt: ((width: number) => number) | undefined;

	constructor(
		page: Page,
		tui: TUI,
		theme: Theme,
		close: (hasActed?: boolean) => void,
		{ startAt, action }: PanelOptions = {},
	) {
		[this.tui, this.theme, this.close, this.startAt, this.action] = [tui, theme, close, startAt, action];
		const render = (width: number): readonly string[] => {
			if (this.laidOut?.width !== width) this.laidOut = { width, lines: page(width, paintWith(theme), theme) };
			return this.laidOut.lines;
		};
		this.view = new ScrollView({ render, invalidate: () => this.invalidate() });
	}

	render(width: number): string[] {
		const { view } = this;
		const [lines, rows] = [view.render(width), rowsIn(this.tui)];
		view.updateLayout(lines.length, rows, () => this.tui.requestRender());
		if (this.startAt) view.scrollTo(this.startAt(width));
		this.startAt = undefined;
		const end = view.scrollTop + rows;
		const scrolling = lines.length > rows ? `${end}/${lines.length} ↑↓${PAGE_KEYS}, ` : "";
		const action = this.action ? `${this.action.key} ${this.action.does}, ` : "";
		const keys = `${action}${scrolling}Esc closes`;
		// The border takes two columns, and the way out must not be cut off.
		const shownKeys = keys.length + 2 > width ? keys.replace(PAGE_KEYS, "") : keys;
		return framed(lines.slice(view.scrollTop, end), shownKeys, width, this.theme);
	}

	handleInput(key: string): void {
		const page = this.view.viewportHeight - 1;
		const moves = { up: -1, down: 1, pageUp: -page, pageDown: page, space: page, home: -1e9, end: 1e9 };
		for (const name of Object.keys(moves) as (keyof typeof moves)[]) {
			if (matchesKey(key, name)) this.view.scrollBy(moves[name]);
		}
		if (this.action && matchesKey(key, this.action.key)) this.close(true);
		if (CLOSING_KEYS.some((name) => matchesKey(key, name))) this.close();
	}

	handleMouse({ wheelDelta }: TuiMouseEvent): TuiMouseEventResult | undefined {
		if (!wheelDelta) return undefined;
		this.view.scrollBy(wheelDelta);
		return { handled: true };
	}

	invalidate(): void {
		this.laidOut = undefined;
	}
}

/** In a panel in the TUI, and as one plain notice elsewhere. Neither reaches the model. Returns whether the user chose the action. */
export async function showPage({ ctx, notices }: Host, page: Page, action?: PageAction): Promise<boolean | undefined> {
	if (ctx.mode !== "tui") return void notices.answer(page(PLAIN_COLUMNS, PLAIN).join("\n"));
	return ctx.ui.custom<boolean | undefined>(
		(tui, theme, _keys, done) => new ScrollPanel(page, tui, theme, done, { action }),
	);
}

/** Tabs have no fixed width on a terminal. */
export function wrapped(text: string, width: number): string[] {
	return wrapTextWithAnsi(printable(text).replaceAll("\t", "   "), Math.max(1, width));
}
