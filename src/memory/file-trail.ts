// Which files the summarised history read and modified. Pi stops keeping these lists after an extension compacts.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { toolCallsOf } from "../messages.ts";
import { isRecord } from "../values.ts";
import type { PastMessage } from "./history.ts";
import { quoted, section, steadyTokens } from "./sections.ts";

export interface FileTrail {
	modifiedFiles: string[];
	readFiles: string[];
	modifiedLeftOut: number;
	readLeftOut: number;
}

/** Calls that a codemode script made are recorded on its result. */
function callsIn(message: AgentMessage): readonly { name: string; arguments?: unknown }[] {
	return message.role === "toolResult" ? (message.nestedCalls?.calls ?? []) : toolCallsOf(message);
}

/** A branch summary is the only record of files touched on the branch that was left. */
function listedIn(entries: readonly SessionEntry[], list: "readFiles" | "modifiedFiles"): string[] {
	return entries.flatMap((entry) => {
		const paths = entry.type === "branch_summary" && isRecord(entry.details) ? entry.details[list] : undefined;
		return Array.isArray(paths) ? paths.filter((path) => typeof path === "string") : [];
	});
}

/** Over budget, modified files come before read ones, and recent ones before old. */
export function fileTrail(entries: readonly SessionEntry[], past: readonly PastMessage[], budget: number): FileTrail {
	const read = new Set(listedIn(entries, "readFiles"));
	const modified = new Set(listedIn(entries, "modifiedFiles"));
	for (const call of past.flatMap(({ message }) => callsIn(message))) {
		const path = isRecord(call.arguments) ? call.arguments.path : undefined;
		if (typeof path !== "string" || !["read", "write", "edit"].includes(call.name)) continue;
		const paths = call.name === "read" ? read : modified;
		paths.delete(path);
		paths.add(path);
	}

	let room = budget;
	const newestThatFit = (paths: string[]): string[] =>
		paths.reverse().filter((path) => {
			const tokens = steadyTokens(path) + 1;
			if (tokens > room) return false;
			room -= tokens;
			return true;
		});
	const onlyRead = [...read].filter((path) => !modified.has(path));
	const modifiedFiles = newestThatFit([...modified]).sort();
	const readFiles = newestThatFit(onlyRead).sort();
	return {
		modifiedFiles,
		readFiles,
		modifiedLeftOut: modified.size - modifiedFiles.length,
		readLeftOut: onlyRead.length - readFiles.length,
	};
}

export function fileTrailSections(trail: FileTrail): string {
	const lines = (paths: string[], leftOut: number): string[] => [
		...paths.map((path) => quoted(path).replaceAll("\n", "\\n")),
		...(leftOut > 0 ? [`[${leftOut} more left out for space]`] : []),
	];
	return (
		section("read-files", lines(trail.readFiles, trail.readLeftOut)) +
		section("modified-files", lines(trail.modifiedFiles, trail.modifiedLeftOut))
	);
}
