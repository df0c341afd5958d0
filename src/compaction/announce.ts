import type { CompactionEntry } from "@earendil-works/pi-coding-agent";
import type { Host } from "../pi/host.ts";
import { compactionRecordOf, NAME, type Route } from "../stored.ts";
import { formatTokens } from "../text.ts";
import type { Sizes } from "./finished.ts";

const COMPACTED_EVENT = `${NAME}:compacted`;

export interface CompactedEvent {
	entry: CompactionEntry;
	tokensBefore: number;
	tokensAfter: number;
	/** "pi" in idle mode, where Pi's pipeline writes the summary. */
	route: Route | "pi";
	waitedMs: number;
}

export function announceStart({ notices }: Host, tokens: number, isInBackground: boolean): void {
	const size = formatTokens(tokens);
	notices.inform(
		isInBackground ? `Summarising ${size} of context in the background.` : `Compacting ${size} of context.`,
	);
}

export function announceCompaction({ pi, notices }: Host, entry: CompactionEntry, sizes: Sizes): void {
	const record = compactionRecordOf(entry);
	const event: CompactedEvent = {
		entry,
		tokensBefore: sizes.before,
		tokensAfter: sizes.after,
		route: record?.route ?? "pi",
		waitedMs: record?.waitedMs ?? 0,
	};
	pi.events.emit(COMPACTED_EVENT, event);
	notices.inform(`Compacted ${formatTokens(sizes.before)} → ~${formatTokens(sizes.after)}.`);
}
