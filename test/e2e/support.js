import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { until } from "../../dev/driver.ts";
import { EmbeddedPi } from "../../dev/embedded.ts";
import { ScriptedModel } from "../../dev/model/server.ts";
import { blankSummary } from "../../dev/model/text.ts";
import { RpcPi } from "../../dev/rpc.ts";
import { PI_CLI, ROOT, Sandbox } from "../../dev/sandbox.ts";

export { until };

export const HAS_TMUX = spawnSync("tmux", ["-V"]).status === 0;
export const WORK_TOOL = join(ROOT, "dev/work-tool.ts");
const CONTROLS = join(import.meta.dirname, "controls.js");

/** A prompt that makes the scripted agent call `work` this often. 6,400 characters are 2k tokens. */
export const work = (turns, chars = 6400) => `work ${turns}x${chars}`;

/** An agent that does what `work` prompts say, or `do <JSON calls>`, and answers "done" otherwise. */
export function scriptedAgent() {
	let turnsLeft = 0;
	let chars = 0;
	return (request) => {
		const last = request.turns.at(-1);
		const prompt = last.role === "user" ? last.text : "";
		const order = /work (\d+)x(\d+)/.exec(prompt);
		if (order) [turnsLeft, chars] = [Number(order[1]), Number(order[2])];
		// An extension may have put a number or a tag around the prompt.
		const calls = /^(?:\[m\d+\] |<message>)?do (\[.*\}\])/s.exec(prompt)?.[1];
		if (calls) return { calls: JSON.parse(calls) };
		if (/(^|<\/pin>\n\n)say/.test(prompt)) turnsLeft = 0;
		return turnsLeft-- > 0 ? { calls: [{ name: "work", args: { chars } }] } : { text: "done" };
	};
}

/** A summariser that answers only once the test opens it. */
export function gate(reply = { text: blankSummary() }) {
	const { promise, resolve } = Promise.withResolvers();
	return Object.assign(() => promise, { open: (other = reply) => resolve(other) });
}

const isSummaryLate = ({ bar = "" } = {}) => /summarising/.test(bar) && !/to compaction/.test(bar);

/**
 * A scripted model and a scratch Pi folder, with a 30k trigger on a 200k window.
 * `agent(request, usual)` and `summary(request, count)` replace the replies where they return something.
 * Pi runs in this process, which is several times quicker, unless `ownProcess` or `PI_CLI` is set.
 */
export async function stage(t, options = {}) {
	const usualAgent = scriptedAgent();
	const running = [];
	let summaries = 0;
	const model = await ScriptedModel.start(async (request) => {
		if (request.kind === "agent") {
			// On a busy machine the agent would outrun the usual summariser, and end its run before the compaction.
			if (!options.summary && isSummaryLate(running.at(-1))) await until(() => !isSummaryLate(running.at(-1)));
			const usual = () => usualAgent(request);
			return (await options.agent?.(request, usual)) ?? usual();
		}
		const count = ++summaries;
		return (await options.summary?.(request, count)) ?? { text: blankSummary(400, count) };
	}, options.model);
	const settings = {
		autoCompactPct: { maxTokens: 30_000, ...options.settings },
		retry: { enabled: false },
		...options.piSettings,
	};
	const sandbox = new Sandbox({ ...options, url: model.url, settings });
	const extensions = (sources = [], prefix) =>
		sources.flatMap((source, at) => ["-e", sandbox.write(`${prefix}${at}.mjs`, `export default ${source}`)]);
	const around = (ours) => [
		...["-e", WORK_TOOL, "-e", CONTROLS],
		...extensions(options.before, "before"),
		...ours,
		...extensions(options.after, "after"),
	];
	const args = around(["-e", ROOT]);
	const plainArgs = around([]);
	const Driver = options.ownProcess || process.env.PI_CLI ? RpcPi : EmbeddedPi;
	const open = (extra = [], base = args) => {
		running.push(new Driver(sandbox, [...base, ...extra]));
		return running.at(-1);
	};
	t.after(async () => {
		await Promise.all(running.map((pi) => pi.close()));
		model.close();
		sandbox.remove();
		for (const pi of running) assertHealthy(pi);
		for (const request of model.requests) assertPairsWhole(request);
	});
	return { model, sandbox, args, plainArgs, open };
}

