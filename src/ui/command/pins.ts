import { pinRefusal } from "../../memory/pins.ts";
import type { Session } from "../../session.ts";
import { oneLine, printable } from "../../text.ts";
import { COMMAND } from "./usage.ts";

const NO_PINS = `There are no pins. /${COMMAND} pin <text> adds one.`;

/** The TUI shows the pin's own message as soon as Pi is idle, so a notice would say it twice. */
function confirm(session: Session, text: string): void {
	const { ctx, notices } = session.host;
	if (ctx.mode !== "tui" || !ctx.isIdle()) notices.answer(text);
	session.refresh();
}

export function pin(session: Session, typed: string): void {
	const { pinboard, host } = session;
	const text = printable(typed).trim();
	const pins = pinboard.list();
	const refusal = text ? pinRefusal(text, pins) : `Say what to pin: /${COMMAND} pin <text>`;
	if (refusal) {
		host.notices.warn(`Nothing was pinned. ${refusal}`);
		return;
	}
	pinboard.pin(text);
	confirm(session, `Pinned as ${pins.length + 1}: ${oneLine(text, 80)}`);
}

export function unpin(session: Session, typed: string): void {
	const pins = session.pinboard.list();
	const chosen = /^#?\d+\.?$/.test(typed) ? pins[Number(typed.replace("#", "")) - 1] : undefined;
	if (!chosen) {
		const help = `Give a number from 1 to ${pins.length}; /${COMMAND} pins lists them.`;
		session.host.notices.warn(`Nothing was unpinned. ${pins.length > 0 ? help : NO_PINS}`);
		return;
	}
	session.pinboard.unpin(chosen);
	confirm(session, `Unpinned: ${oneLine(chosen.text, 80)}`);
}

export function listPins({ pinboard, host }: Session): void {
	const lines = pinboard.list().map(({ text }, at) => `${at + 1}. ${text}`);
	host.notices.answer(lines.join("\n") || NO_PINS);
}
