// Reading, correcting and undoing a summary.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { blankSummary } from "../../dev/model/text.ts";
import { assertNear, compactions, costOf, gate, shownTokens, start, until, work, workUntil } from "./support.js";

const blocking = { settings: { mode: "blocking" } };
const callsIn = (request) => request.turns.flatMap((turn) => turn.callIds);
const textsIn = (request) => request.turns.slice(1).map((turn) => turn.text);
const correct = (pi) => {
	pi.answerDialog = (text) => text.replace(/Scripted summary \d+/, "The port is 7001.");
	return pi.command("/auto-compact edit");
};

/** Holds the agent's reply to "say slowly" back. */
function slowAgent() {
	const held = gate({ calls: [{ name: "work", args: { chars: 100 } }] });
	const agent = (request) => (request.turns.at(-1).text === "say slowly" ? held() : undefined);
	async function during(pi, model, act) {
		const run = pi.prompt("say slowly");
		await until(() => model.agentRequests.at(-1).text.includes("say slowly"));
		const said = await act();
		held.open();
		await run;
		return said;
	}
	return { agent, during };
}

test("summary shows the text, what is carried and what was removed, and changes nothing", async (t) => {
	const summary = () => ({ text: `${blankSummary(400, 1)}\n\x1b[31mred` });
	const { pi } = await start(t, { ...blocking, summary });
	assert.match(await pi.command("/auto-compact summary"), /^There is no summary/);
	await pi.prompt("say: never rename the API");
	await pi.prompt(work(18));
	assert.ok(pi.notices.some((notice) => /^Compacted .*\/auto-compact summary/.test(notice)));
	const entries = await pi.entries();
	const shown = await pi.command("/auto-compact summary");
	assert.match(
		shown,
		/^The current summary\n## Goal\nScripted summary 1[\s\S]*Your earlier messages\n- say: never rename the API/,
	);
	assert.match(shown, /Removed: 1\d messages and 1\d tool results, about 2\dk tokens.*\n +2k work/);
	assert.ok(!shown.includes("\x1b") && !shown.includes("<said>"));
	assert.deepEqual(await pi.entries(), entries);
});

for (const [whose, prepare] of Object.entries({
	our: (pi) => pi.prompt(work(18)),
	"Pi's": async (pi) => {
		await pi.command("/auto-compact off");
		await pi.prompt(work(18));
		await pi.send("compact");
		await pi.command("/auto-compact on");
	},
})) {
	test(`a correction of ${whose} summary is in force at once, is stored, and is built on`, async (t) => {
		const { pi, model, open, plainArgs } = await start(t, {
			...blocking,
			piSettings: { compaction: { keepRecentTokens: 3000 } },
		});
		await prepare(pi);
		const bought = model.summaryRequests.length;
		let prefill;
		pi.answerDialog = (text) => {
			prefill = text;
			return "## Goal\nThe port is 7001.";
		};
		assert.match(await pi.command("/auto-compact edit"), /corrected summary applies from the next request/);
		assert.doesNotMatch(prefill, /<compaction-note>/);
		await pi.prompt("say hi");
		assert.match(model.requests.at(-1).text, /The port is 7001[\s\S]*work 18x/);
		assert.doesNotMatch(model.requests.at(-1).text, /Scripted summary/);
		assert.equal(model.summaryRequests.length, bought);
		assert.equal(pi.notices.filter((notice) => notice.startsWith("event")).length, whose === "our" ? 1 : 0);

		await open(["--continue"], plainArgs).prompt("say hi");
		assert.match(model.requests.at(-1).text, /The port is 7001/);
		await pi.prompt(work(14));
		assert.match(model.summaryRequests[bought].text, /The port is 7001/);
		assert.match(await pi.command("/auto-compact recall port"), /earlier summary, .* ago: The port is 7001/);
		assert.doesNotMatch(await pi.command("/auto-compact recall scripted"), /earlier summary/);
	});

	test(`undoing ${whose} compaction brings the history back, keeps later work, and reads the same in plain Pi`, async (t) => {
		const { pi, model, open, plainArgs } = await start(t, blocking);
		await prepare(pi);
		await pi.prompt("say later work");
		const answer = await pi.command("/auto-compact undo");
		const [, after, trigger] = /to ~(\d+)k\. The trigger moves to (\d+)k/.exec(answer);
		await pi.prompt("say hi");
		const request = model.requests.at(-1);
		assertNear(request.tokens, after * 1000, 0.05);
		assert.deepEqual([callsIn(request).length, trigger > 1.5 * after], [18, true]);
		assert.match(request.text, /say later work/);
		assert.doesNotMatch(request.text, /Scripted summary/);
		assert.match(await pi.command("/auto-compact undo"), /Nothing was undone\. This branch has no compaction/);

		const bought = model.summaryRequests.length;
		await pi.prompt(work(6));
		await pi.close();
		await open(["--continue"]).prompt("say resumed");
		const ours = textsIn(model.requests.at(-1));
		await open(["--continue"], plainArgs).prompt("say plain");
		assert.deepEqual(textsIn(model.requests.at(-1)).slice(1, ours.length), ours.slice(1));
		assert.equal(model.summaryRequests.length, bought);
	});
}