/** `stage`, with Pi running. */
export async function start(t, options = {}) {
	const staged = await stage(t, options);
	const pi = staged.open(options.args);
	await pi.send("get_state");
	return { ...staged, pi };
}

function assertHealthy(pi) {
	const errors = pi.lines.filter((line) => line.type === "extension_error");
	assert.deepEqual([...errors, ...pi.warnings.filter((warning) => warning.includes("Unexpected"))], []);
	assert.doesNotMatch(pi.stderr, /Error|stale/);
}

export function assertPairsWhole(request) {
	const calls = request.turns.flatMap((turn) => turn.callIds);
	const results = request.turns.flatMap((turn) => turn.resultIds);
	assert.deepEqual(results, calls);
	assert.doesNotMatch(request.text, /No result provided/);
}

export async function runCli(sandbox, args, cli = PI_CLI) {
	const options = { cwd: sandbox.cwd, env: sandbox.env, stdio: ["ignore", "pipe", "pipe"] };
	const child = spawn(process.execPath, [cli, ...args], options);
	const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
	return { stdout, stderr, code };
}

export function editReplies(file, edit) {
	const lines = readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);
	lines.flatMap(({ message }) => (message?.usage ? message : [])).forEach(edit);
	writeFileSync(file, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
}

/** Half a minute apart. The estimates give a summary about a minute, in which the scripted agent ends a whole session. */
export function spaceReplies(file) {
	editReplies(file, (reply, at, all) => {
		reply.timestamp -= (all.length - at) * 30_000;
	});
}

export async function compactions(pi) {
	return (await pi.entries()).filter((entry) => entry.type === "compaction");
}

export async function discarded(pi) {
	return (await pi.entries()).filter((entry) => entry.kind === "pi-early-compact:discarded");
}

export const costOf = (compaction) => compaction.usage ?? compaction.details.earlyCompact.recordedUsage;

/** The bar's figure. */
export function shownTokens(bar) {
	const [, number, unit] = /([\d.]+)(k?)\//.exec(bar);
	return Number(number) * (unit ? 1000 : 1);
}

export function assertNear(actual, expected, share, slack = 0) {
	const isNear = Math.abs(actual - expected) <= expected * share + slack;
	assert.ok(isNear, `${actual} is not within ${share * 100}% of ${expected}`);
}

export const hasSummary = (request) => request.text.includes("<summary>");
export const count = (text, part) => text.split(part).length - 1;

/** Works one turn a prompt until the bar shows `word`, which stays ahead of the trigger. */
export async function workUntil(pi, word) {
	for (let prompts = 0; !word.test(pi.bar); prompts++) {
		assert.ok(prompts < 40, `the bar never showed ${word}: ${pi.bar}`);
		await pi.prompt(work(1, prompts < 2 ? 25_600 : 4800));
	}
}

/** A prompt that makes the scripted agent call this tool. */
export const call = (name, args) => `do ${JSON.stringify([{ name, args }])}`;

export const writersOf = async (pi) =>
	(await compactions(pi)).map(({ details, fromHook }) => (details?.earlyCompact ? "us" : fromHook ? "them" : "pi"));

export const lastAnswer = async (pi) => (await pi.send("get_last_assistant_text")).text;
export const refused = (model) =>
	model.requests.flatMap(({ kind, error }) => (error ? `${kind}: ${error.message}` : []));
export const switchTo = (pi, modelId) => pi.send("set_model", { provider: "scripted", modelId });

/** The trigger goes by an estimate of the last result, so a request may pass it by that estimate's error. */
export const staysUnderTrigger = ({ agentRequests }) => agentRequests.every(({ tokens }) => tokens < 30_000 * 1.01);
