import assert from "node:assert/strict";
import { test } from "node:test";
import { ProviderHooks } from "../../src/pi/provider-hooks.ts";

test("a summary request that has not passed Pi's request handlers is refused", async () => {
	const hooks = new ProviderHooks({});
	await assert.rejects(hooks.pass({ messages: [] }, {}, false), /could not be passed through/);
});
