import assert from "node:assert/strict";
import { EmbeddedPi } from "../../dev/embedded.ts";
import { ScriptedProxy } from "../../dev/llama/proxy.ts";
import { LlamaServer } from "../../dev/llama/server.ts";
import { blankSummary, filler } from "../../dev/model/text.ts";
import { ROOT, Sandbox } from "../../dev/sandbox.ts";
import { WORK_TOOL } from "../e2e/support.js";

const FREE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const SUMMARY_CHARS = 2400;
const THINKING_CHARS = 600;
/** Under the 2,000 characters at which a transcript cuts a result. */
const RESULT_CHARS = 1900;

/**
 * A fresh llama-server, and the real Pi with a free local model on it. `plain` leaves the extension out.
 * `work(turns)` prompts for that many tool turns, and checks that the task ends. `during[n]` runs while
 * the reply of turn n is awaited.
 */
export async function start(t, { template, id, window, declared = window, thinks = true, settings, plain }) {
	const server = await LlamaServer.start({ template, window });
	t.after(() => server.close());

	let task;
	const proxy = await ScriptedProxy.start(server, async ({ kind }) => {
		const seed = proxy.exchanges.length;
		if (kind !== "agent") return { text: blankSummary(SUMMARY_CHARS, seed) };
		if (task.done === task.turns) return { text: task.answer };
		const turn = ++task.done;
		await task.during[turn]?.();
		const thinking = thinks ? filler(THINKING_CHARS, turn) : "";
		// The size seeds the tool's output, so no two results are alike.
		return { thinking, calls: [{ name: "work", args: { chars: RESULT_CHARS - turn } }] };
	});
	const model = { id, contextWindow: declared, maxTokens: 4096, reasoning: thinks, input: ["text"], cost: FREE };
	const sandbox = new Sandbox({ url: proxy.url, models: [model], settings });
	const pi = new EmbeddedPi(sandbox, ["-e", WORK_TOOL, ...(plain ? [] : ["-e", ROOT])]);
	t.after(async () => {
		await pi.close();
		proxy.close();
		sandbox.remove();
		const errors = pi.lines.filter((line) => line.type === "extension_error");
		assert.deepEqual([...errors, ...pi.warnings.filter((warning) => warning.includes("Unexpected"))], []);
	});
	await pi.send("get_state");

	let tasks = 0;
	async function work(turns, { during = {}, answerChars = 0 } = {}) {
		task = { turns, during, done: 0, answer: `${filler(answerChars, tasks)} Task ${++tasks} is done.`.trim() };
		await pi.prompt(`Task ${tasks}: work for ${turns} turns.`);
		const { text } = await pi.send("get_last_assistant_text");
		assert.equal(text, task.answer, `Stopped at turn ${task.done} of ${turns}.\n${trace(proxy.exchanges)}`);
	}
	return { pi, work, exchanges: proxy.exchanges };
}

export const refusals = (exchanges) => exchanges.filter(({ error }) => error);
export const summaries = (exchanges) => exchanges.filter(({ kind }) => kind !== "agent");

/** Prompt tokens that the server had to compute. */
export const processed = (exchanges) => exchanges.reduce((sum, one) => sum + one.tokens - one.cachedTokens, 0);

/** The summaries and refusals, one a line, to explain a failure. */
export function trace(exchanges) {
	const lines = exchanges.flatMap(({ kind, turns, tokens, cachedTokens, error }, at) => {
		if (kind === "agent" && !error) return [];
		const roles = turns.map(({ role }) => role[0]).join("");
		return `request ${at}, ${kind}, roles ${roles}: ${error ?? `${cachedTokens} of ${tokens} tokens cached`}`;
	});
	return lines.join("\n");
}
