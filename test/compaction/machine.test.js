import assert from "node:assert/strict";
import { test } from "node:test";
import { withPromisedHistory } from "../../src/compaction/commit.ts";
import { cutKeeping } from "../../src/compaction/cut.ts";
import { stateWord } from "../../src/compaction/explain.ts";
import { step } from "../../src/compaction/machine.ts";
import { MAX_STEPS, Runner } from "../../src/compaction/runner.ts";
import { INITIAL_STATE } from "../../src/compaction/state.ts";
import { statusOf } from "../../src/compaction/status.ts";
import { readPiSettings } from "../../src/pi/settings.ts";
import { parseSettings } from "../../src/settings/parse.ts";
import { BranchFollower } from "../../src/size/meter.ts";
import { Branch, usage } from "../branch.js";

const model = { provider: "p", id: "m", contextWindow: 200_000, baseUrl: "https://p.invalid", cost: { input: 3 } };

/** A branch of about `k` thousand tokens. The trigger is at 80k, the head start at 70k and the ceiling at 160k. */
function snapshotOf({
	k,
	settings,
	isIdle = false,
	ui = "tui",
	isCold = false,
	expiresAt = Infinity,
	unused = 0,
	hasOtherSummariser = false,
	...rest
}) {
	const branch = new Branch();
	branch.user("Go.");
	for (let turn = 0; turn < k; turn++)
		branch.tool("read", { turn }, "x".repeat(3000), { usage: usage(500 + turn * 1000, 5) });
	const meter = new BranchFollower(branch.session).sync();
	meter.view.summaries.unused = unused;
	meter.view.hasOtherSummariser = hasOtherSummariser;
	return {
		...parseSettings({ autoCompactPct: settings }, []),
		view: meter.view,
		meter,
		size: meter.size(model.contextWindow),
		piSettings: readPiSettings({}, model),
		model,
		isIdle,
		ui,
		repliesInProcess: k,
		now: 0,
		cache: { retention: "short", lifeMs: 300_000, expiresAt, isCold },
		...rest,
	};
}

const summary = { id: "s", text: "Summary.", files: {}, route: "cached", model: "p/m", summaryMs: 0, waitedMs: 0 };

function stateOf(name, { view, meter }) {
	const origin = { cause: "size", tokens: 71_000, trigger: 80_000, startedAt: 0 };
	const writing = { kind: "writing", method: "model", ...origin, ...cutKeeping(meter, 5000) };
	const ready = { ...writing, ...summary, kind: "ready" };
	if (name.startsWith("ready")) view.summaries.ready = ready;
	const compacting = { ...origin, moment: "betweenTurns" };
	return {
		none: {},
		asked: { asked: { instructions: "" } },
		"asked with instructions": { asked: { instructions: "Mind the gap." } },
		writing: { job: writing },
		"writing for a break": { job: { ...writing, cause: "break", tokens: 50_000 } },
		ready: { job: ready },
		"ready, keeping most": { job: { ...ready, ...cutKeeping(meter, 70_000) } },
		"ready, asked for": { job: { ...ready, cause: "user" } },
		"ready, not on the branch": { job: { ...ready, id: "other" } },
		"ready for a break": { job: { ...ready, cause: "break", tokens: 50_000 } },
		"ready, with Pi": { job: ready, compacting },
		"writing, with Pi": { job: writing, compacting },
		"none, with Pi": { compacting },
	}[name];
}

function nameOf({ job, compacting, asked }) {
	if (compacting) return `${job.kind}, with Pi`;
	return asked ? "asked" : job.kind;
}

