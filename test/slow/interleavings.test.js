import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { blankSummary } from "../../dev/model/text.ts";
import { openSdkSession } from "../../dev/sdk.ts";
import workTool from "../../dev/work-tool.ts";
import earlyCompact from "../../src/index.ts";
import { stage, until, work } from "../e2e/support.js";

const step = fc.oneof(
	{ weight: 5, arbitrary: fc.record({ do: fc.constant("turns"), n: fc.integer({ min: 1, max: 6 }) }) },
	{
		weight: 4,
		arbitrary: fc.record({ do: fc.constant("answer"), how: fc.constantFrom("well", "well", "error", "empty") }),
	},
	fc.record({ do: fc.constant("abort") }),
	fc.record({ do: fc.constant("tree"), n: fc.nat(12) }),
	fc.record({ do: fc.constant("shutdown") }),
);
const scenario = fc.record({
	mode: fc.constantFrom("background", "blocking"),
	keepRecentTokens: fc.constantFrom(1500, 20_000),
	steps: fc.array(step, { minLength: 8, maxLength: 22 }),
});

const resultsIn = (text) => [...new Set(text.match(/call_\d+_\d+/g))];
const REPLIES = {
	// Naming all that it saw lets the test tell whether anything was dropped unseen.
	well: (request) => ({ text: `${blankSummary(200)}\n${resultsIn(request.text).join(" ")}` }),
	error: () => ({ error: { status: 400, message: "no" } }),
	empty: () => ({ text: "" }),
};

/** Gives the extension a `pi` and contexts that note every use after shutdown. */
function watched(lateCalls) {
	return (pi) => {
		let isDead = false;
		const watch = (target) =>
			new Proxy(target, {
				get(_, key) {
					if (isDead) lateCalls.push(String(key));
					if (key !== "on") return target[key];
					return (name, handler) => pi.on(name, (event, ctx) => handler(event, watch(ctx)));
				},
			});
		earlyCompact(watch(pi));
		pi.on("session_shutdown", () => {
			isDead = true;
		});
	};
}

async function play({ mode, keepRecentTokens, steps }, seen) {
	const cleanUps = [];
	const waiting = [];
	const violations = [];
	let session;
	const { sandbox, model } = await stage(
		{ after: (cleanUp) => cleanUps.push(cleanUp) },
		{
			settings: { mode, maxTokens: 14_000, debounceTurns: 2 },
			piSettings: { compaction: { keepRecentTokens } },
			summary(request) {
				const others = model.summaryRequests.filter((other) => other !== request && !other.endedAt);
				// The server may hear of a cancelled request a moment after the next has arrived.
				cleanUps.unshift(async () => assert.ok(others.every((other) => !other.usage && other.cancelled)));
				return new Promise((resolve) => waiting.push({ request, resolve }));
			},
			agent(request) {
				const results = session.sessionManager.getBranch().filter((entry) => entry.message?.toolName === "work");
				const ran = results.filter(({ message }) => !message.isError).map(({ message }) => message.toolCallId);
				if (!session.agent.signal?.aborted) violations.push(...ran.filter((id) => !request.text.includes(id)));
			},
		},
	);
	const lateCalls = [];
	session = await openSdkSession(sandbox, [workTool, watched(lateCalls)]);
	await session.bindExtensions({ onError: (error) => violations.push(error) });

	let run;
	const pending = () => waiting.find(({ request }) => !request.endedAt && !request.isAnswered);
	/** The run has ended, or stands still before a summary. */
	const quiet = async () => {
		for (let requests = -1; run && (requests !== model.requests.length || !pending()); await sleep(15)) {
			requests = model.requests.length;
		}
	};
	const stop = async () => {
		// The first may only end a compaction that the prompt was waiting for.
		await until(() => session.abort().then(() => !run));
	};
	const ACTIONS = {
		async turns({ n }) {
			run ??= session.prompt(work(n, 8000)).finally(() => {
				run = undefined;
			});
		},
		async answer({ how }) {
			const summary = pending();
			if (!summary) return;
			summary.request.isAnswered = true;
			summary.resolve(REPLIES[how](summary.request));
			await sleep(15);
		},
		abort: stop,
		async tree({ n }) {
			await stop();
			const replies = session.sessionManager.getEntries().filter((entry) => entry.message?.stopReason === "stop");
			if (replies.length > 0) await session.navigateTree(replies[n % replies.length].id);
		},
		async shutdown() {
			await stop();
			await session.reload();
		},
	};
	try {
		for (const each of steps) {
			await ACTIONS[each.do](each);
			await quiet();
		}
		await ACTIONS.shutdown();
		await until(() => model.summaryRequests.every((request) => request.endedAt));

		const stored = session.sessionManager.getEntries().filter((entry) => entry.type === "compaction").length;
		const resets = steps.filter((each) => ["abort", "tree", "shutdown"].includes(each.do)).length;
		// Between two resets there are two attempts at most, of two requests each.
		assert.ok(model.summaryRequests.length <= 4 * (1 + stored + resets));
		assert.deepEqual({ violations, lateCalls }, { violations: [], lateCalls: [] });
		seen.compactions += stored;
		seen.cancelled += model.summaryRequests.filter((request) => request.cancelled).length;
	} finally {
		session.dispose();
		for (const cleanUp of cleanUps) await cleanUp();
	}
}

test("any interleaving keeps one summary in flight, every message, whole tool pairs and bounded attempts", async (t) => {
	// Failures are part of the script, and are reported on stderr.
	t.mock.method(process.stderr, "write", () => true);
	const seen = { compactions: 0, cancelled: 0 };
	const numRuns = Number(process.env.RUNS ?? 30);
	await fc.assert(
		fc.asyncProperty(scenario, (drawn) => play(drawn, seen)),
		{ seed: 20_261_225, numRuns, endOnFailure: true },
	);
	assert.ok(seen.compactions >= 10 && seen.cancelled >= 10, JSON.stringify(seen));
});
