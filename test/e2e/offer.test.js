// The one notice that offers a lower trigger on a large window.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runCli, spaceReplies, stage, start, work } from "./support.js";

// With dear cache reads a few large turns show a saving.
const cost = { input: 3, output: 15, cacheRead: 1.5, cacheWrite: 3.75 };
const models = ["main", "other"].map((id) => ({ id, contextWindow: 1e6, cost }));
const unchosen = { models, piSettings: { autoCompactPct: undefined } };
const PAST_200K = work(26, 32_000);
const offers = (pi) => pi.notices.filter((notice) => notice.includes("would have saved"));

test("past 200k a user who has chosen nothing gets one offer a session, with the saving and a command that works", async (t) => {
	const { pi: early, open, model } = await start(t, unchosen);
	await early.prompt(work(19, 32_000));
	assert.deepEqual(offers(early), []);
	const { sessionFile } = await early.send("get_state");
	await early.close();
	spaceReplies(sessionFile);
	const pi = open(["--continue"]);
	await pi.prompt(work(3, 32_000));
	const { cost: paid } = await pi.send("get_session_stats");
	await pi.prompt(work(1));
	const [offer, ...more] = offers(pi);
	const [, bill, saved] = /has cost \$([\d.]+).*would have saved about \$([\d.]+).*rely more/s.exec(offer);
	assert.ok(more.length === 0 && saved > 0 && saved < Number(bill));
	assert.equal(bill, paid.toFixed(2));
	assert.doesNotMatch(model.requests.at(-1).text, /would have saved/);
	await pi.close();

	const resumed = open(["--continue"]);
	await resumed.prompt(work(1));
	assert.deepEqual(offers(resumed), []);
	await resumed.command(/^\/auto-compact save.*/m.exec(offer)[0]);
	assert.ok(JSON.parse(await open().command("/auto-compact status json")).trigger <= 150_000);
});

for (const command of ["save 40%", "save scripted/other 120k", "50%", "off"]) {
	test(`there is no offer after /auto-compact ${command}`, async (t) => {
		const { pi, open } = await start(t, unchosen);
		await pi.command(`/auto-compact ${command}`);
		const next = command.startsWith("save") ? open() : pi;
		await next.prompt(PAST_200K);
		assert.deepEqual(offers(next), []);
	});
}

test("a script gets no offer, and does not use it up", async (t) => {
	const { sandbox, args, open } = await stage(t, unchosen);
	assert.deepEqual(await runCli(sandbox, [...args, "-p", PAST_200K]), { stdout: "done\n", stderr: "", code: 0 });
	const pi = open(["--continue"]);
	await pi.prompt(work(1));
	assert.equal(offers(pi).length, 1);
});

test("there is no offer while no trigger would have saved anything", async (t) => {
	const { pi } = await start(t, { ...unchosen, models: [{ id: "main", contextWindow: 1e6 }] });
	await pi.prompt(PAST_200K);
	assert.deepEqual(pi.notices, []);
});

test("the saving is counted from what the session really cost, where part of it ran with a lower trigger", async (t) => {
	const { open } = await stage(t, unchosen);
	const early = open(["--auto-compact", "60k"]);
	await early.prompt(work(40, 32_000));
	await early.close();
	const pi = open(["--continue"]);
	await pi.prompt(PAST_200K);
	const [, bill, saved] = /has cost \$([\d.]+).*would have saved about \$([\d.]+)/s.exec(offers(pi)[0]);
	assert.ok(saved < bill / 2, `${saved} of ${bill}`);
});
