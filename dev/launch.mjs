// Runs Node with the given arguments, after installing what a fresh clone lacks.
// Plain JavaScript, because it has to start on a Node too old for Pi.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, lstatSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = join(dirname(fileURLToPath(import.meta.url)), "..");

function fail(message) {
	console.error(message);
	process.exit(1);
}

function suitableNode() {
	const [major, minor] = process.versions.node.split(".").map(Number);
	if (major > 23 || (major === 22 && minor >= 19)) return process.execPath;
	const prefix = join(root, ".cache", "node");
	const node = process.platform === "win32" ? join(prefix, "node.exe") : join(prefix, "bin", "node");
	if (existsSync(node)) return node;
	const need = `Pi needs Node 22.19 or newer, and this is ${process.versions.node}.`;
	if (spawnSync("micromamba", ["--version"]).status !== 0) {
		fail(`${need} Install Node 24 from https://nodejs.org (or install micromamba) and run this again.`);
	}
	console.error(`${need} Fetching Node 24 from conda-forge into .cache/node.`);
	const create = ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", "nodejs=24"];
	if (spawnSync("micromamba", create, { stdio: ["ignore", 2, 2] }).status !== 0) {
		fail("micromamba could not install Node 24. Install it from https://nodejs.org and run this again.");
	}
	return node;
}

function installPackages(env) {
	const installed = join(root, "node_modules", ".package-lock.json");
	const isCurrent =
		existsSync(installed) &&
		existsSync(join(root, "node_modules", "fast-check")) &&
		statSync(installed).mtimeMs >= statSync(join(root, "package-lock.json")).mtimeMs;
	if (isCurrent) return;
	// npm ci would empty the folder that the link points to.
	if (lstatSync(join(root, "node_modules"), { throwIfNoEntry: false })?.isSymbolicLink()) {
		if (existsSync(join(root, "node_modules", "fast-check"))) return;
		fail(
			"node_modules is a link, and its target lacks the development packages. Install them there, or remove the link.",
		);
	}
	console.error("Installing the development packages.");
	const options = { cwd: root, env, stdio: ["ignore", 2, 2], shell: true };
	if (spawnSync("npm ci --include=dev --ignore-scripts --loglevel=error", options).status !== 0) fail("npm ci failed.");
}

const node = suitableNode();
// Every test file imports all of Pi, which the cache makes a quarter quicker.
const env = {
	NODE_COMPILE_CACHE: join(root, ".cache", "compiled"),
	...process.env,
	PATH: `${dirname(node)}${delimiter}${process.env.PATH}`,
};
installPackages(env);
const child = spawn(node, process.argv.slice(2), { cwd: root, env, stdio: "inherit" });
// The program decides how an interruption ends, and may have something to print first.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
child.on("exit", (code) => process.exit(code ?? 1));
