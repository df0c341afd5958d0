// Finds and reads the user's session files. Pi's own listing holds all their text in memory, and opening one may rewrite it.
import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { getAgentDir, type SessionEntry, type SessionHeader } from "@earendil-works/pi-coding-agent";
import { type ModelLookup, type Workload, WorkloadReader } from "../costs/workload.ts";

export const RECENT_DAYS = 60;
/** A line is held in memory. One with a dozen large images has about 60 MB. */
export const MAX_LINE_BYTES = 200e6;
const NEWLINE = 0x0a;
const DAY_MS = 86_400_000;

export interface FoundSession {
	path: string;
	bytes: number;
	/** Its folder holds other projects' sessions too, so it counts only if it names this one. */
	onlyForCwd?: string;
}

export type SkipReason = "damaged" | "foreign" | "empty" | "oversized";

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

/** Node's own reader also ends a line at U+2028, which JSON leaves as it is. `undefined` stands for a line that is too long. */
async function* linesOf(input: AsyncIterable<Buffer>, onBytes: Reading["onBytes"]): AsyncGenerator<string | undefined> {
	let parts: Buffer[] = [];
	let bytes = 0;
	for await (const chunk of input) {
		onBytes(chunk.length);
		for (let start = 0; start < chunk.length; ) {
			const end = chunk.indexOf("\n", start) + 1 || chunk.length;
			parts.push(chunk.subarray(start, end));
			bytes += end - start;
			start = end;
			if (bytes > MAX_LINE_BYTES) return yield undefined;
			if (chunk[end - 1] !== NEWLINE) break;
			yield Buffer.concat(parts).toString();
			[parts, bytes] = [[], 0];
		}
	}
	yield Buffer.concat(parts).toString();
}

/** `undefined` for another project's session. */
export async function readSessionFile(
	file: FoundSession,
	reading: Reading,
): Promise<Workload | SkipReason | undefined> {
	const input = createReadStream(file.path, { signal: reading.signal });
	const reader = new WorkloadReader(reading.modelOf);
	let header: SessionHeader | undefined;
	let hasBadLine = false;
	try {
		for await (const line of linesOf(input, reading.onBytes)) {
			if (line === undefined) return "oversized";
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
	for (const turn of workload.turns) turn.isLeftOut = turn.sentAt < startedAt;
	return workload.turns.length + workload.unlisted.models.size > 0 ? workload : "empty";
}

function parsed(line: string): SessionHeader | SessionEntry | undefined {
	try {
		return JSON.parse(line.trim()) ?? undefined;
	} catch {
		return undefined;
	}
}
