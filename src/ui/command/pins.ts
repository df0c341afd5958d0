import { pinRefusal } from "../../carry/pins.ts";
import { COMMAND } from "../../settings/source.ts";
import { oneLine, printable } from "../../text.ts";
import type { Controls } from "./controls.ts";

const NO_PINS = `There are no pins. To add one, type /${COMMAND} pin <text>.`;

/** The TUI shows the pin's own message as soon as Pi is idle, so a notice would say it twice. */
function confirm(controls: Controls, text: string): void {
	const { ctx, notices } = controls.host;
	if (ctx.mode !== "tui" || !ctx.isIdle()) notices.answer(text);
	controls.show();
}

export function pin(controls: Controls, typed: string): void {
	const { pinboard, host } = controls;
	const text = printable(typed).trim();
	const pins = pinboard.list();
	const refusal = text ? pinRefusal(text, pins) : `Say what to pin: /${COMMAND} pin <text>`;
	if (refusal) {
		host.notices.warn(`Nothing was pinned. ${refusal}`);
		return;
	}
	pinboard.pin(text);
	confirm(controls, `Pinned as ${pins.length + 1}: ${oneLine(text, 80)}`);
}

export function unpin(controls: Controls, typed: string): void {
	const pins = controls.pinboard.list();
	const chosen = /^#?\d+\.?$/.test(typed) ? pins[Number(typed.replace("#", "")) - 1] : undefined;
	if (!chosen) {
		const help = `Give a number from 1 to ${pins.length}. To see the numbers, type /${COMMAND} pins.`;
		controls.host.notices.warn(`Nothing was unpinned. ${pins.length > 0 ? help : NO_PINS}`);
		return;
	}
	controls.pinboard.unpin(chosen);
	confirm(controls, `Unpinned: ${oneLine(chosen.text, 80)}`);
}

export function listPins({ pinboard, host }: Controls): void {
	const lines = pinboard.list().map(({ text }, at) => `${at + 1}. ${text}`);
	host.notices.answer(lines.join("\n") || NO_PINS);
}
