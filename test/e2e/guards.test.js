// Guards whose removal no other test would notice.
import assert from "node:assert/strict";
import { test } from "node:test";
import { blankSummary } from "../../dev/model/text.ts";
import { compactions, gate, hasSummary, start, until, work, workUntil } from "./support.js";

/** While the prompt says "edit", it rewrites the oldest tool result at the end of each turn. */
const editor = `(pi) => pi.on("turn_end", ({ context: { contextEntries: all }, entries }) => {
	const prompt = all.findLast((entry) => entry.messages[0]?.role === "user");
	const targetId = all.find((entry) => entry.messages[0]?.role === "toolResult")?.sourceEntry.id;
	if (targetId && JSON.stringify(prompt?.messages ?? "").includes("edit"))
		return { entries: [...entries, { type: "context_edit", targetId, replacement: { content: "cut" } }] };
})`;

for (const place of ["before", "after"]) {
	test(`a summary never takes effect once an extension loaded ${place} us has edited its history`, async (t) => {
		const summary = (_, n) => ({ text: blankSummary(400, n === 1 ? 666 : n) });
		const { pi, model } = await start(t, { [place]: [editor], summary });
		await pi.prompt(work(1, 100));
		await workUntil(pi, /summarising|ready/);
		await until(() => /ready$|next prompt/.test(pi.bar));
		await pi.prompt("say edit");
		await pi.prompt(work(10));
		assert.ok(hasSummary(model.agentRequests.at(-1)));
		assert.ok(model.agentRequests.every((request) => !request.text.includes("summary 666")));
	});
}

test("after two summaries lost to edits the third blocks, at the trigger", async (t) => {
	const { pi, model } = await start(t, { before: [editor], settings: { maxTokens: 60_000 } });
	await pi.prompt(`${work(45, 4800)} edit`);
	const [entry] = await compactions(pi);
	assert.ok(model.summaryRequests.length <= 3, `${model.summaryRequests.length}`);
	assert.ok(entry.details.earlyCompact.tokensBefore < 62_000);
	assert.ok(pi.notices.some((notice) => notice.endsWith("The agent waits for this.")));
});

test("retrying ends, with no compaction, once a larger window puts the context below the trigger", async (t) => {
	const { pi } = await start(t, {
		models: [{ id: "main" }, { id: "vast", contextWindow: 400_000 }],
		settings: { mode: "blocking", maxTokens: 0, threshold: "15%" },
		model: { cache: false },
		summary: (_, n) => (n <= 2 ? { error: { status: 400, message: "no" } } : undefined),
	});
	await pi.prompt(work(18));
	assert.match(pi.bar, /summary failed$/);
	await pi.send("set_model", { provider: "scripted", modelId: "vast" });
	assert.match(pi.bar, /to compaction$/);
	await pi.prompt(work(14));
	assert.equal((await compactions(pi)).length, 1);
});

test("a summary that is due is not drafted onto a failed turn, so Pi's overflow recovery still retries", async (t) => {
	const held = gate({ error: { status: 400, message: "prompt is too long: 250000 tokens > 200000 maximum" } });
	const agent = (request) => (request.turns.at(-1).text === "say big" && !hasSummary(request) ? held() : undefined);
	const piSettings = { compaction: { keepRecentTokens: 4000 } };
	const { pi, model } = await start(t, { agent, piSettings });
	await pi.prompt(work(8));
	const run = pi.prompt("say big");
	await until(() => model.agentRequests.at(-1).turns.at(-1).text === "say big");
	await pi.command("/auto-compact now");
	await until(() => /ready$|next prompt/.test(pi.bar));
	held.open();
	await run;
	assert.equal((await pi.send("get_last_assistant_text")).text, "done");
	assert.ok(pi.lines.some((line) => line.type === "compaction_end" && line.reason === "overflow" && line.willRetry));
});

test("a cached request that lacks some of the history is not used to summarise it", async (t) => {
	const { pi, model } = await start(t, { models: [{ id: "main", contextWindow: 64_000 }], settings: { maxTokens: 0 } });
	await pi.prompt(work(3));
	// This result could never be sent, so it is summarised although no request has held it.
	await pi.prompt(`do ${JSON.stringify([{ name: "work", args: { chars: 300_000 } }])}`);
	assert.match(model.summaryRequests.at(-1).text, /\[call_5_0\]/);
});

for (const [when, act] of Object.entries({
	"at the same turn's end": (pi) => pi.prompt(`${work(1, 30_000)} edit`),
	"since the last request": (pi) => pi.prompt("say edit").then(() => pi.command("/auto-compact now")),
})) {
	test(`a cached request is not repeated once its history has been edited ${when}`, async (t) => {
		const { pi, model } = await start(t, { before: [editor], settings: { mode: "blocking" } });
		await pi.prompt(`do ${JSON.stringify([{ name: "work", args: { chars: 100, middle: btoa("hunter2") } }])}`);
		await pi.prompt(work(11));
		await act(pi);
		assert.doesNotMatch((await until(() => model.summaryRequests[0])).text, /hunter2/);
	});
}
