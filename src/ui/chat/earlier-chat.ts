// After a compaction Pi draws only the entries that were kept. This draws the conversation before them, on the screen alone.
// An extension can draw in the chat only at an entry of its own, so an empty one, an anchor, goes before each message.
// Whichever message a compaction keeps first, its anchor then stands at the top.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type EntryRenderer, type SessionEntry, sessionEntryToContextMessages } from "@earendil-works/pi-coding-agent";
import { type Component, Spacer, Text } from "@earendil-works/pi-tui";
import type { BranchView } from "../../log/branch-view.ts";
import { nearestAnchor, RECALL_TOOL } from "../../log/records.ts";
import type { Host } from "../../pi/host.ts";
import { plural } from "../../text.ts";
import { callLine, componentsOf, type Look } from "./messages.ts";

/** Prompts and replies. A terminal's scrollback seldom holds as much. */
export const MAX_MESSAGES = 1000;

function isPromptOrReply(entry: SessionEntry): boolean {
	return entry.type === "message" && (entry.message.role === "user" || entry.message.role === "assistant");
}

/** What Pi has removed from the chat, as one component. It lasts until Pi draws the chat anew. */
class RemovedChat implements Component {
	private readonly chat: EarlierChat;
	private readonly entries: readonly SessionEntry[];
	private isExpanded = false;
	private drawn = { key: "", lines: [] as string[] };

	constructor(chat: EarlierChat, entries: readonly SessionEntry[]) {
		this.chat = chat;
		this.entries = entries;
	}

	/** Runs for every frame, so the lines are kept. */
	render(width: number): string[] {
		const { chat } = this;
		if (chat.isOver) return this.drawn.key.startsWith(`[${width},`) ? this.drawn.lines : [];
		const [look, marker] = [chat.look(this.isExpanded), chat.marker()];
		const key = JSON.stringify([width, look, marker]);
		if (key !== this.drawn.key)
			this.drawn = { key, lines: chat.components(this.entries, look, marker).flatMap((each) => each.render(width)) };
		return this.drawn.lines;
	}

	setExpanded(isExpanded: boolean): void {
		this.isExpanded = isExpanded;
	}

	invalidate(): void {
		this.drawn.key = "";
		this.chat.forgetComponents();
	}
}

/** The line that says where the agent's view begins, and the first entry of that view. */
interface Marker {
	text: string;
	firstKeptEntryId: string | undefined;
}

export class EarlierChat {
	private readonly host: Host;
	private readonly viewOf: () => BranchView;
	private top: { compactionId: string; anchorId: string | undefined; component: RemovedChat } | undefined;
	private header: Component | undefined;
	/** So that a compaction lays out only the messages that it has just removed. */
	private made = { look: "", byEntry: new Map<SessionEntry, Component[]>() };

	constructor(host: Host, viewOf: () => BranchView) {
		this.host = host;
		this.viewOf = viewOf;
	}

	get isOver(): boolean {
		return this.host.lifetime.isOver;
	}

	/** Pi stores the message just after this. A compaction never keeps a tool's result first. */
	beforeMessage({ role }: AgentMessage): void {
		if (role !== "toolResult" && role !== "system") this.placeAnchor();
	}

	/** Also for when a run has ended, as Pi tells no extension of a message that it stores while idle. */
	placeAnchor(): void {
		if (this.host.ctx.mode !== "tui") return;
		const { entries } = this.viewOf();
		if (nearestAnchor(entries, entries.length - 1, -1) < 0) this.host.file.appendUnlessContinued("anchor", {});
	}

	/** What this anchor draws, if it is the one at the top. */
	at(anchorId: string): RemovedChat | undefined {
		const top = this.currentTop();
		return top?.anchorId === anchorId ? top.component : undefined;
	}

	/**
	 * Messages that were stored without us, or without a TUI, have no anchor. Then only the header lies above them.
	 * That is no first choice, since there is just one and other extensions use it.
	 */
	updateHeader(): void {
		const { ctx } = this.host;
		const top = ctx.mode === "tui" ? this.currentTop() : undefined;
		const header = top && !top.anchorId ? top.component : undefined;
		if (header !== this.header) ctx.ui.setHeader(header && (() => header));
		this.header = header;
	}

