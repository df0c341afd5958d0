// Pi's two settings files. Pi has no setter for an extension's key, so saving follows its lock by hand.
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
	CONFIG_DIR_NAME,
	type ExtensionContext,
	getAgentDir,
	ProjectTrustStore,
	SettingsManager,
} from "@earendil-works/pi-coding-agent";
import type { RawSettings } from "./settings.ts";

/** proper-lockfile, which Pi uses, takes an older lock for one whose holder has died. */
const STALE_LOCK_MS = 10_000;
const LOCK_ATTEMPTS = 40;
const LOCK_RETRY_MS = 25;

export function settingsPath({ cwd }: ExtensionContext, isProject: boolean): string {
	return join(isProject ? join(cwd, CONFIG_DIR_NAME) : getAgentDir(), "settings.json");
}

/** As Pi would read them now. It does so itself only at a start or a reload. */
export function readSettingsFiles(ctx: ExtensionContext): { merged: RawSettings; project: RawSettings } {
	const manager = SettingsManager.create(ctx.cwd, getAgentDir(), { projectTrusted: ctx.isProjectTrusted() });
	return { merged: manager.getSettings(), project: manager.getProjectSettings() };
}

/** Pi trusts a project that has no files of its own without asking, so `ctx.isProjectTrusted()` says nothing of the next start. */
export function isTrustedAtNextStart({ cwd }: ExtensionContext, settings: RawSettings): boolean {
	return new ProjectTrustStore(getAgentDir()).get(cwd) ?? settings.defaultProjectTrust === "always";
}

function tryLock(lock: string): boolean {
	const held = fs.statSync(lock, { throwIfNoEntry: false });
	if (held && Date.now() - held.mtimeMs > STALE_LOCK_MS) fs.rmSync(lock, { recursive: true, force: true });
	try {
		fs.mkdirSync(lock);
		return true;
	} catch (error) {
		if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
		throw error;
	}
}

/** Follows links, also one whose target is still to be made. */
function targetOf(path: string): string {
	// This throws on a loop of links.
	if (fs.statSync(path, { throwIfNoEntry: false })) return fs.realpathSync(path);
	const isLink = fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
	return isLink ? targetOf(resolve(fs.realpathSync(dirname(path)), fs.readlinkSync(path))) : path;
}

function replace(path: string, change: (text: string) => string): void {
	const old = fs.statSync(path, { throwIfNoEntry: false });
	// A rename would get past a file that is read-only.
	if (old) fs.accessSync(path, fs.constants.W_OK);
	const text = change(
		old ? new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(fs.readFileSync(path)) : "",
	);
	const scratch = `${path}.${process.pid}.tmp`;
	try {
		fs.writeFileSync(scratch, text, { mode: old?.mode, flush: true });
		// The umask may have removed permission bits from the new file.
		if (old) fs.chmodSync(scratch, old.mode);
		fs.renameSync(scratch, path);
	} finally {
		fs.rmSync(scratch, { force: true });
	}
}

/** Atomic. The lock is never held across an `await`: Pi waits for it synchronously, and would block this process. */
export async function changeSettingsFile(path: string, change: (text: string) => string): Promise<void> {
	const lock = `${path}.lock`;
	fs.mkdirSync(dirname(path), { recursive: true });
	for (let attempt = 1; !tryLock(lock); attempt++) {
		if (attempt === LOCK_ATTEMPTS) throw new Error("another program has it locked");
		await sleep(LOCK_RETRY_MS);
	}
	try {
		replace(targetOf(path), change);
	} finally {
		fs.rmSync(lock, { recursive: true, force: true });
	}
}
