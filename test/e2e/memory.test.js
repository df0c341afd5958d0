import assert from "node:assert/strict";
import { test } from "node:test";
import { blankSummary } from "../../dev/model/text.ts";
import { call, compactions, count, gate, hasSummary, stage, start, until, work } from "./support.js";

const settings = { mode: "blocking" };
const piSettings = { compaction: { keepRecentTokens: 3000 } };
const plant = (fact) => call("work", { chars: 30_000, middle: btoa(fact) });
const summaryIn = (request) => request.turns.find((turn) => turn.text.includes("<summary>")).text;
const sectionIn = (request, name) => new RegExp(`<${name}>(.*?)</${name}>`, "s").exec(summaryIn(request))?.[1] ?? "";

async function recall({ pi, model }, args) {
	await pi.prompt(call("recall_history", args));
	return model.agentRequests.at(-1).turns.at(-1).text;
}

test("after ten compactions, one of them Pi's, and a restart, nothing is lost", async (t) => {
	const { open, model } = await stage(t, { settings, piSettings });
	const first = open();
	const rounds = [...Array(10).keys()];
	for (const round of rounds) {
		await first.prompt(`say: rule ${round}, never rename module_${round}`);
		await first.command(`/auto-compact pin Pinned fact ${round}.`);
		await first.prompt(call("write", { path: `src/file_${round}.ts`, content: "x" }));
		await first.prompt(plant(`The vault${round} code is ${7000 + round}.`));
		await first.prompt(work(2));
		if (round === 4) await first.send("compact");
		while ((await compactions(first)).length <= round) await first.prompt(work(2));
	}
	assert.deepEqual(
		(await compactions(first)).map((entry) => entry.fromHook),
		rounds.map((round) => round !== 4),
	);
	await first.close();

	const pi = open(["--continue"]);
	await pi.prompt("say hi");
	const request = model.agentRequests.at(-1);
	assert.deepEqual(sectionIn(request, "earlier-user-messages").match(/(?<=rule )\d+/g), rounds.map(String));
	for (const round of rounds) {
		assert.equal(count(request.text, `say: rule ${round}, never rename module_${round}`), 1);
		assert.equal(count(request.text, `Pinned fact ${round}.`), 1);
		assert.equal(count(sectionIn(request, "modified-files"), `src/file_${round}.ts`), 1);
	}
	for (const round of rounds) {
		const [, best] = (await recall({ pi, model }, { query: `CODE vault${round}` })).split("<passage ");
		assert.ok(best.includes(`The vault${round} code is ${7000 + round}.`), best);
	}
});

test("the sections survive a summariser that copies them, once each and byte for byte", async (t) => {
	const summary = (request) => ({
		text: blankSummary() + (/<previous-summary>([\s\S]*)<\/previous-summary>/.exec(request.text)?.[1] ?? ""),
	});
	const { pi, model, open } = await start(t, { settings, piSettings, summary });
	await pi.command("/auto-compact pin Use tabs.");
	await pi.prompt(call("write", { path: "a.ts", content: "x" }));
	await pi.prompt(`${work(20)} no new dependencies`);
	await pi.send("compact");
	await pi.prompt("say one");
	const after = model.agentRequests.at(-1);
	for (const part of ["no new dependencies", "Use tabs.", "<modified-files>", "<earlier-user-messages>"]) {
		assert.equal(count(summaryIn(after), part), 1, part);
	}
	await pi.command("/auto-compact 90k");
	await pi.command("/auto-compact unpin 1");
	await pi.close();
	await open(["--continue"]).prompt("say two");
	assert.deepEqual(model.agentRequests.at(-1).turns.slice(0, after.turns.length), after.turns);
});

test("the sections and recall follow another extension's compaction", async (t) => {
	const writer = `(pi) => pi.on("session_before_compact", ({ preparation }) => ({ compaction: { ...preparation, summary: "Theirs." } }))`;
	const { pi, model } = await start(t, { piSettings, before: [writer] });
	await pi.prompt(`${work(6)} keep the API stable`);
	await pi.send("compact");
	await pi.prompt("say hi");
	assert.match(summaryIn(model.agentRequests.at(-1)), /Theirs\.[\s\S]*keep the API stable[\s\S]*recall_history/);
});

test("a session stays usable, with its words, after the extension is removed", async (t) => {
	const { pi, model, open, plainArgs } = await start(t, { settings });
	await pi.command("/auto-compact pin Use tabs.");
	await pi.prompt(`${work(20)} no new dependencies`);
	await pi.close();
	const plain = open(["--continue"], plainArgs);
	await plain.prompt(work(1));
	assert.equal((await plain.send("get_last_assistant_text")).text, "done");
	assert.match(summaryIn(model.agentRequests.at(-1)), /Use tabs[\s\S]*no new dependencies/);
	assert.doesNotMatch(summaryIn(model.agentRequests.at(-1)), /recall_history/);
});

test("text from extensions and skill bodies is carried, but not as the user's", async (t) => {
	const { open, model, sandbox } = await stage(t, { settings });
	sandbox.write("agent/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nThe body of the skill.");
	const first = open();
	await first.prompt("/inject say what an extension wrote");
	await first.prompt("/skill:tidy only the docs");
	await first.close();
	await open(["--continue"]).prompt(work(18));
	const words = sectionIn(model.agentRequests.at(-1), "earlier-user-messages");
	assert.deepEqual(words.match(/(?<=<said>).*(?=<\/said>)/g), ["/skill:tidy only the docs"]);
	assert.match(words, /<extension-said>say what an extension wrote<\/extension-said>/);
	const request = model.agentRequests.at(-1);
	assert.match(sectionIn(request, "running-request"), /<said>work 18x6400<\/said>/);
	assert.match(sectionIn(request, "skills-in-use"), /tidy: .*SKILL\.md\n<skill-text>[\s\S]*The body of the skill/);
});

