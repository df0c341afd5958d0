// Tells the tool calls that asked the user something, by Pi's dialog events.
import { contentText, type ToolResultMessage } from "@earendil-works/pi-ai";
import type { UIPromptStartEvent } from "@earendil-works/pi-coding-agent";
import { type Dialog, FORMAT_VERSION } from "../stored.ts";
import { oneLine } from "../text.ts";
import { plainText } from "./history.ts";

type Opened = Pick<UIPromptStartEvent, "kind" | "title">;

/** A tool may ask for confirmation and then return its real output. A result longer than this is taken for that. */
const MAX_CHOICE_RESULT_CHARS = 600;
const MAX_TITLE_CHARS = 500;

export class Dialogs {
	/** Calls that a permission gate may still be asking about, and calls that are running and could open a dialog. */
	private readonly awaitingPermission = new Set<string>();
	private readonly running = new Map<string, unknown>();
	/** Pi does not say which call opened a dialog. We take one whose arguments hold its title, else the first to end. */
	private unclaimed: (Opened & { calls: Set<string>; isOpen: boolean })[] = [];
	private readonly claimed = new Map<string, Opened[]>();

	callAnnounced(id: string): void {
		this.awaitingPermission.add(id);
	}

	callAllowed(id: string, args: unknown, mayAsk: boolean): void {
		this.awaitingPermission.delete(id);
		if (mayAsk) this.running.set(id, args);
	}

	/** A dialog that opens while a call awaits permission belongs to a permission gate, and is ignored. */
	opened({ kind, title }: Opened): void {
		if (this.awaitingPermission.size > 0 || this.running.size === 0) return;
		const all = [...this.running.keys()];
		const named = all.filter((id) => title && plainText(this.running.get(id)).includes(title));
		this.unclaimed.push({ kind, title, calls: new Set(named.length > 0 ? named : all), isOpen: true });
	}

	closed(): void {
		for (const dialog of this.unclaimed) dialog.isOpen = false;
	}

	callEnded(id: string): void {
		this.awaitingPermission.delete(id);
		this.running.delete(id);
		const own = this.unclaimed.filter(({ calls, isOpen }) => !isOpen && calls.has(id));
		if (own.length > 0) this.claimed.set(id, own);
		this.unclaimed = this.running.size > 0 ? this.unclaimed.filter((dialog) => !own.includes(dialog)) : [];
	}

	/** The mark to store in front of the result, if it is the user's answer. */
	markFor({ toolCallId, content, isError, timestamp }: ToolResultMessage): Dialog | undefined {
		const dialogs = this.claimed.get(toolCallId);
		this.claimed.delete(toolCallId);
		if (!dialogs || isError) return undefined;
		const isChoice = dialogs.every(({ kind }) => kind === "confirm" || kind === "select");
		if (isChoice && contentText(content).length > MAX_CHOICE_RESULT_CHARS) return undefined;
		const title = oneLine(dialogs.map((dialog) => dialog.title ?? "").join(" "), MAX_TITLE_CHARS);
		return { version: FORMAT_VERSION, toolCallId, messageTimestamp: timestamp, title };
	}
}
