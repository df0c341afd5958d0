// Runs the end-to-end tests on the oldest supported Pi, and checks the notice on one that is too old.
import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { OLDEST_PI } from "../src/pi/host.ts";
import { piCli, ROOT } from "./sandbox.ts";

const TOO_OLD_PI = "1.0.3";

/**
 * Each release has a lockfile, or any package published since could change the result, or break the install.
 * Pi accepts newer releases of its own libraries, so `overrides` names those that we want as old as it is.
 */
function install(version: string): string {
	const prefix = join(ROOT, ".cache", `pi-${version}`);
	cpSync(join(ROOT, "dev/releases", version), prefix, { recursive: true });
	const command = "npm ci --prefix . --ignore-scripts --loglevel=error";
	if (spawnSync(command, { cwd: prefix, stdio: "inherit", shell: true }).status !== 0) process.exit(1);
	return piCli(prefix);
}

// A process for each generated session is slow, so fewer are played.
const env = {
	RUNS: "4",
	...process.env,
	PI_CLI: install(OLDEST_PI),
	TOO_OLD_PI_CLI: install(TOO_OLD_PI),
};
const files = ["test/e2e/*.test.js", "test/slow/!(bench|probe|interleavings|more-differential|changed-pi).test.js"];
const args = ["--test", "--test-concurrency=3", "--test-timeout=300000", ...files];
process.exit(spawnSync(process.execPath, args, { cwd: ROOT, env, stdio: "inherit" }).status ?? 1);
