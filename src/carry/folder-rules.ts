// Rule files in the folders where the agent has worked. An extension that adds them may do so only once.
import { existsSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { isRead, modifiedBy, pathsOf } from "../log/calls.ts";
import { absolutePathOf } from "../log/paths.ts";
import { newestFirst } from "./lines.ts";
import type { SplitHistory } from "./split-history.ts";

/** In Pi's order. A folder's first one counts. */
const RULE_FILES = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];
const MAX_FOLDERS = 200;
const MAX_PATH_CHARS = 4096;

/** Newest first. Pi loads the project's own rules unless told not to, and a dependency's are not the user's. */
export function folderRulesIn({ calls, cwd, systemPrompt }: SplitHistory): string[] {
	const done = calls.filter(({ isOk }) => isOk);
	const paths = done.flatMap((call) => [
		...(isRead(call) ? pathsOf(call) : modifiedBy(call)),
		...[call.args.workdir, call.args.cwd].flatMap((folder) => (typeof folder === "string" ? `${folder}/_` : [])),
	]);
	const files = newestFirst(paths).flatMap((path) => (path.length > MAX_PATH_CHARS ? [] : absolutePathOf(path, cwd)));
	const folders = new Set<string>();
	for (const file of files.filter((each) => !each.includes(`${sep}node_modules${sep}`))) {
		for (let folder = dirname(file); folder.startsWith(cwd + sep); folder = dirname(folder)) folders.add(folder);
	}
	const found = [...folders]
		.slice(0, MAX_FOLDERS)
		.flatMap((folder) => RULE_FILES.map((name) => join(folder, name)).find((path) => existsSync(path)) ?? []);
	const opened = files.filter((file) => RULE_FILES.includes(basename(file)));
	const all = new Set([...found, ...opened]);
	return [...all].filter((path) => !systemPrompt.includes(path));
}
