// Which files the summarised history read and modified. Pi stops keeping these lists after an extension compacts.

import { isRead, modifiedBy, pathsOf } from "../log/calls.ts";
import { type Content, firstThatFit, newestFirst } from "./lines.ts";
import type { SplitHistory } from "./split-history.ts";

/** Newest first. */
export interface FileTrail {
	modifiedFiles: string[];
	readFiles: string[];
}

/** Pi's lists in a summary are the only record of a branch that was left. */
function listedIn({ replaced }: SplitHistory, tag: string): string[] {
	const ofBranches = replaced.flatMap(({ message }) => (message.role === "branchSummary" ? message.summary : []));
	const list = new RegExp(`(?<=^<${tag}>\\n)[^<]*(?=\\n</${tag}>$)`, "m");
	return ofBranches.flatMap((summary) => list.exec(summary)?.[0].split("\n") ?? []);
}

/** A call that failed or was aborted counts for nothing. */
export function fileTrail(past: SplitHistory): FileTrail {
	const done = past.calls.filter(({ isOk }) => isOk);
	const modified = [...listedIn(past, "modified-files"), ...done.flatMap(modifiedBy)];
	const read = [...listedIn(past, "read-files"), ...done.filter(isRead).flatMap(pathsOf)];
	const isModified = new Set(modified);
	return { modifiedFiles: newestFirst(modified), readFiles: newestFirst(read).filter((path) => !isModified.has(path)) };
}

export function fileList(paths: readonly string[], budget: number): Content {
	const { lines, leftOut } = firstThatFit(paths, budget);
	return { lines: lines.sort(), leftOut };
}
