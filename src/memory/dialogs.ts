// Tells the tool calls that asked the user something, by Pi's dialog events.
import { contentText, type ToolResultMessage } from "@earendil-works/pi-ai";
import type { UIPromptStartEvent } from "@earendil-works/pi-coding-agent";
import { type Dialog, FORMAT_VERSION } from "../stored.ts";
import { oneLine } from "../text.ts";
import { plainText } from "./history.ts";

type Opened = Pick<UIPromptStartEvent, "kind" | "title">;

/** A tool that asks for leave and then does its work returns that work, which is not the user's word. */
const LONGEST_CHOICE = 600;
const LONGEST_TITLE = 500;

export class Dialogs {
	/** Calls that other extensions may still be vetting, and calls that are running and could ask. */
	private readonly vetted = new Set<string>();
	private readonly running = new Map<string, unknown>();
	/** Pi does not say whose a dialog is. Unless a call's arguments hold its title, the first to end after it has it. */
	private unclaimed: (Opened & { calls: Set<string>; isOpen: boolean })[] = [];
	private readonly claimed = new Map<string, Opened[]>();

	callAnnounced(id: string): void {
		this.vetted.add(id);
	}

	callAllowed(id: string, args: unknown, mayAsk: boolean): void {
		this.vetted.delete(id);
		if (mayAsk) this.running.set(id, args);
	}

	/** One that opens while a call is being vetted is a permission gate's. */
	opened({ kind, title }: Opened): void {
		if (this.vetted.size > 0 || this.running.size === 0) return;
		const all = [...this.running.keys()];
		const named = all.filter((id) => title && plainText(this.running.get(id)).includes(title));
		this.unclaimed.push({ kind, title, calls: new Set(named.length > 0 ? named : all), isOpen: true });
	}

	closed(): void {
		for (const dialog of this.unclaimed) dialog.isOpen = false;
	}

	callEnded(id: string): void {
		this.vetted.delete(id);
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
		if (isChoice && contentText(content).length > LONGEST_CHOICE) return undefined;
		const title = oneLine(dialogs.map((dialog) => dialog.title ?? "").join(" "), LONGEST_TITLE);
		return { version: FORMAT_VERSION, toolCallId, messageTimestamp: timestamp, title };
	}
}