const [prompt, request, betweenTurns] = ["prompt", "request", "betweenTurns"].map((type) => ({ type }));
const settled = { type: "settled", isGood: true };
const summaryWanted = { type: "summaryWanted", isAutomatic: true, requestTokens: 0 };
const failed = (kind) => ({ type: "failed", failure: { kind, cause: "why" } });
const held = (untilTurn, kind, failedWriters = []) => ({
	state: {
		backoff: { untilTurn, failures: 4, reason: kind === "cancelled" ? kind : { kind, cause: "why" }, failedWriters },
	},
});
const wasteful = { unused: 2 };
const [blocking, idleMode] = [{ settings: { mode: "blocking" } }, { settings: { mode: "idle" } }];
const piMode = { settings: { mode: "pi" } };
const piOff = { piSettings: readPiSettings({ compaction: { enabled: false } }, model) };
const cancelled = (untilTurn) => held(untilTurn, "cancelled");
const ended = (outcome) => ({ type: "compactionEnded", compacting: { cause: "size" }, outcome });
const other = { hasOtherSummariser: true };
const noSeam = { seamProblem: "Pi lacks it." };
const replied = (failure, overlapsSummary) => ({
	type: "replied",
	failure: failure && { kind: failure, cause: "why" },
	overlapsSummary,
});
const alarm = { type: "alarm" };
const breaks = { settings: { afterBreak: 40_000 } };
const idle = { isIdle: true };
const overRpc = { isIdle: true, ui: "other" };

