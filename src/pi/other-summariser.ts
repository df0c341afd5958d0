// Whether another installed extension writes summaries. Finding that out costs the user a wait, so the answer is kept
// in a file of our own for as long as the installed extensions stay the same.
import { hash } from "node:crypto";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { DefaultPackageManager, getAgentDir, parseArgs, SettingsManager } from "@earendil-works/pi-coding-agent";
import { NAME } from "../log/records.ts";
import type { Host } from "./host.ts";

/** Projects have extensions of their own, so there is an answer for each of the last few sets. */
const MAX_ANSWERS = 20;

function path(): string {
	return join(getAgentDir(), `${NAME}.json`);
}

function readAnswers(): Record<string, unknown> {
	try {
		return { ...JSON.parse(readFileSync(path(), "utf8")).hasOtherSummariser };
	} catch {
		// Without the file the question is only asked again.
		return {};
	}
}

/** No API lists the loaded extensions. These are the installed ones, those given by `-e`, and any with a tool or command. */
async function nameOfInstalled({ pi, ctx }: Host): Promise<string> {
	const [cwd, agentDir] = [ctx.cwd, getAgentDir()];
	const settingsManager = SettingsManager.create(cwd, agentDir, { projectTrusted: ctx.isProjectTrusted() });
	const visible = [...pi.getAllTools(), ...pi.getCommands().filter(({ source }) => source === "extension")];
	const { extensions } = await new DefaultPackageManager({ cwd, agentDir, settingsManager }).resolve(
		async () => "skip",
	);
	const { extensions: given = [], noExtensions } = parseArgs(process.argv.slice(2));
	const paths = new Set([
		...extensions.filter(({ enabled }) => enabled && !noExtensions).map(({ path }) => path),
		...given.map((each) => resolve(each)),
		...visible.map(({ sourceInfo }) => sourceInfo.path).filter((each) => existsSync(each)),
	]);
	const versions = [...paths].sort().map((each) => [each, statSync(each, { throwIfNoEntry: false })?.mtimeMs]);
	return hash("sha256", JSON.stringify(versions)).slice(0, 16);
}

export class OtherSummariser {
	/** `undefined` until a compaction has been left to Pi. */
	isInstalled: boolean | undefined;
	private readonly host: Host;
	private installed: Promise<string> | undefined;

	constructor(host: Host) {
		this.host = host;
	}

	async load(): Promise<void> {
		if (this.installed || !existsSync(path())) return;
		this.installed = nameOfInstalled(this.host);
		const answer = readAnswers()[await this.installed];
		if (typeof answer === "boolean") this.isInstalled ??= answer;
	}

	async remember(isInstalled: boolean): Promise<void> {
		if (isInstalled === this.isInstalled) return;
		this.isInstalled = isInstalled;
		this.installed ??= nameOfInstalled(this.host);
		const name = await this.installed;
		const others = Object.entries(readAnswers()).filter(([each]) => each !== name);
		const hasOtherSummariser = Object.fromEntries([...others, [name, isInstalled]].slice(-MAX_ANSWERS));
		try {
			writeFileSync(path(), `${JSON.stringify({ version: 1, hasOtherSummariser })}\n`);
		} catch {
			// Pi's folder may be read-only. The answer still holds for this session.
		}
	}
}