test("each undo goes one compaction further back, also before Pi has stored the last", async (t) => {
	const { pi, model } = await start(t, blocking);
	await pi.prompt(work(42));
	assert.equal((await compactions(pi)).length, 3);
	await correct(pi);
	for (const answer of [/correction is taken back/, /^The compaction is undone/, /^The compaction is undone/])
		assert.match(await pi.command("/auto-compact undo"), answer);
	assert.match(await pi.command("/auto-compact summary"), /The current summary\n## Goal\nScripted summary 1/);
	await pi.prompt("say hi");
	assert.match(model.requests.at(-1).text, /Scripted summary 1/);
	assert.equal(callsIn(model.requests.at(-1)).length, 42 - callsIn(model.summaryRequests[0]).length);
	await pi.command("/auto-compact undo");
	await pi.prompt("say hi");
	assert.equal(callsIn(model.requests.at(-1)).length, 42);

	await pi.command("/auto-compact settings barWidth 5");
	await pi.command("/auto-compact on");
	assert.match(await pi.command("/auto-compact status"), /back\s+with\s+undo[\s\S]*k +undo/);
	await pi.command("/auto-compact 50k");
	await pi.command("/auto-compact settings summaryModel scripted/main");
	await pi.prompt(work(5));
	assert.equal(model.summaryRequests.length, 4);
	assert.doesNotMatch(model.summaryRequests[3].text, /Nothing is summarised/);
});

test("an undo that would not fit is refused, with the sizes", async (t) => {
	const { pi } = await start(t, {
		...blocking,
		models: [{ id: "main", contextWindow: 64_000 }],
		settings: { mode: "blocking", threshold: "30k" },
	});
	await pi.prompt(work(25));
	const entries = await pi.entries();
	assert.match(
		await pi.command("/auto-compact undo"),
		/undone\. .* from 2\dk to about 5\dk, but Pi compacts at 48k on this 64k window/,
	);
	assert.deepEqual(await pi.entries(), entries);
});

test("an undo never drops a summary of history that a damaged line hides", async (t) => {
	const { pi, open, sandbox } = await start(t, blocking);
	await pi.prompt(work(18));
	const lines = readFileSync((await pi.send("get_state")).sessionFile, "utf8").split("\n");
	const damaged = open(["--session", sandbox.write("damaged.jsonl", lines.with(8, "{").join("\n"))]);
	assert.match(await damaged.command("/auto-compact undo"), /Nothing was undone.*damaged line/);
});

test("where Pi will compact, it stores an undo at once", async (t) => {
	const { pi, model, open, plainArgs } = await start(t, {
		...blocking,
		piSettings: { compaction: { keepRecentTokens: 3000 } },
	});
	await pi.prompt(work(18));
	await pi.command("/auto-compact undo");
	await pi.close();
	await open(["--continue"], plainArgs).prompt("say hi");
	assert.deepEqual([callsIn(model.requests.at(-1)).length, model.summaryRequests.length, pi.warnings], [18, 1, []]);
});

test("an undo during a run holds from the next request, and the bar stays true", async (t) => {
	const { agent, during } = slowAgent();
	const { pi, model } = await start(t, { ...blocking, agent });
	await pi.prompt(work(18));
	const from = await during(pi, model, () => pi.command("/auto-compact undo").then(() => pi.bars.length));
	assert.equal(callsIn(model.requests.at(-1)).length, 19);
	for (const bar of pi.bars.slice(from - 1)) assertNear(shownTokens(bar), model.requests.at(-1).tokens, 0.05);
	assert.equal((await compactions(pi)).at(-1).details.earlyCompact.revision, "undo");
});

test("a correction during a run holds from the next request, and outdates a summary in flight", async (t) => {
	const { agent, during } = slowAgent();
	const second = gate();
	const { pi, model } = await start(t, { agent, summary: (_request, count) => (count === 2 ? second() : undefined) });
	await pi.prompt(work(18));
	await workUntil(pi, /summarising/);
	await during(pi, model, () => correct(pi));
	second.open({ text: blankSummary(400, 2) });
	await pi.prompt(work(6));
	assert.match(model.summaryRequests[2].text, /The port is 7001/);
	assert.ok(model.agentRequests.every(({ text }) => !text.includes("Scripted summary 2")));
});

test("a summary that is ready can be read and corrected, and then takes effect", async (t) => {
	const { pi, model } = await start(t);
	await workUntil(pi, /summarising|ready/);
	await until(() => pi.bar.includes("ready"));
	assert.match(await pi.command("/auto-compact summary"), /ready but not used yet\n## Goal/);
	await correct(pi);
	await pi.prompt("say hi");
	assert.match(model.requests.at(-1).text, /The port is 7001/);
	assert.equal(model.summaryRequests.length, 1);
	assert.ok(costOf((await compactions(pi))[0]).output > 0);
});

test("no typing is lost to a newer summary or to a refusal, and an empty text changes nothing", async (t) => {
	const { pi, model } = await start(t, blocking);
	await pi.prompt(work(18));
	for (const answer of [undefined, " "]) {
		pi.answerDialog = () => answer;
		assert.match(await pi.command("/auto-compact edit"), /unchanged/);
	}
	const huge = "word ".repeat(200_000).trim();
	const prefills = [];
	pi.answerDialog = (text) => prefills.push(text) && huge;
	assert.match(await pi.command("/auto-compact edit"), /unchanged\. The context would grow/);
	assert.ok(prefills[1] === huge);

	pi.answerDialog = async (text) => {
		pi.answerDialog = (again) => again;
		await pi.prompt(work(12));
		return `${text}\nThe port is 7001.`;
	};
	await pi.command("/auto-compact edit");
	await pi.prompt("say hi");
	assert.match(model.requests.at(-1).text, /Scripted summary 2[\s\S]*## Corrections\nThe port is 7001/);
});

test("/compact does not lose a correction that was made during the run", async (t) => {
	const { agent } = slowAgent();
	const { pi, model } = await start(t, { ...blocking, agent, piSettings: { compaction: { keepRecentTokens: 3000 } } });
	await pi.prompt(work(18));
	const run = pi.prompt("say slowly");
	await until(() => model.agentRequests.at(-1).text.includes("say slowly"));
	await correct(pi);
	await Promise.all([pi.send("compact"), run]);
	assert.ok(model.summaryRequests.some(({ text }) => /<previous-summary>[\s\S]*The port is 7001/.test(text)));
});

test("what another extension keeps out of requests stays out when an undo brings it back", async (t) => {
	const redact = `(pi) => pi.on("context", ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("hunter2", "***")) }))`;
	const { pi, model } = await start(t, { ...blocking, before: [redact] });
	await pi.prompt(`do ${JSON.stringify([{ name: "bash", args: { command: "echo hunter2" } }])}`);
	await pi.prompt(work(18));
	await pi.command("/auto-compact undo");
	await pi.command("/auto-compact now");
	await until(async () => (await compactions(pi)).length === 3);
	await pi.prompt("say hi");
	await pi.command("/auto-compact undo");
	await pi.prompt(work(1));
	assert.equal(callsIn(model.requests.at(-1)).length, 20);
	assert.ok(model.requests.every(({ text }) => !text.includes("hunter2")));
});

for (const [name, compact] of Object.entries({
	"an undo": async (pi) => pi.command("/auto-compact undo"),
	"a summary that is pending": async (pi) => {
		await pi.command("/auto-compact undo");
		await pi.prompt("say hi");
		await pi.command("/auto-compact 30k");
		await pi.prompt("/wake say hi");
	},
})) {
	test(`after ${name} and a prompt without the extension, the bar tells the size of the next request`, async (t) => {
		const { pi, model, open, plainArgs } = await start(t, blocking);
		await pi.prompt(work(18));
		await compact(pi);
		await pi.close();
		await open(["--continue"], plainArgs).prompt("say plain");
		const resumed = open(["--continue", "--auto-compact", "off"]);
		const shown = shownTokens(await until(() => resumed.bar));
		await resumed.prompt("say again");
		assertNear(shown, model.agentRequests.at(-1).tokens, 0.1);
	});
}

test("straight after an undo /compact works", async (t) => {
	const { pi, model } = await start(t, blocking);
	await pi.prompt(work(18));
	await pi.command("/auto-compact undo");
	await pi.send("compact");
	await pi.prompt("say hi");
	assert.ok(model.agentRequests.at(-1).tokens < 30_000);
});

test("while Pi is writing a summary, an undo says to wait", async (t) => {
	const second = gate();
	const summary = (request) => (request.text.includes("<previous-summary>") ? second() : undefined);
	const { pi } = await start(t, {
		settings: { mode: "idle" },
		piSettings: { compaction: { keepRecentTokens: 3000 } },
		summary,
	});
	await pi.prompt(work(18));
	await pi.prompt(work(6));
	await pi.command("/auto-compact now");
	assert.match(await pi.command("/auto-compact undo"), /Nothing was undone\. Pi is compacting/);
	second.open();
});

test("undo takes back one correction at a time and then the compaction, where undo edit stops", async (t) => {
	const { pi, model } = await start(t, blocking);
	await pi.prompt(work(18));
	await correct(pi);
	pi.answerDialog = (text) => `${text}\nUse tabs.`;
	await pi.command("/auto-compact edit");
	const seen = async () => {
		await pi.prompt("say hi");
		return ["Scripted summary 1", "port is 7001", "Use tabs."].map((part) => model.requests.at(-1).text.includes(part));
	};
	await pi.command("/auto-compact undo edit");
	assert.deepEqual(await seen(), [false, true, false]);
	await pi.command("/auto-compact undo");
	assert.deepEqual(await seen(), [true, false, false]);
	assert.match(await pi.command("/auto-compact undo edit"), /Nothing was undone.*no correction/);
	assert.match(await pi.command("/auto-compact undo"), /^The compaction is undone/);
	assert.deepEqual(await seen(), [false, false, false]);
});

test("undo edit also takes back a correction made before the summary was used", async (t) => {
	const { pi, model } = await start(t);
	await workUntil(pi, /ready/);
	await correct(pi);
	await pi.prompt("say hi");
	await pi.command("/auto-compact undo edit");
	await pi.prompt("say hi");
	assert.match(model.requests.at(-1).text, /Scripted summary 1/);
});

test("a trigger that an undo has moved as far as Pi's limit is put down to the undo", async (t) => {
	const { pi } = await start(t, { ...blocking, piSettings: { compaction: { reserveTokens: 150_000 } } });
	await pi.prompt(work(18));
	assert.doesNotMatch(await pi.command("/auto-compact undo"), /correction/);
	assert.match(await pi.command("/auto-compact status"), /at 50k tokens.*back\s+with\s+undo/s);
});

test("within a run, undo takes back a correction of a summary that is ready, and no compaction", async (t) => {
	const { agent, during } = slowAgent();
	const { pi, model } = await start(t, { agent });
	await pi.prompt(work(16));
	await workUntil(pi, /ready/);
	const said = await during(pi, model, async () => {
		await correct(pi);
		return pi.command("/auto-compact undo");
	});
	assert.match(said, /correction is taken back/);
	await pi.prompt("say hi");
	assert.match(model.agentRequests.at(-1).text, /Scripted summary 2/);
});

test("the trigger that an undo has raised outlasts an edit, and goes back at the next compaction", async (t) => {
	const { pi } = await start(t, blocking);
	const trigger = async () => JSON.parse(await pi.command("/auto-compact status json")).trigger;
	await pi.prompt(work(30));
	assert.match(await pi.command("/auto-compact undo"), /moves to \d+k until the next compaction/);
	await correct(pi);
	assert.ok((await trigger()) > 50_000);
	const before = (await compactions(pi)).length;
	await pi.command("/auto-compact now");
	await until(async () => (await compactions(pi)).length > before);
	assert.equal(await trigger(), 30_000);
});
