// Pi does not say who answers `session_before_compact`, so the branch's compactions have to show it.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { compactionRecordOf, isUnreadable } from "../stored.ts";
import { isRecord } from "../values.ts";

/**
 * `session_before_compact` normally reaches us within milliseconds. A longer delay means that an earlier handler is
 * calling a model: to write its own summary, which ours then overrules, or only to save notes.
 */
const SLOW_HANDLER_MS = 2000;
const PI_DETAILS = ["readFiles", "modifiedFiles"];

export class OtherSummarisers {
	/**
	 * `seen`: Pi stored another extension's summary, and has written none itself since.
	 * `keepsState`: the same, and its `details` hold data that we cannot read, and that may be the history itself.
	 * `suspected`: a handler before ours was slow.
	 */
	evidence: "seen" | "keepsState" | "suspected" | undefined;
	/** Pi wrote the summary after a slow handler had had its turn, so that handler is no summariser. */
	private isSlowHandlerCleared = false;

	add(entry: SessionEntry): void {
		if (entry.type !== "compaction" || isUnreadable(entry)) return;
		const record = compactionRecordOf(entry);
		if (record) {
			const isSlow = (record.handlersMs ?? 0) > SLOW_HANDLER_MS;
			if (isSlow && !this.isSlowHandlerCleared) this.evidence ??= "suspected";
		} else if (entry.fromHook) {
			const keys = isRecord(entry.details) ? Object.keys(entry.details) : [];
			this.evidence = keys.some((key) => !PI_DETAILS.includes(key)) ? "keepsState" : "seen";
		} else {
			this.isSlowHandlerCleared ||= this.evidence === "suspected";
			this.evidence = undefined;
		}
	}
}
