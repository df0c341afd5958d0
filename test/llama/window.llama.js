import assert from "node:assert/strict";
import { test } from "node:test";
import { compactions } from "../e2e/support.js";
import { refusals, start, trace } from "./support.js";

test("the real window is learned from the server's overflow error", async (t) => {
	const options = { template: "Qwen3.5-4B", id: "qwen3.5-4b", window: 32_768, declared: 262_144 };
	const { pi, work, exchanges } = await start(t, options);
	await work(170);
	const errors = refusals(exchanges).map(({ error }) => JSON.parse(error).error.type);
	assert.deepEqual(errors, ["exceed_context_size_error", "exceed_context_size_error"], trace(exchanges));
	assert.match(pi.warnings.join("\n"), /has a 33k window, not 262k/);
	assert.match(pi.bar, /k\/33k/);
	// One for each overflow, and then one at the trigger of the real window.
	assert.ok((await compactions(pi)).length >= 3, trace(exchanges));
});
