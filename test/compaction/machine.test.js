import assert from "node:assert/strict";
import { test } from "node:test";
import { cutKeeping } from "../../src/compaction/cut.ts";
import { stateWord } from "../../src/compaction/explain.ts";
import { step } from "../../src/compaction/machine.ts";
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
	...rest
}) {
	const branch = new Branch();
	branch.user("Go.");
	for (let turn = 0; turn < k; turn++)
		branch.tool("read", { turn }, "x".repeat(3000), { usage: usage(500 + turn * 1000, 5) });
	const meter = new BranchFollower(branch.session).sync();
	meter.view.summaries.unused = unused;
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
		isContinuedElsewhere: () => false,
		maySummarise: () => true,
		cache: { retention: "short", lifeMs: 300_000, expiresAt, isCold },
		...rest,
	};
}

const summary = { id: "s", text: "Summary.", files: {}, route: "cached", model: "p/m", summaryMs: 0, waitedMs: 0 };

function stateOf(name, { view, meter }) {
	const origin = { cause: "size", tokens: 71_000, trigger: 80_000, startedAt: 0 };
	const writing = { kind: "writing", writer: "model", ...origin, ...cutKeeping(meter, 5000, []) };
	const ready = { ...writing, ...summary, kind: "ready" };
	if (name.startsWith("ready")) view.summaries.ready = ready;
	const withPi = (gets) => ({ ...origin, gets, whoWaits: "agent" });
	return {
		none: {},
		asked: { asked: { instructions: "" } },
		"asked with instructions": { asked: { instructions: "Mind the gap." } },
		writing: { job: writing },
		"writing for a break": { job: { ...writing, cause: "break", tokens: 50_000 } },
		ready: { job: ready },
		"ready, keeping most": { job: { ...ready, ...cutKeeping(meter, 70_000, []) } },
		"ready, asked for": { job: { ...ready, cause: "user" } },
		"ready, not on the branch": { job: { ...ready, id: "other" } },
		"ready for a break": { job: { ...ready, cause: "break", tokens: 50_000 } },
		"ready, with Pi": { job: ready, withPi: withPi("summary") },
		"Pi writes": { withPi: withPi("nothing") },
	}[name];
}

function nameOf({ job, withPi, asked }) {
	if (withPi) return withPi.gets === "nothing" ? "Pi writes" : `${job.kind}, with Pi`;
	return asked ? "asked" : job.kind;
}