// biome-ignore format: one transition a line
const TRANSITIONS = [
	// job before, thousands of tokens, event, job after, effects, what else holds
	["none", 60, request, "none", ""],
	["none", 72, request, "writing", "writeSummary"],
	["none", 72, request, "none", "", blocking],
	["none", 72, request, "none", "", { settings: { enabled: false } }],
	["none", 72, request, "none", "", wasteful],
	["none", 186, request, "none", "", { state: { raise: { trigger: 190_000, why: "loop" } } }],
	["none", 40, { type: "settling" }, "none", "retry", { state: { retry: { due: "rateLimit", spent: [] } } }],
	["none", 40, { type: "settling" }, "none", "", { state: { retry: { spent: ["rateLimit"] } } }],
	["none", 40, { type: "settling" }, "none", "retry", { state: { retry: { due: "overflow", spent: [] } } }],
	["none", 72, settled, "writing", "writeSummary"],
	["none", 72, settled, "none", "", { ui: "none" }],
	["none", 72, { ...settled, isGood: false }, "none", ""],
	["none", 82, settled, "none", "", wasteful],
	["none", 82, betweenTurns, "writing", "writeSummary"],
	["none", 82, betweenTurns, "writing", "writeSummary wait", blocking],
	["none", 82, betweenTurns, "writing", "writeSummary wait", wasteful],
	["none", 82, betweenTurns, "none", "", held(83, "rejection")],
	["none", 82, betweenTurns, "writing", "writeSummary", held(82, "rejection")],
	["none", 82, betweenTurns, "none", "", { settings: { debounceTurns: 83 } }],
	["none", 82, betweenTurns, "none", "", idleMode],
	["none", 193, request, "writing", "writeSummary wait", held(200, "timeout")],
	["none", 193, request, "writing", "writeSummary wait", held(200, "badAnswer", ["model"])],
	["none", 193, request, "none", "", held(200, "rejection", ["model"])],
	["none", 193, request, "writing", "writeSummary wait", held(200, "rejection", ["model", "pi"])],
	["none", 193, request, "none", "", held(200, "rejection", ["model", "pi", "digest"])],
	["none", 193, request, "writing", "writeSummary wait", idleMode],
	["none", 198, request, "none", "", { settings: { enabled: false } }],
	["none", 82, { type: "changed" }, "none", "", idle],
	["none", 82, { type: "idle" }, "none, with Pi", "compact", { ...idleMode, ...idle }],
	["none", 82, { type: "idle" }, "none", "", { ...idleMode, ...overRpc }],
	["none", 82, { type: "prompt" }, "none, with Pi", "compact", { ...idleMode, ...overRpc }],
	["none", 40, { type: "now", instructions: "" }, "writing", "writeSummary"],
	["none", 40, { type: "now", instructions: "" }, "asked", "", idleMode],
	["none", 5, { type: "now", instructions: "" }, "none", ""],
	["none", 190, summaryWanted, "none", ""],
	["none", 190, { ...summaryWanted, requestTokens: 210_000 }, "writing", "writeSummary wait"],
	["none", 190, { ...summaryWanted, requestTokens: 210_000, isAutomatic: false }, "none", ""],
	["none", 72, summaryWanted, "writing", "writeSummary wait", { settings: { summaryModel: "none" } }],
	["none", 72, { ...summaryWanted, isAutomatic: false }, "none", "", { settings: { summaryModel: "none" } }],
	["asked", 40, { type: "idle" }, "none, with Pi", "compact", { ...idleMode, ...overRpc }],
	["asked", 40, { type: "settingsChosen", names: ["enabled"] }, "none", "", { settings: { enabled: false } }],

	["writing", 90, betweenTurns, "writing", ""],
	["writing", 158, betweenTurns, "writing", ""],
	["writing", 161, betweenTurns, "writing", "wait"],
	["writing", 161, betweenTurns, "writing", "", held(0, "timeout")],
	["writing", 75, { type: "written", ready: { kind: "ready" } }, "ready", ""],
	["writing", 75, failed("rejection"), "none", "discard"],
	["writing", 161, { type: "failed", failure: "cancelled" }, "none", "discard"],
	["writing", 75, replied("rateLimit", true), "none", "discard watchSettling"],
	["writing", 75, replied("outage", true), "none", "discard watchSettling"],
	["writing", 75, replied("rateLimit", false), "writing", ""],
	["writing", 75, replied("rejection", true), "writing", ""],
	["writing", 185, summaryWanted, "writing", "wait"],
	["writing", 185, summaryWanted, "none", "discard", held(0, "timeout")],

	["none", 82, betweenTurns, "none, with Pi", "compact", piMode],
	["none", 82, request, "none", "", piMode],
	["asked with instructions", 40, betweenTurns, "none, with Pi", "compact", piMode],
	["none", 82, betweenTurns, "none, with Pi", "compact", { ...piMode, ...piOff }],
	["none, with Pi", 82, summaryWanted, "none, with Pi", "", piMode],
	["none", 82, ended({ kind: "outage", cause: "why" }), "none", "discard", piMode],
	["asked", 82, ended("nothingToCompact"), "none", "", piMode],
	["ready, with Pi", 82, summaryWanted, "ready, with Pi", "giveSummary"],
	["ready, with Pi", 82, { ...summaryWanted, isAutomatic: false }, "ready, with Pi", "giveSummary"],
	["ready", 82, ended("cancelled"), "ready", ""],
	["ready", 82, betweenTurns, "ready", "", { isPiCompacting: true }],
	["ready", 193, request, "ready, with Pi", "compact", cancelled(200)],

	["none", 72, request, "none", "", other],
	["none", 72, betweenTurns, "none", "", other],
	["none", 82, betweenTurns, "none, with Pi", "compact", other],
	["none", 193, request, "none, with Pi", "compact", other],
	["none, with Pi", 82, summaryWanted, "writing, with Pi", "writeSummary withdraw", other],
	["none, with Pi", 82, summaryWanted, "writing, with Pi", "writeSummary wait", { ...other, ...blocking }],
	["none", 82, ended("nothingToCompact"), "none", "", other],

	["none", 82, prompt, "none", ""],
	["none", 82, prompt, "writing, with Pi", "writeSummary compact", blocking],
	["none", 82, request, "none", "", { repliesInProcess: 0 }],
	["none", 165, request, "writing", "writeSummary"],
	["none", 193, request, "none", "", noSeam],
	["none", 190, { type: "now", instructions: "" }, "none", "", noSeam],

	["none", 72, request, "none", "", { ui: "none", repliesInProcess: 2 }],
	["none", 82, betweenTurns, "writing", "writeSummary wait", { ui: "none", repliesInProcess: 2 }],
	["ready, not on the branch", 75, { type: "idle" }, "ready", "append"],
	["ready, not on the branch", 75, { type: "changed" }, "ready", ""],
	["ready", 75, betweenTurns, "ready", ""],
	["ready", 40, betweenTurns, "ready", ""],
	["ready", 82, betweenTurns, "ready, with Pi", "compact"],
	["ready", 82, betweenTurns, "ready", "", cancelled(83)],
	["ready", 82, betweenTurns, "ready, with Pi", "compact", cancelled(82)],
	["ready", 82, request, "ready", ""],
	["ready", 82, { type: "idle" }, "ready", "", overRpc],
	["ready", 82, { type: "idle" }, "ready", "", idle],
	["ready, asked for", 82, { type: "idle" }, "ready, with Pi", "compact", idle],
	["ready", 82, { type: "prompt" }, "ready, with Pi", "compact", overRpc],
	["ready", 82, { type: "changed" }, "none", "discard", { settings: { threshold: 0.75 } }],
	["ready", 82, summaryWanted, "ready", "giveSummary"],
	["ready, keeping most", 82, summaryWanted, "none", "discard"],
	["ready", 82, { ...summaryWanted, isAutomatic: false }, "ready", "giveSummary"],
	["ready, keeping most", 82, { ...summaryWanted, isAutomatic: false }, "none", "discard"],
	["ready", 82, { ...summaryWanted, isAutomatic: false, hasInstructions: true }, "none", "discard"],
	["ready, asked for", 40, betweenTurns, "ready, with Pi", "compact", { settings: { enabled: false } }],
	["none", 50, alarm, "writing", "writeSummary", { ...breaks, expiresAt: 10_000 }],
	["none", 50, alarm, "none", "setAlarm", { ...breaks, expiresAt: 200_000 }],
	["none", 30, alarm, "none", "", { ...breaks, expiresAt: 10_000 }],
	["none", 50, alarm, "none", "", { expiresAt: 10_000 }],
	["none", 50, alarm, "none", "", { ...breaks, expiresAt: -1, isCold: true }],
	["none", 50, alarm, "none", "", { settings: { afterBreak: 40_000, enabled: false }, expiresAt: 10_000 }],
	["none", 50, alarm, "none", "", { settings: { afterBreak: 40_000, mode: "idle" }, expiresAt: 10_000 }],
	["none", 12, alarm, "none", "", { settings: { afterBreak: 1000 }, expiresAt: 10_000 }],
	["ready for a break", 50, alarm, "ready", "", { ...breaks, expiresAt: 10_000 }],
	["writing for a break", 50, request, "writing", ""],
	["writing for a break", 50, request, "none", "discard", blocking],
	["ready for a break", 55, request, "ready", ""],
	["ready for a break", 65, request, "none", "discard"],
	["ready for a break", 55, { type: "prompt" }, "ready, with Pi", "compact", { ...idle, isCold: true }],
	["ready", 75, { type: "prompt" }, "ready, with Pi", "compact", { ...idle, isCold: true, settings: { threshold: 0.75 } }],
	["ready", 75, { type: "settingsChosen", names: ["threshold"] }, "none", "discard", { isCold: true, settings: { threshold: 0.75 } }],
];

