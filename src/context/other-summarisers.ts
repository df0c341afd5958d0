// Pi does not say who answers `session_before_compact`, so the branch's compactions have to show it.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { compactionRecordOf, isUnreadable } from "../stored.ts";
import { isRecord } from "../values.ts";

const PI_DETAILS = ["readFiles", "modifiedFiles"];

export class OtherSummarisers {
	/**
	 * `seen`: Pi stored another extension's summary, and has written none itself since.
	 * `keepsState`: the same, and its `details` hold data that we cannot read, and that may be the history itself.
	 */
	evidence: "seen" | "keepsState" | undefined;

	add(entry: SessionEntry): void {
		if (entry.type !== "compaction" || isUnreadable(entry) || compactionRecordOf(entry)) return;
		const keys = isRecord(entry.details) ? Object.keys(entry.details) : [];
		const keepsState = keys.some((key) => !PI_DETAILS.includes(key));
		if (entry.fromHook) this.evidence = keepsState ? "keepsState" : "seen";
		else this.evidence = undefined;
	}
}
