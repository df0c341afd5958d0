// A pin is a message at the end of the context, so it leaves the cached prefix alone and follows the branch.

import { randomUUID } from "node:crypto";
import { contentText } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { BranchView } from "../log/branch-view.ts";
import { FORMAT_VERSION, PIN_MESSAGE, type RecordData, recordOf } from "../log/records.ts";
import type { Host } from "../pi/host.ts";
import { plural } from "../text.ts";
import { sum } from "../values.ts";
import { writeQuote } from "./sections.ts";
import type { SplitHistory } from "./split-history.ts";

export type PinChange = RecordData<"pin">;
export type Pin = Pick<PinChange, "id" | "text">;

const MAX_PIN_CHARS = 2000;
const MAX_TOTAL_PIN_CHARS = 6000;

/** `later` holds changes that the entries lack so far. No two pins have one text. */
function pinsIn(entries: readonly SessionEntry[], later: readonly PinChange[] = []): Pin[] {
	const pins = new Map<string, Pin>();
	for (const { action, id, text } of [...entries.map(recordOf).filter((record) => record?.name === "pin"), ...later]) {
		if (action === "pin") pins.set(text, { id, text });
		else pins.delete(text);
	}
	return [...pins.values()];
}

/** The pins that a summary replaces, each as its message was last sent. */
export function pinsAsSent({ entries, replaced }: SplitHistory): string[] {
	const sent = new Map(replaced.map((each) => [each.id, each]));
	const entryIds = new Map<string, string>();
	for (const entry of entries) {
		const record = recordOf(entry);
		if (record?.name === "pin" && record.action === "pin") entryIds.set(record.id, entry.id);
	}
	return pinsIn(entries).flatMap(({ id, text }) => {
		const { message, isChanged } = sent.get(entryIds.get(id) ?? "") ?? {};
		if (message?.role !== "custom") return [];
		const shown = contentText(message.content);
		return isChanged ? (/<(pin[-\d]*)>(.*)<\/\1>/s.exec(shown)?.[2] ?? shown) : text;
	});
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

/** Reads and writes the current branch's pins. */
export class Pinboard {
	private readonly host: Host;
	private readonly viewOf: () => BranchView;
	/** During a run Pi holds a message back until the turn ends. */
	private heldBack: PinChange[] = [];

	constructor(host: Host, viewOf: () => BranchView) {
		this.viewOf = viewOf;
		this.host = host;
	}

	list(): Pin[] {
		if (this.host.ctx.isIdle()) this.settled();
		return pinsIn(this.viewOf().entries, this.heldBack);
	}

	pin(text: string): void {
		this.send({ action: "pin", id: randomUUID(), text });
	}

	unpin(pin: Pin): void {
		this.send({ action: "unpin", ...pin });
	}

	/** A settled run has delivered everything. */
	settled(): void {
		this.heldBack = [];
	}

	private send(change: PinChange): void {
		const { pi, ctx, file } = this.host;
		if (!ctx.isIdle()) this.heldBack.push(change);
		const message = {
			customType: PIN_MESSAGE,
			content: pinMessageText(change),
			display: true,
			details: { ...change, version: FORMAT_VERSION },
		};
		file.write(() => {
			const leafId = ctx.sessionManager.getLeafId();
			pi.sendMessage(message, { triggerTurn: false });
			// Pi reports a failure here itself, and throws nothing.
			if (ctx.isIdle() && ctx.sessionManager.getLeafId() === leafId) throw new Error("Pi did not store the pin");
		});
	}
}
