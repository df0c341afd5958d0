import assert from "node:assert/strict";
import { test } from "node:test";
import { asSent, changeIn, NO_CHANGE, versionsOf } from "../../src/log/as-sent.ts";

const text = (text) => ({ type: "text", text });
const image = { type: "image", data: "AAAA", mimeType: "image/png" };
const user = (words, timestamp = 1) => ({ role: "user", content: [text(words)], timestamp });
const message = { role: "user", content: [text("the key is hunter2"), image], timestamp: 1 };
const quoted = (given, sent) =>
	versionsOf(given, sent).map((version, at) => asSent(given[at], changeIn(given[at], version))?.content[0].text);

test("a message comes back as it was sent: whole, changed, without its images, or not at all", () => {
	const contentAs = (content) => asSent(message, changeIn(message, content && { ...message, content }))?.content;
	for (const content of [message.content, [text("the key is ***"), image], [message.content[0]], undefined])
		assert.deepEqual(contentAs(content), content);
});

test("a number or a tag that a handler adds is no change", () => {
	const tagged = { ...message, content: [text("[m7] the key is hunter2 </m7>"), image, text("more")] };
	assert.deepEqual(changeIn(message, tagged), NO_CHANGE);
});

test("a changed number among a call's arguments is a change", () => {
	const reply = (pin) => ({
		role: "assistant",
		content: [{ type: "toolCall", id: "c", name: "t", arguments: { pin } }],
	});
	assert.deepEqual(asSent(reply(4711), changeIn(reply(4711), reply(0))), reply(0));
});

test("messages are found again when they were reordered, built anew, merged or of the same millisecond", () => {
	const [one, two] = [user("Use tabs.", 1), user("Key 7001.", 2)];
	assert.deepEqual(quoted([one, two], [user("Key ***.", 2), one]), ["Use tabs.", "Key ***."]);
	assert.deepEqual(quoted([one, two], [user("Use tabs.", 9)]), ["Use tabs.", undefined]);
	assert.deepEqual(quoted([one, two], [user("Use tabs.\n\nKey 7001.", 1)]), ["Use tabs.", "Key 7001."]);
	const twin = user("Key 7001.", 1);
	assert.deepEqual(quoted([one, twin], [one, user("Key ***.", 1)]), ["Use tabs.", "Key ***."]);
	assert.deepEqual(quoted([twin, one], [one]), [undefined, "Use tabs."]);
});
