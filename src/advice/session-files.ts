// Finds and reads the user's session files. Pi's own listing holds all their text in memory, and opening one may rewrite it.
import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { getAgentDir, type SessionEntry, type SessionHeader } from "@earendil-works/pi-coding-agent";
import { type ModelLookup, type Workload, WorkloadReader } from "../costs/workload.ts";

export const RECENT_DAYS = 60;
const DAY_MS = 86_400_000;

export interface FoundSession {
	path: string;
	bytes: number;
	/** Its folder holds other projects' sessions too, so it counts only if it names this one. */
	onlyForCwd?: string;
}

export type SkipReason = "damaged" | "foreign" | "empty";

export interface Reading {
	modelOf: ModelLookup;
	signal: AbortSignal;
	onBytes(count: number): void;
}

async function pathsIn(folder: string): Promise<string[]> {
	return (await readdir(folder).catch(() => [])).map((name) => join(folder, name));
}

/** `sessionDir` is where this Pi stores sessions, if it does. Without a `cwd`, every project's are found. */
export async function recentSessionFiles(sessionDir: string, cwd: string | undefined): Promise<FoundSession[]> {
	const root = join(getAgentDir(), "sessions");
	const isOwnFolder = cwd !== undefined && dirname(sessionDir) === root;
	const folders = new Set(isOwnFolder ? [sessionDir] : [...(await pathsIn(root)), sessionDir].filter(Boolean));
	const files: FoundSession[] = [];
	for (const folder of folders) {
		for (const path of (await pathsIn(folder)).filter((each) => each.endsWith(".jsonl"))) {
			const stats = await stat(path).catch(() => undefined);
			if (!stats?.isFile() || stats.mtimeMs < Date.now() - RECENT_DAYS * DAY_MS) continue;
			files.push({ path, bytes: stats.size, onlyForCwd: isOwnFolder ? undefined : cwd });
		}
	}
	return files;
}

/** `undefined` for another project's session. */
export async function readSessionFile(
	file: FoundSession,
	reading: Reading,
): Promise<Workload | SkipReason | undefined> {
	const input = createReadStream(file.path, { signal: reading.signal });
	input.on("data", (chunk) => reading.onBytes(chunk.length));
	const reader = new WorkloadReader(reading.modelOf);
	let header: SessionHeader | undefined;
	let hasBadLine = false;
	try {
		for await (const line of createInterface({ input })) {
			if (!line.trim()) continue;
			// Only the last line may be broken, since a Pi may be writing it.
			if (hasBadLine) return "damaged";
			const entry = parsed(line);
			if (header && entry) reader.add(entry as SessionEntry);
			else if (header) hasBadLine = true;
			else if (entry?.type !== "session") return "foreign";
			else if (file.onlyForCwd && entry.cwd !== file.onlyForCwd) return undefined;
			else header = entry;
		}
	} catch {
		reading.signal.throwIfAborted();
		return "damaged";
	} finally {
		input.destroy();
	}
	const { workload } = reader;
	if (!Number.isFinite(workload.bill.dollars + workload.bill.tokens)) return "damaged";
	// A fork begins with a copy of what its parent has already paid for.
	const startedAt = header?.parentSession ? Date.parse(header.timestamp) : 0;
	for (const turn of workload.turns) turn.isInherited = turn.sentAt < startedAt;
	return workload.turns.length > 0 ? workload : "empty";
}

function parsed(line: string): SessionHeader | SessionEntry | undefined {
	try {
		return JSON.parse(line.trim()) ?? undefined;
	} catch {
		return undefined;
	}
}
