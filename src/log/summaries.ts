// Which of a branch's summaries stand, after the user's corrections and undos, and which one is ready.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { type Compaction, KEPT_USAGE, type ReadySummary, recordOf } from "./records.ts";
import { withoutSections } from "./tags.ts";

/** Pi has no way to end a compaction, so undoing the first one leaves this in the summary's place. */
export const NO_SUMMARY = "Nothing is summarised. The whole conversation follows.";

export interface StandingSummary extends Compaction {
	/** The texts that it has had, oldest first. Each after the first is a correction that still stands. */
	versions: string[];
}

export function isDigest(compaction: Compaction | undefined): boolean {
	return compaction?.own?.route === "digest";
}

export class Summaries {
	/** Oldest first. The last is in force, and there is none once all have been undone. */
	readonly active: StandingSummary[] = [];
	/** The lines that the user's corrections have added. */
	readonly corrections = new Set<string>();
	/** Written, and neither used nor dropped. */
	ready: ReadySummary | undefined;
	/** How many were begun since the last compaction and then not wanted. A failure does not count. */
	unused = 0;
	/** One has been begun, and nothing says how it ended. */
	isOpen = false;
	/** The texts that the ready summary had before the user corrected it. */
	readyVersions: string[] = [];
	private lastId: string | undefined;

	/** Returns the compaction that this entry brings into force. A pending one appears again when Pi stores it. */
	add(entry: SessionEntry): Compaction | undefined {
		const record = recordOf(entry);
		if (entry.type === "usage" && entry.kind === KEPT_USAGE && this.ready?.usage) {
			this.ready = { ...this.ready, usage: undefined, recordedUsage: this.ready.usage };
		}
		switch (record?.name) {
			case "started":
				this.unused += Number(this.isOpen);
				this.isOpen = true;
				return undefined;
			case "ready": {
				const { name, version, ...ready } = record;
				const versions = this.ready?.startedAt === ready.startedAt ? [...this.readyVersions, this.ready.text] : [];
				this.readyVersions = this.revise(versions, ready.text).slice(0, -1);
				this.ready = ready;
				return undefined;
			}
			case "dropped":
				this.unused += Number(this.isOpen && record.outcome !== "failed");
				this.isOpen = false;
				this.ready = undefined;
				return undefined;
			case "compaction":
				if (record.own && record.own.summaryId === this.lastId) return undefined;
				this.addCompaction(record);
				return record;
			default:
				return undefined;
		}
	}

	private addCompaction({ entry, own }: Compaction): void {
		const { active } = this;
		switch (own?.revision) {
			case undefined: {
				const readyVersions = own && own.summaryId === this.ready?.id ? this.readyVersions : [];
				active.push({ entry, own, versions: [...readyVersions, entry.summary] });
				break;
			}
			case "edit": {
				const versions = this.revise(active.pop()?.versions ?? [], entry.summary);
				active.push({ entry, own, versions });
				break;
			}
			case "undo": {
				// It restates the summary before the last.
				const [before] = active.splice(-2).slice(0, -1);
				if (before) active.push({ entry, own, versions: before.versions });
			}
		}
		this.lastId = own?.summaryId;
		this.ready = undefined;
		this.unused = 0;
		this.isOpen = false;
	}

	/** The versions after this text has replaced the last. A return to the one before takes a correction back. */
	private revise(versions: readonly string[], text: string): string[] {
		const [last, earlier] = [versions.at(-1), versions.at(-2)];
		if (last === undefined) return [text];
		if (earlier !== undefined && withoutSections(earlier) === withoutSections(text)) {
			for (const line of linesAdded(earlier, withoutSections(last))) this.corrections.delete(line);
			return versions.slice(0, -1);
		}
		for (const line of linesAdded(last, withoutSections(text))) this.corrections.add(line);
		return [...versions, text];
	}
}

export function linesAdded(older: string, newer: string): string[] {
	const known = new Set(older.split("\n"));
	return newer.split("\n").filter((line) => line.trim() && !known.has(line));
}
