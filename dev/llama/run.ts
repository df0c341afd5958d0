// Runs the tests that need a real llama-server, after installing what they lack.
import { spawnSync } from "node:child_process";
import { ROOT } from "../sandbox.ts";
import { install } from "./install.ts";

try {
	install();
} catch (error) {
	console.error(error instanceof Error ? error.message : error);
	process.exit(1);
}

const options = ["--test", "--test-concurrency=2", "--test-timeout=900000", ...process.argv.slice(2)];
const args = [...options, "test/llama/*.llama.js"];
process.exit(spawnSync(process.execPath, args, { cwd: ROOT, stdio: "inherit" }).status ?? 1);
