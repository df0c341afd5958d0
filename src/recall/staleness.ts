// How old a find is, and whether its file has moved on.

import { statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { BranchView } from "../log/branch-view.ts";
import { modifiedBy } from "../log/calls.ts";
import { callsIn, History } from "../log/history.ts";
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
	private readonly cwd: string;
	/** The entry of the last call that changed each file. Tools may work on another machine, where the disk tells nothing. */
	private lastChanges: Map<string, string> | undefined;

	constructor(view: BranchView, cwd: string) {
		this.view = view;
		this.cwd = cwd;
	}

	ageOf({ place }: Document): string {
		const { entries } = this.view;
		const ms = Date.now() - Date.parse(entries[place]?.timestamp ?? "");
		const [unit, length] = UNITS.find(([, each]) => ms >= 2 * each) ?? UNITS[2];
		return `${plural(entries.slice(place + 1).filter(isReply).length, "turn")}, ${plural(Math.max(0, Math.round(ms / length)), unit)} ago`;
	}

	/** Those of its files that a later call or anyone else has changed. */
	changedFilesOf({ files, place }: Document): string[] {
		if (files.length === 0) return [];
		const { view } = this;
		const { entries } = view;
		this.lastChanges ??= new Map(
			callsIn(new History(view, "all").allMessages(0))
				.filter(({ isOk }) => isOk)
				.flatMap((call) => modifiedBy(call).map((path) => [this.pathOf(path), call.id] as const)),
		);
		// What a reply writes is in the file only once its calls have their results.
		const endsTurn = (entry: SessionEntry, at: number): boolean =>
			at > place && entry.type === "message" && entry.message.role !== "toolResult";
		const turnEnd = entries.findIndex(endsTurn);
		const done = entries[place] && isReply(entries[place]) ? (turnEnd < 0 ? entries.length : turnEnd) - 1 : place;
		const doneAt = Date.parse(entries[done]?.timestamp ?? "");
		return files.flatMap((file) => {
			const path = this.pathOf(file);
			const changedBy = this.lastChanges?.get(path);
			const time = modifiedAt(path);
			const isChanged = entries.findLastIndex(({ id }) => id === changedBy) > done || Math.floor(time ?? 0) > doneAt;
			return isChanged ? file : time === undefined ? `${file} (not on this disk)` : [];
		});
	}

	/** As Pi's tools read a path. */
	private pathOf(file: string): string {
		return resolve(this.cwd, file.replace(/^@/, "").replace(/^~(?=\/)/, homedir));
	}
}
