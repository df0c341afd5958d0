// What a long task costs a server with one slot, whose user waits for every prompt token.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compactions } from "../e2e/support.js";
import { processed, refusals, start, summaries, trace } from "./support.js";

const TURNS = 130;
const MOST_OF_PLAIN = 0.75;

async function play(t, options) {
	const { pi, work, exchanges } = await start(t, { template: "Qwen3.5-4B", window: 65_536, ...options });
	await work(TURNS);
	assert.deepEqual(refusals(exchanges), []);
	const { length } = await compactions(pi);
	assert.ok(length > 0);
	const tokens = processed(exchanges);
	t.diagnostic(`${tokens} prompt tokens, ${processed(summaries(exchanges))} of them for ${length} compactions`);
	return { tokens, exchanges };
}

test(`${TURNS} turns on Qwen3.5's template at 64k`, async (t) => {
	let plain;
	await t.test("plain Pi", async (t) => {
		plain = (await play(t, { id: "qwen3.5-4b", plain: true })).tokens;
	});
	for (const [id, most] of [
		["qwen3.5-4b", MOST_OF_PLAIN],
		["local", 1],
	]) {
		await t.test(`the extension, as "${id}", takes at most ${most} of its prompt tokens`, async (t) => {
			const { tokens, exchanges } = await play(t, { id });
			t.diagnostic(`${tokens} / ${plain} = ${(tokens / plain).toFixed(3)}`);
			assert.ok(tokens <= most * plain, `${tokens} against ${plain}\n${trace(exchanges)}`);
		});
	}
});
