import assert from "node:assert/strict";
import { test } from "node:test";
import { openSdkSession } from "../../dev/sdk.ts";
import workTool from "../../dev/work-tool.ts";
import earlyCompact from "../../src/index.ts";
import { gate, hasSummary, runCli, stage, until, work } from "./support.js";

test("print mode gives the same output and exit code as plain Pi", async (t) => {
	const { sandbox, args, plainArgs, model } = await stage(t);
	const plain = await runCli(sandbox, [...plainArgs, "-p", work(24)]);
	assert.deepEqual(await runCli(sandbox, [...args, "-p", work(24)]), plain);
	assert.deepEqual(plain, { stdout: "done\n", stderr: "", code: 0 });
	assert.ok(hasSummary(model.agentRequests.at(-1)));
	assert.equal(model.agentRequests.length, 50);
});

test("JSON mode prints Pi's events only, the compaction among them", async (t) => {
	const { sandbox, args } = await stage(t);
	const { stdout, code } = await runCli(sandbox, [...args, "--mode", "json", work(24)]);
	const events = stdout.trim().split("\n").map(JSON.parse);
	assert.equal(code, 0);
	assert.ok(events.some((event) => event.type === "compaction_end" && event.result));
	assert.equal(events.filter((event) => event.type === "turn_end").length, 25);
	assert.ok(!events.some((event) => event.type === "extension_ui_request"));
});

test("-p exits although a summary is still pending", async (t) => {
	const { sandbox, args, model } = await stage(t, {
		summary: gate(),
		agent: (request) =>
			request.tokens > 31_000 ? until(() => model.summaryRequests.length).then(() => {}) : undefined,
	});
	assert.deepEqual(await runCli(sandbox, [...args, "-p", work(15)]), { stdout: "done\n", stderr: "", code: 0 });
	assert.ok(await until(() => model.summaryRequests[0].cancelled));
});

test("-p starts no summary after its final answer", async (t) => {
	const agent = (_, usual) => {
		const reply = usual();
		return reply.text ? { text: "x".repeat(60_000) } : reply;
	};
	const { sandbox, args, model } = await stage(t, { agent, settings: { mode: "blocking" } });
	assert.equal((await runCli(sandbox, [...args, "-p", work(8)])).code, 0);
	assert.equal(model.summaryRequests.length, 0);
});

test("without a UI, warnings and answers go to stderr", async (t) => {
	const { sandbox, args } = await stage(t, { settings: { threshold: "lots" } });
	const { stdout, stderr } = await runCli(sandbox, [...args, "-p", "/auto-compact status", "say hi"]);
	assert.equal(stdout, "done\n");
	assert.match(stderr, /^auto-compact: autoCompactPct.threshold is "lots".*\nContext /);
});

test("-p can compact a stored session with /auto-compact now", async (t) => {
	const { sandbox, args, model } = await stage(t, { settings: { maxTokens: 0 } });
	await runCli(sandbox, [...args, "-p", work(20)]);
	await runCli(sandbox, [...args, "-c", "-p", "/auto-compact now"]);
	await runCli(sandbox, [...args, "-c", "-p", "say hi"]);
	assert.ok(hasSummary(model.agentRequests.at(-1)));
});

test("an in-memory SDK session compacts, and may be disposed of with a summary in flight", async (t) => {
	const late = gate();
	const { sandbox, model } = await stage(t, { summary: (_, n) => (n === 2 ? late() : undefined) });
	const session = await openSdkSession(sandbox, [workTool, earlyCompact]);
	await session.prompt(work(20));
	assert.equal(session.getLastAssistantText(), "done");
	assert.equal(session.sessionManager.getEntries().filter((entry) => entry.type === "compaction").length, 1);
	while (model.summaryRequests.length < 2) await session.prompt(work(1));
	session.dispose();
	assert.ok(await until(() => model.summaryRequests[1].cancelled));
});