const request = { type: "request" };
const turnEnd = { type: "turnEnd", isGood: true, goesOn: true, drafts: [] };
const finalTurnEnd = { ...turnEnd, goesOn: false };
const settled = { type: "settled", isGood: true, isAborted: false };
const piCompacting = { type: "piCompacting", isAutomatic: true, requestTokens: 0 };
const message = (k, goesOn = true) => ({ type: "message", tokens: k * 1000, isGood: true, goesOn });
const failed = (kind) => ({ type: "failed", failure: { kind, cause: "why" } });
const held = (untilTurn, kind, failedWriters = []) => ({
	state: {
		hold: { untilTurn, failures: 4, reason: kind === "cancelled" ? kind : { kind, cause: "why" }, failedWriters },
	},
});
const wasteful = { unused: 2 };
const [blocking, idleMode] = [{ settings: { mode: "blocking" } }, { settings: { mode: "idle" } }];
const piMode = { settings: { mode: "pi" } };
const piOff = { piSettings: readPiSettings({ compaction: { enabled: false } }, model) };
const cancelled = (untilTurn) => held(untilTurn, "cancelled");
const piFailed = (failure) => ({ type: "piFailed", failure });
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
	["none", 72, { ...settled, isAborted: true }, "none", ""],
	["none", 72, { ...settled, isGood: false }, "none", ""],
	["none", 82, settled, "none", "", wasteful],
	["none", 82, turnEnd, "writing", "writeSummary"],
	["none", 82, turnEnd, "writing", "writeSummary wait", blocking],
	["none", 82, turnEnd, "writing", "writeSummary wait", wasteful],
	["none", 82, turnEnd, "none", "", held(83, "rejection")],
	["none", 82, turnEnd, "writing", "writeSummary", held(82, "rejection")],
	["none", 82, turnEnd, "none", "", { settings: { debounceTurns: 83 } }],
	["none", 82, turnEnd, "none", "", idleMode],
	["none", 82, { ...turnEnd, drafts: [{ type: "compaction" }] }, "none", ""],
	["none", 165, request, "writing", "writeSummary"],
	["none", 165, request, "writing", "writeSummary wait", { ui: "none", ...piOff }],
	["none", 193, request, "writing", "writeSummary wait", held(200, "timeout")],
	["none", 193, request, "writing", "writeSummary wait", held(200, "badAnswer", ["model"])],
	["none", 193, request, "none", "", held(200, "rejection", ["model"])],
	["none", 193, request, "writing", "writeSummary wait", held(200, "rejection", ["model", "pi"])],
	["none", 193, request, "none", "", held(200, "rejection", ["model", "pi", "digest"])],
	["none", 193, request, "writing", "writeSummary wait", idleMode],
	["none", 198, request, "none", "", { settings: { enabled: false } }],
	["none", 82, { type: "changed" }, "none", "", idle],
	["none", 82, { type: "idle" }, "Pi writes", "askPi", { ...idleMode, ...idle }],
	["none", 82, { type: "idle" }, "none", "", { ...idleMode, ...overRpc }],
	["none", 82, { type: "prompt" }, "Pi writes", "askPi", { ...idleMode, ...overRpc }],
	["none", 40, { type: "now", instructions: "" }, "writing", "writeSummary"],
	["none", 40, { type: "now", instructions: "" }, "asked", "", idleMode],
	["none", 5, { type: "now", instructions: "" }, "none", ""],
	["none", 190, piCompacting, "none", ""],
	["none", 190, { ...piCompacting, requestTokens: 210_000 }, "writing", "writeSummary wait"],
	["none", 190, { ...piCompacting, requestTokens: 210_000, isAutomatic: false }, "none", ""],
	["none", 72, piCompacting, "writing", "writeSummary wait", { settings: { summaryModel: "none" } }],
	["none", 72, { ...piCompacting, isAutomatic: false }, "none", "", { settings: { summaryModel: "none" } }],
	["none", 72, message(73), "none", ""],
	["none", 79, message(81), "none", "listen"],
	["none", 79, message(81, false), "none", ""],
	["asked", 40, { type: "idle" }, "Pi writes", "askPi", { ...idleMode, ...overRpc }],
	["asked", 40, { type: "settingsChosen", names: ["enabled"] }, "none", "", { settings: { enabled: false } }],

	["writing", 90, turnEnd, "writing", ""],
	["writing", 158, turnEnd, "writing", ""],
	["writing", 161, turnEnd, "writing", "wait"],
	["writing", 161, finalTurnEnd, "writing", ""],
	["writing", 161, turnEnd, "writing", "", held(0, "timeout")],
	["writing", 75, { type: "written", ready: { kind: "ready" } }, "ready", ""],
	["writing", 75, failed("rejection"), "none", "discard"],
	["writing", 161, { type: "failed", failure: "cancelled" }, "none", "discard"],
	["writing", 75, replied("rateLimit", true), "none", "append discard listen"],
	["writing", 75, replied("outage", true), "none", "discard listen"],
	["writing", 75, replied("rateLimit", false), "writing", ""],
	["writing", 75, replied("rejection", true), "writing", ""],
	["writing", 75, piFailed({ kind: "rejection", cause: "Nothing to compact" }), "writing", ""],
	["writing", 79, message(81), "writing", "listen"],
	["writing", 185, piCompacting, "writing", "wait"],
	["writing", 185, piCompacting, "none", "discard", held(0, "timeout")],

	["none", 82, turnEnd, "Pi writes", "askPi", piMode],
	["none", 82, finalTurnEnd, "none", "", piMode],
	["none", 82, turnEnd, "none", "", { ...piMode, ...piOff }],
	["none", 82, request, "none", "", piMode],
	["asked", 40, turnEnd, "Pi writes", "askPi", piMode],
	["asked with instructions", 40, turnEnd, "asked", "", piMode],
	["Pi writes", 82, { type: "settingsChosen", names: ["enabled"] }, "Pi writes", "", { settings: { enabled: false } }],
	["Pi writes", 190, piCompacting, "Pi writes", "", piMode],
	["Pi writes", 82, piFailed({ kind: "outage", cause: "why" }), "none", "discard", piMode],
	["Pi writes", 82, request, "none", "discard", piMode],
	["Pi writes", 82, settled, "none", "discard", piMode],
	["ready, with Pi", 82, piCompacting, "ready, with Pi", "supplyToPi"],
	["ready, with Pi", 82, { ...piCompacting, isAutomatic: false }, "ready, with Pi", "supplyToPi"],
	["ready, with Pi", 82, piFailed("cancelled"), "ready", ""],
	["ready, with Pi", 82, request, "ready", "append"],
	["ready, with Pi", 82, settled, "ready", ""],

	["none", 72, request, "none", "", { ui: "none", repliesInProcess: 2 }],
	["none", 82, turnEnd, "writing", "writeSummary wait", { ui: "none", repliesInProcess: 2 }],
	["ready, not on the branch", 75, { type: "idle" }, "ready", "append"],
	["ready, not on the branch", 75, { type: "changed" }, "ready", ""],
	["ready", 75, turnEnd, "ready", ""],
	["ready", 40, turnEnd, "ready", ""],
	["ready", 75, message(76), "ready", ""],
	["ready", 79, message(81, false), "ready", "listen"],
	["ready", 82, turnEnd, "ready, with Pi", "askPi"],
	["ready", 82, turnEnd, "ready, with Pi", "askPi", { state: { hasPiMissed: true } }],
	["ready", 82, turnEnd, "ready", "supplyToPi setRecall", { ...wasteful, state: { hasPiMissed: true } }],
	["ready", 82, turnEnd, "ready", "supplyToPi setRecall", piOff],
	["ready", 82, turnEnd, "ready", "", cancelled(83)],
	["ready", 82, turnEnd, "ready, with Pi", "askPi", cancelled(82)],
	["ready", 193, request, "ready", "append", cancelled(200)],
	["ready", 82, finalTurnEnd, "ready", ""],
	["ready", 82, finalTurnEnd, "ready", "", piOff],
	["ready, asked for", 12, finalTurnEnd, "ready", "supplyToPi setRecall"],
	["ready", 82, { ...turnEnd, isGood: false }, "ready", ""],
	["ready", 82, { ...turnEnd, drafts: [{ type: "context_edit", targetId: "old" }] }, "none", "discard"],
	["ready", 82, request, "ready", ""],
	["ready", 82, request, "ready", "append", piOff],
	["ready", 82, { type: "runStart" }, "ready", ""],
	["ready", 82, { type: "idle" }, "ready", "", overRpc],
	["ready", 82, { type: "idle" }, "ready", "", idle],
	["ready, asked for", 82, { type: "idle" }, "ready, with Pi", "askPi", idle],
	["ready, asked for", 82, { type: "idle" }, "ready", "", { ...idle, state: { busyWith: "shell" } }],
	["ready", 82, { type: "prompt" }, "ready, with Pi", "askPi", overRpc],
	["ready", 82, { type: "changed" }, "none", "discard", { settings: { threshold: 0.75 } }],
	["ready", 82, piCompacting, "ready", "supplyToPi"],
	["ready, keeping most", 82, piCompacting, "none", "discard"],
	["ready", 82, { ...piCompacting, isAutomatic: false }, "none", "discard"],
	["ready, asked for", 40, turnEnd, "ready, with Pi", "askPi", { settings: { enabled: false } }],
	["ready, asked for", 12, { type: "idle" }, "ready", "append", overRpc],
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
	["ready for a break", 55, { type: "prompt" }, "ready, with Pi", "askPi", { ...idle, isCold: true }],
	["ready", 75, { type: "prompt" }, "ready, with Pi", "askPi", { ...idle, isCold: true, settings: { threshold: 0.75 } }],
	["ready", 75, { type: "settingsChosen", names: ["threshold"] }, "none", "discard", { isCold: true, settings: { threshold: 0.75 } }],
];

