// How old a find is, whether its file has moved on, and whether its command has run again.

import { statSync } from "node:fs";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { BranchView } from "../log/branch-view.ts";
import { modifiedBy } from "../log/calls.ts";
import { callsIn, History } from "../log/history.ts";
import { fileIdentifier } from "../log/paths.ts";
import { plural } from "../text.ts";
import type { Document } from "./documents.ts";

const UNITS = [
	["day", 86_400_000],
	["hour", 3_600_000],
	["minute", 60_000],
] as const;

function isReply(entry: SessionEntry): boolean {
	return entry.type === "message" && entry.message.role === "assistant";
}

function modifiedAt(path: string): number | undefined {
	try {
		return statSync(path).mtimeMs;
	} catch {
		return undefined;
	}
}

export class Staleness {
	private readonly view: BranchView;
	private readonly fileOf: (path: string) => string;
	private readonly documents: readonly Document[];
	/** The entry of the last call that changed each file. Tools may work on another machine, where the disk tells nothing. */
	private lastChanges: Map<string, string> | undefined;

	constructor(view: BranchView, cwd: string, documents: readonly Document[]) {
		this.view = view;
		this.fileOf = fileIdentifier(cwd);
		this.documents = documents;
	}

	/** Whether they are runs of one command, or readings and writings of one file. */
	areVersions({ subject: one }: Document, { subject: other }: Document): boolean {
		if (!one || !other) return false;
		if ("command" in one) return "command" in other && one.command === other.command;
		return "file" in other && this.fileOf(one.file) === this.fileOf(other.file);
	}

	newerVersionOf(document: Document): Document | undefined {
		const newest = this.documents.findLast((each) => this.areVersions(document, each));
		return newest === document ? undefined : newest;
	}

	ageOf({ place }: Document): string {
		const { entries } = this.view;
		const ms = Date.now() - Date.parse(entries[place]?.timestamp ?? "");
		const [unit, length] = UNITS.find(([, each]) => ms >= 2 * each) ?? UNITS[2];
		return `${plural(entries.slice(place + 1).filter(isReply).length, "turn")} and ${plural(Math.max(0, Math.round(ms / length)), unit)} ago`;
	}

	/** Those of its files that a later call or anyone else has changed, and the others of which the disk tells nothing. */
	filesOf({ files, place }: Document): Partial<Record<"changed" | "absent" | "same", string[]>> {
		if (files.length === 0) return {};
		const { view } = this;
		const { entries } = view;
		this.lastChanges ??= new Map(
			callsIn(new History(view, "all").allMessages(0))
				.filter(({ isOk }) => isOk)
				.flatMap((call) => modifiedBy(call).map((path) => [this.fileOf(path), call.id] as const)),
		);
		// What a reply writes is in the file only once its calls have their results.
		const endsTurn = (entry: SessionEntry, at: number): boolean =>
			at > place && entry.type === "message" && entry.message.role !== "toolResult";
		const turnEnd = entries.findIndex(endsTurn);
		const done = entries[place] && isReply(entries[place]) ? (turnEnd < 0 ? entries.length : turnEnd) - 1 : place;
		const doneAt = Date.parse(entries[done]?.timestamp ?? "");
		return Object.groupBy(files, (file) => {
			const path = this.fileOf(file);
			const changedBy = this.lastChanges?.get(path);
			const time = modifiedAt(path);
			const isChanged = entries.findLastIndex(({ id }) => id === changedBy) > done || Math.floor(time ?? 0) > doneAt;
			return isChanged ? "changed" : time === undefined ? "absent" : "same";
		});
	}
}