const isAction = ({ type, isOn, name }, event) =>
	!["notify", "setRecall"].includes(type) &&
	isOn !== false &&
	name !== "started" &&
	(type !== "setAlarm" || event.type === "alarm");

function deepFreeze(value) {
	for (const inner of Object.values(value)) if (inner?.constructor === Object) deepFreeze(inner);
	return Object.freeze(value);
}

/** Steps until the machine is done, or until the runner would have to wait for something. */
function play(first, event, snapshot) {
	const actions = [];
	for (let state = first, steps = 0; ; steps++) {
		assert.ok(steps < 10);
		const result = step(deepFreeze(state), event, snapshot);
		assert.deepEqual(step(state, event, snapshot), result);
		state = result.state;
		actions.push(...result.effects.filter((effect) => isAction(effect, event)).map(({ type }) => type));
		if (actions.includes("discard")) snapshot.view.summaries.ready = undefined;
		if (result.isDone || /wait|compact|giveSummary|withdraw|append/.test(actions.join()))
			return [nameOf(state), actions.join(" ")];
	}
}

for (const [before, k, event, after, effects, { state: changes, ...rest } = {}] of TRANSITIONS) {
	const { type, ...fields } = event;
	test(`${before} at ${k}k, ${type} ${JSON.stringify({ ...fields, ...changes, ...rest })} → ${after} ${effects}`, () => {
		const snapshot = snapshotOf({ k, ...rest });
		const state = { ...INITIAL_STATE, seen: { view: snapshot.view }, ...stateOf(before, snapshot), ...changes };
		assert.deepEqual(play(state, event, snapshot), [after, effects]);
	});
}

