import assert from "node:assert/strict";
import { test } from "node:test";
import { readCount, readSwitch, readTrigger } from "../../src/settings/typed.ts";

function assertReads(read, expected, ...values) {
	for (const value of values) assert.deepEqual(read(value), expected, JSON.stringify(value));
}

test("a threshold is a fraction or a percentage, in either decimal style", () => {
	assertReads(readTrigger, 0.4, 0.4, 40, "40", "40%", " 40 % ", "0.4", "0,4", ".4", "４０％");
	assertReads(readTrigger, 0.025, "2,5%");
	assertReads(readTrigger, 1, 1, 100, "100%");
	assertReads(readTrigger, "auto", "AUTO");
});

test("a threshold that could mean two things is refused", () => {
	assertReads(readTrigger, undefined, 0, -1, 2, 4, 40.5, 101, "150%", "", true, [0.4], {}, Number.NaN);
});

test("a count takes suffixes and thousands separators", () => {
	assertReads(readCount, 80_000, 80_000, "80000", "80k", "80 K", "80,000", "80.000", "80 000", "80_000", "0.08M");
	assertReads(readCount, 1_500_000, "1.5M", "1,5m", "1,500,000");
	assertReads(readCount, undefined, -1, 1.234, "1,500k", "80,00", "k", "40%", "", "1e99", false);
});

test("a switch takes words as well as booleans", () => {
	assertReads(readSwitch, false, false, "false", "False", "off", "no", 0);
	assertReads(readSwitch, true, true, "TRUE", "on", 1);
	assertReads(readSwitch, undefined, "maybe", 2, "");
});

test("a trigger is a share or a token count, and nothing in between", () => {
	assertReads(readTrigger, 0.6, "60%", "60", "0.6");
	assertReads(readTrigger, 120_000, "120k", "120,000", 120_000);
	assertReads(readTrigger, 80_000, "80,000", "80.000", "80 000");
	assertReads(readTrigger, 100_000, "100,000");
	assertReads(readTrigger, 1, "1.000", "100,000%");
	assertReads(readTrigger, undefined, "120", "0", "soon");
});
