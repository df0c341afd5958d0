import type { SessionManager } from "@earendil-works/pi-coding-agent";
import { FORMAT_VERSION, NAME } from "../src/log/records.ts";

/** Records what the extension does at a compaction where no other extension changes requests: all so far may be quoted. */
export function markCompared(session: SessionManager): void {
	const range = { firstEntryId: session.getBranch()[0]?.id ?? "", lastEntryId: session.getLeafId() ?? "" };
	session.appendCustomEntry(`${NAME}:as-sent`, { version: FORMAT_VERSION, range, changes: [] });
}
