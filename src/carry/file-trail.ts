// Which files the summarised history read and modified. Pi stops keeping these lists after an extension compacts.

import { commandOf, type HistoryCall } from "../log/history.ts";
import { type Content, firstThatFit, newestFirst } from "./lines.ts";
import type { SplitHistory } from "./split-history.ts";

/** Newest first. */
export interface FileTrail {
	modifiedFiles: string[];
	readFiles: string[];
}

const PATH_KEYS = [
	"path",
	"file_path",
	"filePath",
	"file",
	"filename",
	"notebook_path",
	"paths",
	"source",
	"destination",
];
/** Beside one of these, as in an MCP tool of GitHub's or GitLab's, a path lies in another repository. */
const REMOTE_KEYS = ["owner", "repo", "repository", "project_id"];
/** Words of a tool's name, as in `multi_edit` or `createFile`. */
const WRITES =
	/\b(?:(?:multi|notebook)?edit(?:or)?|write|patch|replace|insert|append|create|delete|remove|move|rename)\b/;
const READS = /\b(?:read|view)\b/;
/** The headers of OpenAI's patch format, and of a unified diff. */
const PATCHED = /^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)|--- .*\n\+\+\+ (?:b\/)?([^\t\n]+))/gm;

export function wordsOfName(name: string): string {
	return name.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ").toLowerCase();
}

export function pathsOf({ args }: Pick<HistoryCall, "args">): string[] {
	if (REMOTE_KEYS.some((key) => key in args)) return [];
	return PATH_KEYS.flatMap((key) => args[key] ?? []).filter((path) => typeof path === "string");
}

/** Some editors have one tool for everything, and a command for viewing. */
export function isRead(call: Pick<HistoryCall, "name" | "args">): boolean {
	return READS.test(wordsOfName(call.name)) || call.args.command === "view";
}

export function modifiedBy(call: HistoryCall): string[] {
	const isWriter = WRITES.test(wordsOfName(call.name)) && !isRead(call);
	const paths = pathsOf(call);
	if (isWriter && paths.length > 0) return paths;
	const command = commandOf(call) ?? "";
	const patches = isWriter ? Object.values(call.args) : /^\s{0,9}apply_patch\b/m.test(command) ? [command] : [];
	return patches
		.flatMap((patch) => (typeof patch === "string" ? [...patch.matchAll(PATCHED)] : []))
		.map((match) => (match[1] ?? match[2] ?? "").trim())
		.filter((path) => path !== "/dev/null");
}

/** Pi's lists in a summary are the only record of a branch that was left, or of history that we never saw. */
function listedIn({ replaced, unseenSummaries }: SplitHistory, tag: string): string[] {
	const ofBranches = replaced.flatMap(({ message }) => (message.role === "branchSummary" ? message.summary : []));
	const list = new RegExp(`(?<=^<${tag}>\\n)[^<]*(?=\\n</${tag}>$)`, "m");
	return [...unseenSummaries, ...ofBranches].flatMap((summary) => list.exec(summary)?.[0].split("\n") ?? []);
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
