import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../dev/sandbox.ts";
import { isSupported } from "../src/pi/host.ts";

test("the launcher never installs through a node_modules that is a link", (t) => {
	const root = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
	t.after(() => rmSync(root, { recursive: true }));
	for (const name of ["dev/launch.mjs", "package-lock.json"]) cpSync(join(ROOT, name), join(root, name));
	mkdirSync(join(root, "shared/precious"), { recursive: true });
	symlinkSync(join(root, "shared"), join(root, "node_modules"));
	const launch = () => spawnSync(process.execPath, [join(root, "dev/launch.mjs"), "-v"], { encoding: "utf8" });
	assert.match(launch().stderr, /^node_modules is a link/);
	mkdirSync(join(root, "shared/fast-check"));
	assert.deepEqual([launch().stdout.trim(), existsSync(join(root, "shared/precious"))], [process.version, true]);
});

test("Pi's versions compare as numbers", () => {
	assert.deepEqual(["1.0.3", "1.9.0", "1.9.1", "1.9.10", "1.10.0"].map(isSupported), [false, false, true, true, true]);
});
