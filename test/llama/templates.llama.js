// Compactions and pins on each kind of chat template, with an id that tells the kind and with one that does not.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compactions, count } from "../e2e/support.js";
import { refusals, start, summaries, trace } from "./support.js";

const TEMPLATES = [
	{ kind: "keeps its prefix", template: "Qwen-Qwen2.5-7B-Instruct", id: "qwen2.5-7b-instruct", thinks: false },
	{ kind: "drops reasoning", template: "Qwen3.5-4B", id: "qwen3.5-4b" },
	{ kind: "alternates roles", template: "Mistral-Small-3.2-24B-Instruct-2506", id: "mistral-small-3.2", thinks: false },
	{ kind: "alternates roles", template: "mistralai-Ministral-3-14B-Reasoning-2512", id: "ministral-3-14b-reasoning" },
];
const ANONYMOUS = "local";
/** With its retries on, Pi would hide a refusal: llama-server gives 500 for some. */
const settings = { retry: { enabled: false } };

/** All but the instruction and the newest turn came from the server's cache. */
const readTheCache = ({ kind, tokens, cachedTokens }) => kind === "cached" && cachedTokens >= 0.8 * tokens;

/** A wasted request is refused, or is a summary that was meant to read the cache and did not. */
function assertWaste(exchanges, most) {
	const wasted = exchanges.filter((one) => one.error || (one.kind === "cached" && !readTheCache(one)));
	assert.ok(wasted.length <= most, `${wasted.length} wasted requests\n${trace(exchanges)}`);
}

const lastText = (exchanges) => exchanges.at(-1).turns.reduce((text, turn) => text + turn.text, "");

for (const { kind, template, id: telling, thinks = true } of TEMPLATES) {
	for (const id of [telling, ANONYMOUS]) {
		const name = `${template}, which ${kind}, as "${id}"`;
		const options = { template, id, thinks, settings, window: 32_768 };
		const mayWaste = id === ANONYMOUS && kind !== "keeps its prefix" ? 1 : 0;

		test(`${name}: pins, compactions and more prompts`, async (t) => {
			const { pi, work, exchanges } = await start(t, options);
			await work(6, { during: { 3: () => pi.command("/auto-compact pin Keep the tabs.") } });
			assert.equal(count(lastText(exchanges), "Keep the tabs."), 1);

			await pi.command("/auto-compact pin Add no packages.");
			await pi.command("/auto-compact pin Skip the docs.");
			await pi.command("/auto-compact unpin 3");
			await work(2);
			assert.equal(count(lastText(exchanges), "Add no packages."), 1);

			await work(thinks ? 100 : 120);
			await work(2);
			assert.ok((await compactions(pi)).length >= 3, trace(exchanges));
			const pins = ["Keep the tabs.", "Add no packages.", "Skip the docs."];
			assert.deepEqual(
				pins.map((pin) => count(lastText(exchanges), pin)),
				[1, 1, 0],
			);
			assertCheap(t, exchanges, mayWaste);
		});

		// Here it is a summary, and not a pin, that first meets the template's rule.
		test(`${name}: compactions before any pin`, async (t) => {
			const { pi, work, exchanges } = await start(t, options);
			await work(thinks ? 75 : 90);
			assert.ok((await compactions(pi)).length >= 2, trace(exchanges));
			await work(3, { during: { 1: () => pi.command("/auto-compact pin Keep the tabs.") } });
			assert.equal(count(lastText(exchanges), "Keep the tabs."), 1);
			// A refused summary is the session's one wasted request, so the route is not tried in another shape.
			if (refusals(exchanges).length > 0) assertWaste(exchanges, mayWaste);
			else assertCheap(t, exchanges, mayWaste);
		});

		test(`${name}: a kept tail that starts with a prompt`, async (t) => {
			// One long answer is kept and not two, so the cut falls on the prompt between them.
			const autoCompactPct = { keepRecentTokens: 1500 };
			const { pi, work, exchanges } = await start(t, { ...options, settings: { ...settings, autoCompactPct } });
			for (let prompts = 0; (await compactions(pi)).length < 2; prompts++) {
				assert.ok(prompts < 60, trace(exchanges));
				await work(0, { answerChars: 6000 });
			}
			await work(1);
			const entries = await pi.entries();
			const firstKept = (await compactions(pi)).map((cut) => entries.find(({ id }) => id === cut.firstKeptEntryId));
			assert.deepEqual(
				firstKept.map((entry) => entry.message?.role),
				["user", "user"],
			);
			assertWaste(exchanges, mayWaste);
		});
	}
}

function assertCheap(t, exchanges, mayWaste) {
	const reads = summaries(exchanges).map((one) => `${one.kind} ${one.cachedTokens}/${one.tokens}`);
	t.diagnostic(`${refusals(exchanges).length} refused; summaries read from the cache: ${reads.join(", ")}`);
	assertWaste(exchanges, mayWaste);
	// The request that teaches the rule may be followed by one transcript.
	const transcripts = exchanges.filter(({ kind }) => kind === "transcript");
	assert.ok(transcripts.length <= mayWaste, trace(exchanges));
	assert.ok(readTheCache(summaries(exchanges).at(-1)), trace(exchanges));
}
