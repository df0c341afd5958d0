import assert from "node:assert/strict";
import { test } from "node:test";
import { checkedRecord, FORMAT_VERSION } from "../../src/log/records.ts";

test("a record that could not be read back is refused before it is written", () => {
	const carry = { compactionId: "a", sections: "" };
	assert.deepEqual(checkedRecord("carry", { ...carry, images: undefined }), { ...carry, version: FORMAT_VERSION });
	for (const window of [Number.NaN, Infinity])
		assert.throws(() => checkedRecord("carry", { ...carry, window }), /not valid/);
});
