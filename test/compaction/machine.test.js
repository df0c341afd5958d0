import assert from "node:assert/strict";
import { test } from "node:test";
import { cutKeeping } from "../../src/compaction/cut.ts";
import { step } from "../../src/compaction/machine.ts";
import { INITIAL_STATE } from "../../src/compaction/state.ts";
import { statusOf } from "../../src/compaction/status.ts";
import { BranchFollower } from "../../src/context/follow.ts";
import { measureSize } from "../../src/context/size.ts";
import { readPiSettings } from "../../src/pi/settings.ts";
import { parseSettings } from "../../src/settings/parse.ts";
import { Branch, usage } from "../branch.js";

const model = { provider: "p", id: "m", contextWindow: 200_000, baseUrl: "https://p.invalid", cost: { input: 3 } };

/** A branch of about `k` thousand tokens. The trigger is at 80k, the head start at 70k and the ceiling at 100k. */
function snapshotOf({ k, settings, isIdle = false, ui = "tui", cold, expiresAt = Infinity, ...rest }) {
	const branch = new Branch();
	branch.user("Go.");
	for (let turn = 0; turn < k; turn++)
		branch.tool("read", { turn }, "x".repeat(3000), { usage: usage(500 + turn * 1000, 5) });
	const tracker = new BranchFollower(branch.session).sync();
	const size = measureSize(tracker, model.contextWindow, { promptChars: 0, toolChars: 0, tokens: 0 });
	const parsed = parseSettings({ autoCompactPct: settings }, []);
	return {
		...parsed,
		tracker,
		size,
		piSettings: readPiSettings({}, model),
		model,
		isIdle,
		ui,
		repliesInProcess: k,
		isContinuedElsewhere: () => false,
		maySummarise: () => true,
		cache: { retention: "short", lifeMs: 300_000, expiresAt, cold },
		...rest,
	};
}

const summary = {
	id: "s",
	text: "Summary.",
	files: {},
	images: [],
	route: "cached",
	model: "p/m",
	summaryMs: 0,
	waitedMs: 0,
};
function jobOf(name, { tracker }) {
	const origin = { cause: "size", tokens: 71_000, trigger: 80_000, startedAt: 0 };
	const writing = { kind: "writing", ...origin, ...cutKeeping(tracker, 5000, []) };
	const ready = { ...writing, ...summary, kind: "ready" };
	if (name.startsWith("ready") || name === "piStoring") tracker.ready = ready;
	return {
		none: { kind: "none" },
		queued: { kind: "queued", instructions: "" },
		"queued with instructions": { kind: "queued", instructions: "Mind the gap." },
		writing,
		"writing for a break": { ...writing, cause: "break", tokens: 50_000 },
		ready,
		"ready, keeping most": { ...ready, ...cutKeeping(tracker, 70_000, []) },
		"ready, asked for": { ...ready, cause: "user" },
		"ready, waited for": { ...ready, waitedMs: 1 },
		"ready, not on the branch": { ...ready, id: "other" },
		"ready for a break": { ...ready, cause: "break", tokens: 50_000 },
		piStoring: { kind: "piStoring", ready, askedAt: 0, whoWaits: "agent" },
		piWriting: { kind: "piWriting", ...origin },
	}[name];
}

