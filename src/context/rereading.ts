import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ToolCall } from "@earendil-works/pi-ai";
import { toolCallsOf } from "../messages.ts";
import type { Item } from "./context-window.ts";

/** Real agents read some things again after any compaction, about a fifth of what they go on to add. */
const NOTABLE_SHARE = 0.3;
/** Two rounds that are nearly all re-reading, or five that are a third. */
const LOOP_SHARES = 1.5;

function keyOf({ name, arguments: args }: ToolCall): string {
	return `${name} ${JSON.stringify(Object.entries(args ?? {}).sort(([a], [b]) => (a < b ? -1 : 1)))}`;
}

function keysIn(items: readonly Item[]): Set<string> {
	return new Set(items.flatMap(({ message }) => toolCallsOf(message).map(keyOf)));
}

/** How much of the context's growth comes from repeating calls whose results the last compaction removed. */
export class Rereading {
	private removed = new Set<string>();
	private readonly repeats = new Set<string>();
	private reread = 0;
	private grown = 0;
	/** The shares of the earlier rounds in a row in which the share was notable. */
	private earlierShares = 0;

	get isLoop(): boolean {
		return this.sharesInARow >= LOOP_SHARES;
	}

	count(message: AgentMessage, tokens: number): void {
		this.grown += tokens;
		if (message.role === "toolResult" && this.repeats.delete(message.toolCallId)) this.reread += tokens;
		if (this.removed.size === 0) return;
		for (const call of toolCallsOf(message)) if (this.removed.delete(keyOf(call))) this.repeats.add(call.id);
	}

	countCompaction(before: readonly Item[], after: readonly Item[]): void {
		this.earlierShares = this.sharesInARow;
		this.removed = keysIn(before).difference(keysIn(after));
		this.repeats.clear();
		[this.reread, this.grown] = [0, 0];
	}

	private get sharesInARow(): number {
		const share = this.reread / Math.max(1, this.grown);
		return share >= NOTABLE_SHARE ? this.earlierShares + share : 0;
	}
}