const isAction = ({ type, isOn, name }, event) =>
	type !== "notify" && isOn !== false && name !== "started" && (type !== "setAlarm" || event.type === "alarm");

for (const [before, k, event, after, effects, { state: changes, ...rest } = {}] of TRANSITIONS) {
	const { type, ...fields } = event;
	test(`${before} at ${k}k, ${type} ${JSON.stringify({ ...fields, ...changes, ...rest })} → ${after} ${effects}`, () => {
		const snapshot = snapshotOf({ k, ...rest });
		const state = Object.freeze({
			...INITIAL_STATE,
			seen: { view: snapshot.view },
			...stateOf(before, snapshot),
			...changes,
		});
		Object.freeze(state.job);
		const result = step(state, event, snapshot, 0);
		const actions = result.effects.filter((effect) => isAction(effect, event)).map((effect) => effect.type);
		assert.deepEqual([nameOf(result.state), actions.join(" ")], [after, effects]);
	});
}

test("the bar says paused only past the trigger, and only at the longest gap", () => {
	const { hold } = held(200, "rejection").state;
	const word = (k, failures) =>
		stateWord(statusOf({ ...INITIAL_STATE, hold: { ...hold, failures } }, snapshotOf({ k })));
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
	const after = (retry) => step({ ...INITIAL_STATE, retry }, cutShort, snapshotOf({ k: 199 }), 0).state.retry.due;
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
			0,
		);
		return effects.some(({ type }) => type === "retry");
	};
	assert.deepEqual([retries(["model"]), retries(["model", "digest"])], [true, false]);
});
