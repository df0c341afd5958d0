import assert from "node:assert/strict";
import { test } from "node:test";
import { asShown, watchedIds } from "../../src/log/shown.ts";
import { Branch, usage } from "../branch.js";

const [text, image] = [
	{ type: "text", text: "the key is hunter2" },
	{ type: "image", data: "AAAA", mimeType: "image/png" },
];
const message = { role: "user", content: [text, image], timestamp: 1 };

test("a message comes back as it was shown: whole, without its images, or not at all", () => {
	const contentAs = (shown) => asShown(message, shown)?.content;
	assert.deepEqual(contentAs({ fields: {}, hasImages: true }), [text, image]);
	assert.deepEqual(contentAs({ fields: {}, hasImages: false }), [text]);
	assert.equal(contentAs({ fields: null, hasImages: false }), undefined);
});

test("a run of a Pi without us does not count as watched, though the one before it was", () => {
	const branch = new Branch();
	const seen = branch.user("With the extension.");
	branch.reply();
	const unseen = branch.user("Without it.");
	branch.session.appendMessage({
		role: "assistant",
		content: [],
		usage: usage(0),
		stopReason: "stop",
		timestamp: 9000,
	});
	const ids = watchedIds(branch.entries);
	assert.deepEqual([ids.has(seen), ids.has(unseen)], [true, false]);
});