test("a chain of steps that does not end is stopped", async () => {
	// The record never reaches this branch, so the machine keeps asking for it.
	const snapshot = snapshotOf({ k: 75 });
	const { job } = stateOf("ready, not on the branch", snapshot);
	snapshot.view.summaries.ready = undefined;
	let writes = 0;
	const file = { isContinuedElsewhere: () => false, append: () => writes++ };
	const runner = new Runner({ file, lifetime: {} }, { takeSnapshot: () => snapshot });
	runner.state = { job, seen: { view: snapshot.view } };
	await assert.rejects(runner.dispatch(request), /did not come to an end/);
	assert.equal(writes, MAX_STEPS);
});

test("the bar says paused only past the trigger, and only at the longest gap", () => {
	const { backoff } = held(200, "rejection").state;
	const word = (k, failures) =>
		stateWord(statusOf({ ...INITIAL_STATE, backoff: { ...backoff, failures } }, snapshotOf({ k })));
	assert.deepEqual([word(40, 4), word(82, 3), word(82, 4)], [undefined, "retrying", "paused"]);
});

test("auto blocks only for a free model on a local address", () => {
	const snapshot = snapshotOf({ k: 10 });
	const mode = (host, input = 0) => {
		const local = { ...model, baseUrl: `http://${host}:8080/v1`, cost: { input, output: 0 } };
		return statusOf(INITIAL_STATE, { ...snapshot, model: local }).mode;
	};
	for (const host of ["localhost", "127.0.0.1", "[::1]", "192.168.1.4", "172.20.0.1", "gpu-box", "mac.local"]) {
		assert.equal(mode(host), "blocking", host);
	}
	for (const host of ["api.example.com", "172.32.0.1", "10.example.com"]) assert.equal(mode(host), "background", host);
	assert.equal(mode("localhost", 1), "background");
});

test("a reply that is cut short at a full window gets one more try, and no second", () => {
	const cutShort = { type: "replied", isCutShort: true, sentAt: 0, uncachedCost: 0 };
	const snapshot = snapshotOf({ k: 199 });
	const seen = { view: snapshot.view };
	const after = (retry) => step({ ...INITIAL_STATE, seen, retry }, cutShort, snapshot).state.retry.due;
	assert.deepEqual([after(undefined), after({ spent: ["overflow"] })], ["overflow", undefined]);
});

test("a request that did not fit is not sent again once no room can be made", () => {
	const snapshot = snapshotOf({ k: 199 });
	const state = { ...INITIAL_STATE, seen: { view: snapshot.view }, retry: { due: "overflow", spent: [] } };
	const retries = (failedWriters) => {
		const { effects } = step(
			{ ...state, ...held(999, "badAnswer", failedWriters).state },
			{ type: "settling" },
			snapshot,
		);
		return effects.some(({ type }) => type === "retry");
	};
	assert.deepEqual([retries(["model"]), retries(["model", "digest"])], [true, false]);
});

test("a ready summary keeps the promised history, unless the window is full or that would free nothing", () => {
	const movesBack = (k, keepRecentTokens) => {
		const snapshot = snapshotOf({ k, settings: { keepRecentTokens } });
		const ready = { ...cutKeeping(snapshot.meter, 0), text: "x".repeat(12_000), cause: "size" };
		return withPromisedHistory(ready, statusOf(INITIAL_STATE, snapshot)).lastEntryId !== ready.lastEntryId;
	};
	assert.deepEqual([movesBack(72, 10_000), movesBack(198, 10_000), movesBack(72, 70_000)], [true, false, false]);
});
