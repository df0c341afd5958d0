import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { logStep } from "../../src/compaction/debug-log.ts";
import { INITIAL_STATE } from "../../src/compaction/state.ts";

const status = { size: {}, limits: {}, state: INITIAL_STATE, isOff: true };

for (const [where, held] of [
	["a field", { instructions: "SECRET" }],
	["a list", { messages: [{ name: "SECRET" }] }],
	["a compaction's details", { details: { name: "SECRET" } }],
]) {
	test(`the debug log leaves out text in ${where}`, (t) => {
		const folder = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
		const file = join(folder, "debug.log");
		process.env.PI_AUTO_COMPACT_DEBUG = file;
		t.after(() => {
			delete process.env.PI_AUTO_COMPACT_DEBUG;
			rmSync(folder, { recursive: true });
		});
		logStep({}, { type: "written", ...held }, [], () => status);
		assert.match(readFileSync(file, "utf8"), / event \{"type":"written"\}\n/);
	});
}
