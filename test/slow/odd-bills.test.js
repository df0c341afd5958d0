// What one odd moment of a provider's may cost.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { blankSummary } from "../../dev/model/text.ts";
import { PRICES } from "../../dev/sandbox.ts";
import { SEEDED } from "../branch.js";
import { ODDITIES, withOddity } from "../e2e/oddities.js";
import { lastAnswer, start, work } from "../e2e/support.js";

const SEEDS = process.env.SEED ? [Number(process.env.SEED)] : [SEEDED.seed, 2];

/** By the true sizes, whatever the provider reported. */
function dollarsFor({ kind, tokens, cachedTokens, usage }) {
	if (!usage) return 0;
	const cached = Math.min(cachedTokens, usage.cacheRead);
	const fresh = (tokens - cached) * (kind === "agent" ? PRICES.cacheWrite : PRICES.input);
	return (fresh + cached * PRICES.cacheRead + usage.output * PRICES.output) / 1e6;
}

test("one oddity raises a long session's bill by no more than one more compaction", async (t) => {
	const billWith = async (oddity) => {
		const { pi, model } = await start(t, {
			piSettings: { compaction: { keepRecentTokens: 4000 }, retry: { baseDelayMs: 1 } },
			agent: withOddity(oddity, "agent", (_, usual) => usual()),
			summary: withOddity(oddity, "summary", (_, n) => ({ text: blankSummary(4500, n) })),
		});
		await pi.prompt(work(60));
		assert.equal(await lastAnswer(pi), "done", oddity.name);
		return { dollars: model.requests.reduce((sum, each) => sum + dollarsFor(each), 0), model };
	};
	const { dollars, model } = await billWith({ name: "none" });
	// The summary without the cache's help, and the request that then fills the cache anew.
	const [summary] = model.summaryRequests;
	const next = model.agentRequests.find(({ text }) => text.includes("<summary>"));
	const compaction = dollarsFor({ ...summary, cachedTokens: 0 }) + dollarsFor(next);
	for (const seed of SEEDS) {
		const moments = fc.sample(fc.integer({ min: 2, max: 30 }), { seed, numRuns: 20 });
		for (const [index, name] of Object.keys(ODDITIES).entries()) {
			const odd = await billWith({ name, at: moments[index] });
			assert.ok(
				odd.dollars <= dollars + compaction,
				`${name} at ${moments[index]}: ${odd.dollars} > ${dollars} + ${compaction}`,
			);
		}
	}
});
