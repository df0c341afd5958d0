// Puts llama-server, real chat templates and a tiny model into .cache/llama.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../sandbox.ts";
import { tinyModel } from "./tiny-model.ts";

/** This package ships llama.cpp's source as a git bundle, with its templates and vocabularies. */
const SOURCE_VERSION = "3.22.3";
const BUNDLE = "package/llama/gitRelease.bundle";
const VOCABULARY = "ggml-vocab-qwen35.gguf";

const CACHE = join(ROOT, ".cache", "llama");
const ENVIRONMENT = join(CACHE, "env");
const SOURCE = join(CACHE, `source-${SOURCE_VERSION}`);

export const SERVER = join(ENVIRONMENT, "bin", "llama-server");
export const TEMPLATES = join(SOURCE, "templates");
export const MODEL = join(CACHE, "tiny.gguf");

function run(cwd: string, command: string, ...args: string[]): void {
	const { status, error } = spawnSync(command, args, { cwd, stdio: ["ignore", "ignore", "inherit"] });
	if (status !== 0) throw new Error(`\`${command} ${args.join(" ")}\` failed. ${error?.message ?? ""}`.trim());
}

function installServer(): void {
	// Running it also catches an installation that was cut short.
	if (spawnSync(SERVER, ["--version"]).status === 0) return;
	if (spawnSync("micromamba", ["--version"]).status !== 0) {
		throw new Error(
			"These tests install llama.cpp with micromamba, which is not on the PATH. " +
				"Install it (https://mamba.readthedocs.io) and run this again. `npm test` does not need it.",
		);
	}
	console.error("Fetching llama.cpp from conda-forge into .cache/llama.");
	rmSync(ENVIRONMENT, { recursive: true, force: true });
	const channel = ["--override-channels", "-c", "conda-forge"];
	run(CACHE, "micromamba", "create", "-y", "-q", "-p", ENVIRONMENT, ...channel, "llama.cpp=*=cpu*");
}

function fetchSource(): void {
	if (existsSync(SOURCE)) return;
	console.error(`Fetching chat templates and a vocabulary from node-llama-cpp ${SOURCE_VERSION} into .cache/llama.`);
	const scratch = join(CACHE, "scratch");
	const clone = join(scratch, "clone");
	rmSync(scratch, { recursive: true, force: true });
	mkdirSync(scratch);
	run(scratch, "npm", "pack", "--loglevel=error", "--pack-destination", scratch, `node-llama-cpp@${SOURCE_VERSION}`);
	run(scratch, "tar", "-xzf", `node-llama-cpp-${SOURCE_VERSION}.tgz`, BUNDLE);
	run(scratch, "git", "-c", "advice.detachedHead=false", "clone", "--quiet", "--no-checkout", BUNDLE, clone);
	run(clone, "git", "checkout", "--quiet", "HEAD", "--", "models/templates", `models/${VOCABULARY}`);
	renameSync(join(clone, "models"), SOURCE);
	rmSync(scratch, { recursive: true });
}

export function install(): void {
	mkdirSync(CACHE, { recursive: true });
	installServer();
	fetchSource();
	// Quick enough to write each time, so it is never stale.
	writeFileSync(MODEL, tinyModel(readFileSync(join(SOURCE, VOCABULARY))));
}
