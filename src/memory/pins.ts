// A pin is a message at the end of the context, so it leaves the cached prefix alone and follows the branch.

import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { SentText, WITHHELD } from "../providers/sent-text.ts";
import { PIN_MESSAGE, type PinChange, pinChangeOf } from "../stored.ts";
import { plural } from "../text.ts";
import { sum } from "../values.ts";
import type { SplitHistory } from "./carried/split-history.ts";
import { writeQuote } from "./sections.ts";

export type Pin = Pick<PinChange, "id" | "text">;

const MAX_PIN_CHARS = 2000;
const MAX_TOTAL_PIN_CHARS = 6000;

/** `later` holds changes that the entries lack so far. No two pins have one text. */
export function pinsIn(entries: readonly SessionEntry[], later: readonly PinChange[] = []): Pin[] {
	const pins = new Map<string, Pin>();
	for (const { action, id, text } of [...entries.flatMap((entry) => pinChangeOf(entry) ?? []), ...later]) {
		if (action === "pin") pins.set(text, { id, text });
		else pins.delete(text);
	}
	return [...pins.values()];
}

/** The pins that a summary replaces, less what other extensions hid of their messages. */
export function pinsAsShown({ entries, replaced }: SplitHistory): string[] {
	const messages = replaced.flatMap(({ message }) =>
		message.role === "custom" && message.customType === PIN_MESSAGE ? contentText(message.content) : [],
	);
	// Without the tags, which would stick to a pin's first and last word.
	const sent = new SentText(messages.map((text) => text.slice(text.indexOf(">") + 1, text.lastIndexOf("<"))));
	return pinsIn(entries)
		.map(({ text }) => sent.partOf(text))
		.filter((text) => text !== WITHHELD);
}

/** Why the text cannot be pinned, if it cannot. */
export function pinRefusal(text: string, pins: readonly Pin[]): string | undefined {
	const twin = pins.findIndex((pin) => pin.text === text);
	if (twin >= 0) return `That is already pin ${twin + 1}.`;
	if (text.length > MAX_PIN_CHARS) {
		return `A pin holds at most ${plural(MAX_PIN_CHARS, "character")}, and this has ${text.length}. Shorten it.`;
	}
	const total = text.length + sum(pins, (pin) => pin.text.length);
	return total > MAX_TOTAL_PIN_CHARS
		? `Pins hold at most ${plural(MAX_TOTAL_PIN_CHARS, "character")} in all, and this would make ${total}. Unpin one first.`
		: undefined;
}

export function pinMessageText({ action, text }: PinChange): string {
	const label =
		action === "pin"
			? "The user pinned this note. It applies from now on, and needs no reply."
			: "The user unpinned this note. It no longer applies.";
	return `${label}\n${writeQuote({ tag: "pin", text })}`;
}