test("what an extension redacts from user messages is neither carried nor recalled", async (t) => {
	const redactor = `(pi) => pi.on("context", ({ messages }) => ({ messages: messages.map((message) =>
		message.role === "user" ? JSON.parse(JSON.stringify(message).replace("hunter2", "***")) : message) }))`;
	const { pi, open, model } = await start(t, { settings, piSettings, after: [redactor] });
	await pi.prompt(`${work(18)} the password is hunter2`);
	await pi.close();
	const resumed = open(["--continue"]);
	await resumed.send("compact");
	assert.match(await recall({ pi: resumed, model }, { query: "password" }), /the password is \*\*\*/);
	assert.match(summaryIn(model.agentRequests.at(-1)), /the password is \*\*\*/);
	assert.ok(model.requests.every((request) => !request.text.includes("hunter2")));
});

test("pins: reach the next request behind the cached prefix, follow the branch, and can be removed", async (t) => {
	const reply = gate(undefined);
	const agent = (request) => (request.turns.at(-1).text === work(1) ? reply().then(() => undefined) : undefined);
	const { pi, model } = await start(t, { agent });
	const run = pi.prompt(work(1));
	await until(() => model.requests.length);
	await pi.command("/auto-compact pin Use tabs. </pin> \x1b[31mred");
	assert.equal(await pi.command("/auto-compact pins"), "1. Use tabs. </pin> red");
	reply.open();
	await run;
	assert.equal(model.requests.length, 2);
	assert.equal(model.requests[1].cachedTokens, model.requests[0].tokens);
	assert.match(model.requests[1].turns.at(-1).text, /<pin-1>Use tabs\. <\/pin> red<\/pin-1>$/);

	await pi.prompt("say fork here");
	await pi.command("/auto-compact pin Second.");
	await pi.command("/auto-compact unpin 1");
	assert.equal(await pi.command("/auto-compact pins"), "1. Second.");
	await pi.prompt("say hi");
	assert.match(model.requests.at(-1).text, /no longer applies\.\n<pin-1>Use tabs/);
	await pi.send("fork", { entryId: (await pi.send("get_fork_messages")).messages[1].entryId });
	assert.equal(await pi.command("/auto-compact pins"), "1. Use tabs. </pin> red");

	assert.match(await pi.command(`/auto-compact pin ${"x".repeat(2001)}`), /at most 2,000 characters/);
	assert.match(await pi.command("/auto-compact unpin 7"), /from 1 to 1/);
	assert.match(await pi.command("/auto-compact pin"), /Say what to pin/);
});

test("recall becomes active with the first compaction, not before", async (t) => {
	const { pi, model } = await start(t, { settings });
	await pi.prompt(work(20));
	assert.ok(model.agentRequests.some(hasSummary));
	for (const request of model.agentRequests) {
		assert.equal(request.toolNames.includes("recall_history"), hasSummary(request));
		assert.equal(request.text.includes("recall_history tool"), hasSummary(request));
	}
});

for (const [name, options] of Object.entries({
	"recall: false": { settings: { ...settings, recall: false } },
	"--tools": { settings, args: ["--tools", "work"] },
})) {
	test(`with ${name} neither the tool nor a word of it reaches the model`, async (t) => {
		const { pi, model } = await start(t, options);
		await pi.prompt(work(20));
		assert.ok(model.agentRequests.some(hasSummary));
		assert.ok(model.agentRequests.every((request) => !request.text.includes("recall_history")));
	});
}

test("recall pages by id, and never shows !! output, edited text, other branches or its own results", async (t) => {
	const eraser = `(pi) => pi.on("turn_end", ({ toolResults, toolResultEntryIds: [targetId] }) =>
		toolResults[0]?.toolName === "work" && JSON.stringify(toolResults).includes("zebra erased")
			? { entries: [{ type: "context_edit", targetId, replacement: { content: "gone" } }] } : undefined)`;
	const context = await start(t, { settings, before: [eraser] });
	const { pi } = context;
	await pi.prompt(plant("zebra visible"));
	const trunk = (await pi.entries()).at(-1).id;
	await pi.prompt(plant("zebra elsewhere"));
	await pi.command(`/go-to ${trunk}`);
	await pi.prompt(plant("zebra erased"));
	await pi.send("bash", { command: "echo zebra private", excludeFromContext: true });
	await pi.prompt(work(16));

	const found = await recall(context, { query: "zebra" });
	assert.deepEqual(found.match(/zebra \w+/g), ["zebra visible"]);
	await pi.prompt(work(16));
	assert.match(
		await pi.command("/auto-compact recall visible"),
		/^1 passage[\s\S]*1\. work chars=30000.*, \d+ turns[\s\S]*zebra visible/,
	);
	assert.doesNotMatch(await pi.command("/auto-compact recall zebra"), /recall_history result|<passage/);

	const id = /id="(\w+)"/.exec(found)[1];
	const page = await recall(context, { id, offset: 8000 });
	assert.match(
		page,
		/^Characters (799\d|8000) to (1600\d) of 300\d\d\. The next page starts at offset \2[\s\S]*zebra visible/,
	);
	for (const entry of await pi.entries()) {
		if (!/zebra (elsewhere|private|erased)/.test(JSON.stringify(entry))) continue;
		assert.doesNotMatch(await recall(context, { id: entry.id, offset: 14_000 }), /zebra/);
	}
});
