// Our compactions leave the TUI's chat alone, so it would grow without end, and Pi would get slow at drawing it.
// Once enough of it has been compacted, Pi draws it anew, at a moment when nobody is likely to be reading the old part.
import type { BranchView } from "../log/branch-view.ts";
import type { Host } from "../pi/host.ts";

/** With 6,000 entries on the screen, Ctrl+O takes seconds. */
export const MAX_COMPACTED_ENTRIES_IN_CHAT = 1000;
/** Scrolling does not reach an extension, so only a long time without a key suggests that the user has left. */
const AWAY_AFTER_MS = 15 * 60_000;

export class ChatLimit {
	private readonly host: Host;
	private readonly viewOf: () => BranchView;
	/** The branch that is on the screen, and the first of its entries that is. */
	private drawn: { view: BranchView; from: number } | undefined;
	private lastKeyAt = Date.now();

	constructor(host: Host, viewOf: () => BranchView) {
		this.host = host;
		this.viewOf = viewOf;
		if (host.ctx.mode !== "tui") return;
		const stop = host.ctx.ui.onTerminalInput(() => {
			this.lastKeyAt = Date.now();
			return undefined;
		});
		host.lifetime.signal.addEventListener("abort", stop);
	}

	/** Pi has drawn the chat anew, as it does at a start, after `/tree`, and after a compaction of its own. */
	noteRedrawn(): void {
		const view = this.viewOf();
		this.drawn = { view, from: cutOf(view) };
	}

	/** `hasJustSent`: the user has sent a prompt, and so is looking at the end of the chat. */
	trimIfUnread(hasJustSent: boolean): void {
		const { ctx, seam } = this.host;
		if (ctx.mode !== "tui" || !(hasJustSent || Date.now() - this.lastKeyAt > AWAY_AFTER_MS)) return;
		const view = this.viewOf();
		const { stored } = view.context;
		if (!stored || this.drawn?.view !== view || cutOf(view) - this.drawn.from <= MAX_COMPACTED_ENTRIES_IN_CHAT) return;
		seam.redrawChat(stored.entry);
		this.noteRedrawn();
	}
}

function cutOf(view: BranchView): number {
	const { compaction } = view.context;
	return compaction ? view.indexOfCut(compaction.entry.firstKeptEntryId) : 0;
}
