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
	readonly standing: StandingSummary[] = [];
	/** The lines that the user's corrections have added. */
	readonly corrections = new Set<string>();
	/** Written, and neither used nor dropped. */
	ready: ReadySummary | undefined;
	/** How many were begun since the last compaction and then not wanted. A failure does not count. */
	unused = 0;
	/** One has been begun, and nothing says how it ended. */
	isOpen = false;
	/** The texts that the ready summary had before the user corrected it. */
	private readyVersions: string[] = [];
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
				this.readyVersions = this.ready?.startedAt === ready.startedAt ? [...this.readyVersions, this.ready.text] : [];
				this.noteCorrection(this.readyVersions.at(-1), ready.text);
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
		const { standing } = this;
		switch (own?.revision) {
			case undefined: {
				const readyVersions = own && own.summaryId === this.ready?.id ? this.readyVersions : [];
				standing.push({ entry, own, versions: [...readyVersions, entry.summary] });
				break;
			}
			case "edit": {
				const versions = standing.pop()?.versions ?? [];
				const earlier = versions.at(-2);
				const takesBack = earlier !== undefined && withoutSections(earlier) === withoutSections(entry.summary);
				this.noteCorrection(versions.at(-1), entry.summary);
				standing.push({ entry, own, versions: takesBack ? versions.slice(0, -1) : [...versions, entry.summary] });
				break;
			}
			case "undo": {
				// It restates the summary before the last.
				const [before] = standing.splice(-2).slice(0, -1);
				if (before) standing.push({ entry, own, versions: before.versions });
			}
		}
		this.lastId = own?.summaryId;
		this.ready = undefined;
		this.unused = 0;
		this.isOpen = false;
	}

	private noteCorrection(older: string | undefined, newer: string): void {
		if (older !== undefined) for (const line of linesAdded(older, withoutSections(newer))) this.corrections.add(line);
	}
}

export function linesAdded(older: string, newer: string): string[] {
	const known = new Set(older.split("\n"));
	return newer.split("\n").filter((line) => line.trim() && !known.has(line));
}