const request = { type: "request" };
const turnEnd = { type: "turnEnd", isGood: true, goesOn: true, drafts: [] };
const finalTurnEnd = { ...turnEnd, goesOn: false };
const settled = { type: "settled", isGood: true, isAborted: false };
const piCompacting = { type: "piCompacting", isAutomatic: true, requestTokens: 0 };
const message = (k, goesOn = true) => ({ type: "message", tokens: k * 1000, isGood: true, goesOn });
const failed = (kind) => ({ type: "failed", failure: { kind, cause: "why" } });
const backoff = (fields) => ({ state: { backoff: { ...INITIAL_STATE.backoff, ...fields } } });
const [blocking, idleMode] = [{ settings: { mode: "blocking" } }, { settings: { mode: "idle" } }];
const piMode = { settings: { mode: "pi" } };
const piOff = { piSettings: readPiSettings({ compaction: { enabled: false } }, model) };
const cancelled = (untilTurn) => backoff({ cancelled: { untilTurn, times: 1 } });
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
	["none", 72, request, "none", "", backoff({ wasted: 2 })],
	["none", 72, request, "none", "", backoff({ startsAtTriggerOnly: true })],
	["none", 186, request, "none", "", { state: { raise: { trigger: 190_000, why: "loop" } } }],
	["none", 40, { type: "settling" }, "none", "retry", { state: { retry: { due: "rateLimit", spent: [] } } }],
	["none", 40, { type: "settling" }, "none", "", { state: { retry: { spent: ["rateLimit"] } } }],
	["none", 40, { type: "settling" }, "none", "", { state: { retry: { due: "overflow", spent: [] } } }],
	["none", 72, settled, "writing", "writeSummary"],
	["none", 72, settled, "none", "", { ui: "none" }],
	["none", 72, { ...settled, isAborted: true }, "none", ""],
	["none", 72, { ...settled, isGood: false }, "none", ""],
	["none", 82, settled, "none", "", backoff({ wasted: 2 })],
	["none", 82, turnEnd, "writing", "writeSummary"],
	["none", 82, turnEnd, "writing", "writeSummary wait", blocking],
	["none", 82, turnEnd, "writing", "writeSummary wait", backoff({ wasted: 2 })],
	["none", 82, turnEnd, "none", "", backoff({ pausedBy: "why" })],
	["none", 82, turnEnd, "none", "", backoff({ gap: { untilTurn: 83 } })],
	["none", 82, turnEnd, "none", "", { settings: { debounceTurns: 83 } }],
	["none", 82, turnEnd, "none", "", idleMode],
	["none", 82, { ...turnEnd, drafts: [{ type: "compaction" }] }, "none", ""],
	["none", 110, request, "writing", "writeSummary"],
	["none", 110, request, "writing", "writeSummary wait", { ui: "none", ...piOff }],
	["none", 193, request, "writing", "writeSummary wait", backoff({ pausedBy: "why", hasTimedOut: true })],
	["none", 193, request, "writing", "writeSummary wait", idleMode],
	["none", 193, request, "none", "", backoff({ pausedBy: "why", fullWindowAttemptTurn: 190 })],
	["none", 198, request, "writing", "writeSummary wait", backoff({ pausedBy: "why", fullWindowAttemptTurn: 190 })],
	["none", 198, request, "none", "", backoff({ pausedBy: "why", fullWindowAttemptTurn: 198 })],
	["none", 198, request, "none", "", { settings: { enabled: false } }],
	["none", 82, { type: "changed" }, "none", "", idle],
	["none", 82, { type: "idleCheck" }, "piWriting", "requestPiCompaction", { ...idleMode, ...idle }],
	["none", 82, { type: "idleCheck" }, "none", "", { ...idleMode, ...overRpc }],
	["none", 82, { type: "prompt" }, "piWriting", "requestPiCompaction", { ...idleMode, ...overRpc }],
	["none", 40, { type: "now", instructions: "" }, "writing", "writeSummary"],
	["none", 40, { type: "now", instructions: "" }, "queued", "", idleMode],
	["none", 5, { type: "now", instructions: "" }, "none", ""],
	["none", 190, piCompacting, "none", ""],
	["none", 190, { ...piCompacting, requestTokens: 210_000 }, "writing", "writeSummary wait"],
	["none", 190, { ...piCompacting, requestTokens: 210_000, isAutomatic: false }, "none", ""],
	["none", 72, piCompacting, "writing", "writeSummary wait", { settings: { summaryModel: "none" } }],
	["none", 72, { ...piCompacting, isAutomatic: false }, "none", "", { settings: { summaryModel: "none" } }],
	["none", 72, message(73), "none", ""],
	["none", 79, message(81), "none", "listen"],
	["none", 79, message(81, false), "none", ""],
	["queued", 40, { type: "idleCheck" }, "piWriting", "requestPiCompaction", { ...idleMode, ...overRpc }],
	["queued", 40, { type: "settingsChosen", names: ["enabled"] }, "none", "", { settings: { enabled: false } }],

	["writing", 90, turnEnd, "writing", ""],
	["writing", 101, turnEnd, "writing", "wait"],
	["writing", 101, finalTurnEnd, "writing", ""],
	["writing", 101, turnEnd, "writing", "", backoff({ hasTimedOut: true })],
	["writing", 75, { type: "written", ready: { kind: "ready" } }, "ready", ""],
	["writing", 75, failed("rejection"), "none", "discard"],
	["writing", 101, { type: "failed", failure: "cancelled" }, "none", "discard"],
	["writing", 75, replied("rateLimit", true), "none", "append discard listen"],
	["writing", 75, replied("outage", true), "none", "discard listen"],
	["writing", 75, replied("rateLimit", false), "writing", ""],
	["writing", 75, replied("rejection", true), "writing", ""],
	["writing", 75, piFailed({ kind: "rejection", cause: "Nothing to compact" }), "writing", ""],
	["writing", 79, message(81), "writing", "listen"],
	["writing", 185, piCompacting, "writing", "wait"],
	["writing", 185, piCompacting, "none", "discard", backoff({ hasTimedOut: true })],

	["none", 82, turnEnd, "piWriting", "requestPiCompaction", piMode],
	["none", 82, finalTurnEnd, "none", "", piMode],
	["none", 82, turnEnd, "none", "", { ...piMode, ...piOff }],
	["none", 82, request, "none", "", piMode],
	["queued", 40, turnEnd, "piWriting", "requestPiCompaction", piMode],
	["queued with instructions", 40, turnEnd, "queued", "", piMode],
	["piWriting", 82, { type: "settingsChosen", names: ["enabled"] }, "piWriting", "", { settings: { enabled: false } }],
	["piWriting", 190, piCompacting, "piWriting", "", piMode],
	["piWriting", 82, piFailed({ kind: "outage", cause: "why" }), "none", "discard", piMode],
	["piWriting", 82, request, "none", "discard", piMode],
	["piWriting", 82, settled, "none", "discard", piMode],
	["piStoring", 82, piCompacting, "piStoring", "supplyToPi"],
	["piStoring", 82, { ...piCompacting, isAutomatic: false }, "piStoring", "supplyToPi"],
	["piStoring", 82, piFailed("cancelled"), "ready", ""],
	["piStoring", 82, request, "ready", "append"],
	["piStoring", 82, settled, "ready", ""],

	["none", 72, request, "none", "", { ui: "none", repliesInProcess: 2 }],
	["none", 82, turnEnd, "writing", "writeSummary wait", { ui: "none", repliesInProcess: 2 }],
	["ready, not on the branch", 75, { type: "idleCheck" }, "ready", "append"],
	["ready, not on the branch", 75, { type: "changed" }, "ready", ""],
	["ready", 75, turnEnd, "ready", ""],
	["ready", 40, turnEnd, "ready", ""],
	["ready", 75, message(76), "ready", ""],
	["ready", 79, message(81, false), "ready", "listen"],
	["ready", 82, turnEnd, "piStoring", "requestPiCompaction"],
	["ready", 82, turnEnd, "piStoring", "requestPiCompaction", { state: { hasPiMissed: true } }],
	["ready", 82, turnEnd, "ready", "supplyToPi setRecall", { state: { ...backoff({ wasted: 2 }).state, hasPiMissed: true } }],
	["ready", 82, turnEnd, "ready", "supplyToPi setRecall", piOff],
	["ready", 82, turnEnd, "ready", "", cancelled(83)],
	["ready", 82, turnEnd, "piStoring", "requestPiCompaction", cancelled(82)],
	["ready", 193, request, "ready", "append", cancelled(200)],
	["ready", 82, finalTurnEnd, "ready", ""],
	["ready", 82, finalTurnEnd, "ready", "", piOff],
	["ready, asked for", 12, finalTurnEnd, "ready", "supplyToPi setRecall"],
	["ready", 82, { ...turnEnd, isGood: false }, "ready", ""],
	["ready", 82, { ...turnEnd, drafts: [{ type: "context_edit", targetId: "old" }] }, "writing", "discard writeSummary"],
	["ready", 82, request, "ready", ""],
	["ready", 82, request, "ready", "append", piOff],
	["ready, waited for", 82, request, "ready", ""],
	["ready", 82, { type: "runStart" }, "ready", ""],
	["ready", 82, { type: "idleCheck" }, "ready", "", overRpc],
	["ready", 82, { type: "idleCheck" }, "ready", "", { ...idle, state: { compactionBlockedBy: "shell" } }],
	["ready", 82, { type: "prompt" }, "piStoring", "requestPiCompaction", overRpc],
	["ready", 82, { type: "changed" }, "none", "discard", { settings: { threshold: 0.75 } }],
	["ready", 82, piCompacting, "ready", "supplyToPi"],
	["ready, keeping most", 82, piCompacting, "none", "discard"],
	["ready", 82, { ...piCompacting, isAutomatic: false }, "none", "discard"],
	["ready, asked for", 40, turnEnd, "piStoring", "requestPiCompaction", { settings: { enabled: false } }],
	["ready, asked for", 12, { type: "idleCheck" }, "ready", "append", overRpc],
	["none", 50, alarm, "writing", "writeSummary", { ...breaks, expiresAt: 10_000 }],
	["none", 50, alarm, "none", "setAlarm", { ...breaks, expiresAt: 200_000 }],
	["none", 30, alarm, "none", "", { ...breaks, expiresAt: 10_000 }],
	["none", 50, alarm, "none", "", { expiresAt: 10_000 }],
	["none", 50, alarm, "none", "", { ...breaks, expiresAt: -1, cold: "expired" }],
	["none", 50, alarm, "none", "", { settings: { afterBreak: 40_000, enabled: false }, expiresAt: 10_000 }],
	["none", 50, alarm, "none", "", { settings: { afterBreak: 40_000, mode: "idle" }, expiresAt: 10_000 }],
	["none", 12, alarm, "none", "", { settings: { afterBreak: 1000 }, expiresAt: 10_000 }],
	["ready for a break", 50, alarm, "ready", "", { ...breaks, expiresAt: 10_000 }],
	["writing for a break", 50, request, "writing", ""],
	["writing for a break", 50, request, "none", "discard", blocking],
	["ready for a break", 55, request, "ready", ""],
	["ready for a break", 65, request, "none", "discard"],
	["ready for a break", 55, { type: "prompt" }, "piStoring", "requestPiCompaction", { ...idle, cold: "expired" }],
	["ready", 75, { type: "prompt" }, "piStoring", "requestPiCompaction", { ...idle, cold: "otherModel", settings: { threshold: 0.75 } }],
	["ready", 75, { type: "settingsChosen", names: ["threshold"] }, "none", "discard", { cold: "expired", settings: { threshold: 0.75 } }],
];

const isAction = ({ type, isOn }, event) =>
	type !== "notify" && isOn !== false && (type !== "setAlarm" || event.type === "alarm");

for (const [before, k, event, after, effects, { state: changes, ...rest } = {}] of TRANSITIONS) {
	const { type, ...fields } = event;
	test(`${before} at ${k}k, ${type} ${JSON.stringify({ ...fields, ...changes, ...rest })} → ${after} ${effects}`, () => {
		const snapshot = snapshotOf({ k, ...rest });
		const seen = { tracker: snapshot.tracker };
		const state = Object.freeze({ ...INITIAL_STATE, seen, job: Object.freeze(jobOf(before, snapshot)), ...changes });
		const result = step(state, event, snapshot, 0);
		const actions = result.effects.filter((effect) => isAction(effect, event)).map((effect) => effect.type);
		assert.deepEqual([result.state.job.kind, actions.join(" ")], [after, effects]);
	});
}

test("the bar says paused only past the trigger, before any event has ended the pause", () => {
	const { state } = backoff({ pausedBy: "why" });
	const words = [40, 82].map((k) => statusOf({ ...INITIAL_STATE, ...state }, snapshotOf({ k })).word);
	assert.deepEqual(words, [undefined, "paused"]);
});