	look(isExpanded: boolean): Look {
		const { hideThinkingBlock, outputPad, markdown } = this.host.pi.getSettings();
		const padding = outputPad === 0 ? 0 : 1;
		return {
			hidesThinking: hideThinkingBlock === true,
			padding,
			codeBlockIndent: markdown?.codeBlockIndent,
			isExpanded,
		};
	}

	/** It goes by the compaction in force, as Pi does not redraw for an undo that it has yet to store. */
	marker(): Marker {
		const { context, summaries } = this.viewOf();
		const { entry, own } = context.compaction ?? {};
		const search = this.host.pi.getActiveTools().includes(RECALL_TOOL) ? ", and can search the rest" : "";
		const view = `The agent's view begins here. It has notes on what is above${search}.`;
		const undone = `Undone: the history ${summaries.standing.length > 0 ? `below is back. ${view}` : "is back, and the agent sees all of it."}`;
		return { text: own?.revision === "undo" ? undone : view, firstKeptEntryId: entry?.firstKeptEntryId };
	}

	components(removed: readonly SessionEntry[], look: Look, marker: Marker): Component[] {
		const { theme } = this.host.ctx.ui;
		const note = (text: string): Component[] => [
			new Spacer(1),
			new Text(theme.fg("dim", `── ${text}`), look.padding, 0),
		];
		const messages = removed.filter(isPromptOrReply);
		const first = messages.at(-MAX_MESSAGES);
		const leftOut = messages.length - MAX_MESSAGES;
		const entries = first && leftOut > 0 ? removed.slice(removed.indexOf(first)) : removed;
		const known = this.made.look === JSON.stringify(look) ? this.made.byEntry : undefined;
		this.made = { look: JSON.stringify(look), byEntry: new Map() };
		let reply: AgentMessage | undefined;
		const drawn = entries.map((entry) => {
			const [message] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
			if (message?.role === "assistant") reply = message;
			const components = known?.get(entry) ?? (message ? this.draw(message, reply, look) : []);
			this.made.byEntry.set(entry, components);
			return components;
		});
		const isKept = ({ id }: SessionEntry): boolean => id === marker.firstKeptEntryId;
		// An undo may have brought back even more than is drawn.
		const markerAt = removed.some(isKept) ? Math.max(0, entries.findIndex(isKept)) : entries.length;
		const rest = leftOut > 0 ? note(`${plural(leftOut, "older message")} not drawn here: see /tree or /export.`) : [];
		const all = [...rest, ...drawn.toSpliced(markerAt, 0, note(marker.text)).flat()];
		// Pi puts a blank line in front.
		return all[0] instanceof Spacer ? all.slice(1) : all;
	}

	forgetComponents(): void {
		this.made.byEntry.clear();
	}

	private draw(message: AgentMessage, reply: AgentMessage | undefined, look: Look): Component[] {
		const { theme } = this.host.ctx.ui;
		return message.role === "toolResult" ? [callLine(message, reply, look, theme)] : componentsOf(message, look, theme);
	}

	private currentTop(): EarlierChat["top"] {
		const view = this.viewOf();
		const { lastStored, entries } = view;
		if (lastStored && lastStored.id !== this.top?.compactionId) {
			const cut = view.indexOfCut(lastStored.firstKeptEntryId);
			const anchor = nearestAnchor(entries, cut, 1);
			const anchorId = anchor < entries.indexOf(lastStored) ? entries[anchor]?.id : undefined;
			this.top = { compactionId: lastStored.id, anchorId, component: new RemovedChat(this, entries.slice(0, cut)) };
		}
		return lastStored && this.top;
	}
}

/**
 * After `/reload`, `/resume` and `/fork` Pi draws the chat before it tells us of the session. The first anchor that it
 * asks about is then the only one that can be at the top, and gets a component that looks for its content later.
 */
export function anchorRenderer(chatOf: () => EarlierChat | undefined): EntryRenderer {
	let askedFirst: string | undefined;
	return ({ id }, { expanded }) => {
		const chat = chatOf();
		if (!chat) askedFirst ??= id;
		let content = chat?.at(id);
		if (!content && (chat || id !== askedFirst)) return undefined;
		return {
			render(width) {
				content ??= chatOf()?.at(id);
				content?.setExpanded(expanded);
				return content?.render(width) ?? [];
			},
			invalidate: () => content?.invalidate(),
		};
	};
}
