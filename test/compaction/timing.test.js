import assert from "node:assert/strict";
import { test } from "node:test";
import { headStart, modeOf, turnsBetween } from "../../src/compaction/timing.ts";
import { Pace } from "../../src/context/pace.ts";
import { isSupported } from "../../src/pi/version.ts";

function paceOf(summaryMs) {
	const pace = new Pace();
	for (let turn = 0; turn < 10; turn++) pace.countTurn({ stopReason: "toolUse", timestamp: turn * 5000 }, 1000);
	pace.countCompaction(summaryMs);
	return pace;
}

test("the head start follows growth and summary time, or until that is known the notes' length, up to an eighth", () => {
	assert.deepEqual(
		[undefined, 5000, 20_000, 600_000].map((summaryMs) => headStart(80_000, paceOf(summaryMs))),
		[10_000, 3000, 7500, 10_000],
	);
	// 24,000 characters take 135 s, which is 27 of these turns.
	assert.equal(headStart(400_000, paceOf()), 42_000);
});

test("each back-to-back compaction doubles the turns until the next", () => {
	const pace = paceOf();
	const gaps = [0, 1, 2].map(() => {
		const gap = turnsBetween(0, pace);
		pace.countCompaction();
		return gap;
	});
	assert.deepEqual(gaps, [1, 2, 4]);
});

test("auto blocks only for a free model on a local address", () => {
	const mode = (host, input = 0) =>
		modeOf(
			{
				settings: { mode: "auto" },
				tracker: { summarisers: {} },
				model: { baseUrl: `http://${host}:8080/v1`, cost: { input, output: 0 } },
			},
			false,
		);
	for (const host of ["localhost", "127.0.0.1", "[::1]", "192.168.1.4", "172.20.0.1", "gpu-box", "mac.local"]) {
		assert.equal(mode(host), "blocking", host);
	}
	for (const host of ["api.example.com", "172.32.0.1", "10.example.com"]) assert.equal(mode(host), "background", host);
	assert.equal(mode("localhost", 1), "background");
});

test("Pi's versions compare as numbers", () => {
	assert.deepEqual(["0.99.1", "1.0.2", "1.0.3", "1.0.10", "1.10.0"].map(isSupported), [false, false, true, true, true]);
});
