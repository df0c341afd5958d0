import assert from "node:assert/strict";
import { test } from "node:test";
import { blankSummary } from "../../dev/model/text.ts";
import { compactions, gate, start, until, work, workUntil } from "./support.js";

const firstOf = async (pi, role) => (await pi.entries()).find((entry) => entry.message?.role === role).id;

/** On "say edit" it rewrites the oldest tool result; on "say draft" it compacts. */
const meddler = `(pi) => pi.on("turn_end", ({ context: { contextEntries: all }, entries }) => {
	const prompt = all.findLast((entry) => entry.messages[0]?.role === "user");
	const said = JSON.stringify(prompt?.messages ?? "");
	const targetId = all.find((entry) => entry.messages[0]?.role === "toolResult")?.sourceEntry.id;
	if (said.includes("say edit")) return { entries: [...entries, { type: "context_edit", targetId, replacement: { content: "cut" } }] };
	if (said.includes("say draft")) return { entries: [...entries, { type: "compaction", summary: "Theirs.", firstKeptEntryId: prompt.sourceEntry.id }] };
})`;

const LOSSES = {
	"/tree": [async (pi) => pi.command(`/go-to ${await firstOf(pi, "toolResult")}`)],
	"a fork": [async (pi) => pi.send("fork", { entryId: await firstOf(pi, "user") })],
	"a new session": [(pi) => pi.send("new_session")],
	"a reload": [(pi) => pi.command("/restart")],
	"/auto-compact off": [(pi) => pi.command("/auto-compact off")],
	"a far higher trigger": [(pi) => pi.command("/auto-compact 150k")],
	"Pi's /compact with instructions": [(pi) => pi.send("compact", { customInstructions: "Be brief." })],
	"an earlier extension's compaction": [(pi) => pi.prompt("say draft"), { before: [meddler] }],
	"a later extension's compaction": [(pi) => pi.prompt("say draft"), { after: [meddler] }],
	"an earlier extension's edit": [(pi) => pi.prompt("say edit"), { before: [meddler] }],
	"a later extension's edit": [(pi) => pi.prompt("say edit"), { after: [meddler] }],
};
const piSettings = { compaction: { keepRecentTokens: 4000 } };
const STALE = { text: blankSummary(400, 666) };

for (const [name, [act, options]] of Object.entries(LOSSES)) {
	test(`${name} cancels a running summary`, async (t) => {
		const stale = gate(STALE);
		const { pi, model } = await start(t, {
			...options,
			piSettings,
			summary: (_, n) => (n === 1 ? stale() : undefined),
		});
		await workUntil(pi, /summarising/);
		await until(() => model.summaryRequests.length);
		await act(pi);
		await until(() => model.summaryRequests[0].cancelled);
		stale.open();
		await pi.prompt(work(6));
		assert.ok(model.agentRequests.every((request) => !request.text.includes("summary 666")));
	});

	// A ready summary outlives the process.
	if (name === "a reload") continue;
	test(`${name} discards a ready summary`, async (t) => {
		const { pi, model } = await start(t, { ...options, piSettings, summary: (_, n) => (n === 1 ? STALE : undefined) });
		await workUntil(pi, /summarising|ready/);
		await until(() => /ready$|next prompt/.test(pi.bar));
		await act(pi);
		await pi.prompt(work(6));
		assert.ok(model.agentRequests.every((request) => !request.text.includes("summary 666")));
		// After a fork or a new session the cost stands in the session that was left.
		if (/fork|new session/.test(name)) return;
		const { usage } = (await pi.entries()).find((entry) => entry.kind === "pi-early-compact:kept");
		assert.equal(usage.output, model.summaryRequests[0].usage.output);
	});
}

test("quitting cancels a running summary and exits cleanly", async (t) => {
	const { pi, model } = await start(t, { summary: gate(), ownProcess: true });
	await workUntil(pi, /summarising/);
	await until(() => model.summaryRequests.length);
	assert.equal(await pi.close(), 0);
	assert.ok(await until(() => model.summaryRequests[0].cancelled));
});

test("an extension that edits old history every turn cannot prevent compaction", async (t) => {
	const { pi, model } = await start(t, { before: [meddler] });
	await pi.prompt(work(3));
	await pi.prompt(`${work(20)} say edit`);
	assert.ok((await compactions(pi)).length >= 1);
	assert.ok(model.summaryRequests.length <= 6, `${model.summaryRequests.length}`);
});
