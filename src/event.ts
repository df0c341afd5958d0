// What other extensions can listen to: `pi.events.on(COMPACTED_EVENT, …)`.
import type { CompactionEntry } from "@earendil-works/pi-coding-agent";

export const COMPACTED_EVENT = "pi-early-compact:compacted";

/** `pi.events.emit(STATUS_REQUEST, callback)` gives the callback what `status json` prints, or nothing if no session is open. */
export const STATUS_REQUEST = "pi-early-compact:status";

export interface CompactedEvent {
	/** As Pi stored it. */
	entry: CompactionEntry;
	tokensBefore: number;
	/** An estimate. */
	tokensAfter: number;
	/** How the summary was written. "pi" stands for Pi or another extension. */
	route: "cached" | "transcript" | "digest" | "pi";
	/** How long the agent stood still. */
	waitedMs: number;
}
