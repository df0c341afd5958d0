// The seam against copies of Pi that differ from the real one.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { RpcPi } from "../../dev/rpc.ts";
import { ROOT } from "../../dev/sandbox.ts";
import workTool from "../../dev/work-tool.ts";
import earlyCompact from "../../src/index.ts";
import { MEMBERS } from "../../src/pi/seam.ts";
import { heardBy, listener } from "../e2e/neighbours.js";
import { lastAnswer, stage, work, writersOf } from "../e2e/support.js";

const ORIGINAL = join(ROOT, "node_modules/@earendil-works/pi-coding-agent");
const folder = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
const copy = join(folder, "pi");
mkdirSync(copy);
symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
cpSync(ORIGINAL, copy, { recursive: true, filter: (path) => !/(bundle|docs|examples|\.map|\.d\.ts)$/.test(path) });
after(() => rmSync(folder, { recursive: true }));
const sources = readdirSync(join(copy, "dist"), { recursive: true }).filter((file) => file.endsWith(".js"));

/** Rewrites the copy's source for one test. */
function changePi(t, change) {
	const changed = sources.filter((file) => {
		const text = readFileSync(join(ORIGINAL, "dist", file), "utf8");
		const changedText = change(text, file);
		if (changedText !== text) writeFileSync(join(copy, "dist", file), changedText);
		return changedText !== text;
	});
	t.after(() => {
		for (const file of changed) cpSync(join(ORIGINAL, "dist", file), join(copy, "dist", file));
	});
	assert.ok(changed.length > 0);
}

async function startCopy(t, options) {
	const staged = await stage(t, options);
	const pi = new RpcPi(staged.sandbox, staged.args, join(copy, "dist/cli.js"));
	t.after(() => pi.close());
	return { ...staged, pi };
}

/** Pi itself compacts at 40k, and our trigger is at 30k. */
const piSettings = { compaction: { reserveTokens: 160_000, keepRecentTokens: 4000 } };

for (const name of [...Object.values(MEMBERS).flat(), "getContextUsage"]) {
	test(`a Pi without ${name} gets one warning, keeps the bar, and compacts by itself`, async (t) => {
		// Node's own emitters have an `emit` too, and the extension API keeps its `getContextUsage`.
		const renamings = {
			emit: [/(?<=async |unner\??\.)emit(?=\()/g, /(?<=this\.)emit(?=\()/g, "runner.js"],
			getContextUsage: [/(?<=^ {4}|(?:this|session)\.)getContextUsage(?=\(\))/gm],
		};
		const [everywhere = new RegExp(`\\b${name}\\b`, "g"), inOneFile, oneFile] = renamings[name] ?? [];
		const renamed = (text, pattern) => text.replace(pattern, `${name}Renamed`);
		changePi(t, (text, file) => renamed(file.endsWith(oneFile) ? renamed(text, inOneFile) : text, everywhere));
		const { pi, model } = await startCopy(t, { piSettings });
		await pi.prompt(work(24));
		assert.deepEqual([await lastAnswer(pi), await writersOf(pi), pi.warnings.length], ["done", ["pi"], 1]);
		assert.match(pi.warnings[0], new RegExp(`(lacks \\w+\\.${name},|cannot reach).* Early compaction is off`));
		assert.match(pi.bar, /k\/200k, auto-compact off$/);
		for (const command of ["now", "undo"])
			assert.match(await pi.command(`/auto-compact ${command}`), /^auto-compact: Nothing was/);
		assert.ok(model.requests.every(({ text }) => !/stand in for it|recall_history/.test(text)));
	});
}

test("with two copies of Pi it says so once, and sends no summary request", async (t) => {
	const { sandbox, model } = await stage(t, { piSettings });
	const other = await import(pathToFileURL(join(copy, "dist/index.js")).href);
	const stderr = t.mock.method(process.stderr, "write", () => true);
	sandbox.enter();
	const { cwd, agentDir } = sandbox;
	const resourceLoader = new other.DefaultResourceLoader({
		cwd,
		agentDir,
		extensionFactories: [workTool, earlyCompact],
	});
	await resourceLoader.reload();
	const { session } = await other.createAgentSession({ cwd, agentDir, resourceLoader });
	t.after(() => session.dispose());
	await session.prompt(work(24));
	assert.deepEqual(
		stderr.mock.calls.map((call) => /two copies of Pi.*by its path/.test(call.arguments[0])),
		[true],
	);
	assert.ok(model.summaryRequests.length > 0 && model.requests.every(({ text }) => !text.includes("stand in for it")));
	assert.equal(session.getLastAssistantText(), "done");
});

const HARMLESS = {
	"setModel copies its model": [/async setModel\(model[^)]*\) \{/, "$& model = { ...model };"],
	"a request gets a derived abort signal": [
		"modelRuntime.streamSimple(model, context, requestOptions)",
		"modelRuntime.streamSimple(model, context, { ...requestOptions, signal: requestOptions.signal && AbortSignal.any([requestOptions.signal]) })",
	],
	"an error is reported without its stack": [
		/(?:err|error) instanceof Error \? (?:err|error)\.stack : undefined/g,
		"undefined",
	],
};

for (const [name, [pattern, replacement]] of Object.entries(HARMLESS)) {
	test(`where ${name}, all works as before`, async (t) => {
		changePi(t, (text) => text.replace(pattern, replacement));
		const fragile = `(pi) => pi.on("before_provider_request", (_event, ctx) => { if (ctx.model.id === "other") throw new Error("no"); })`;
		const { pi, model } = await startCopy(t, {
			settings: { mode: "blocking", summaryModel: "scripted/other" },
			models: [{ id: "main" }, { id: "other" }],
			after: [listener, fragile],
		});
		await pi.send("set_model", { provider: "scripted", modelId: "main" });
		await pi.prompt(work(30));
		assert.deepEqual([await writersOf(pi), heardBy(pi).length], [["us", "us"], 4]);
		assert.ok(model.summaryRequests.every(({ model, kind }) => model === "main" && kind === "cached"));
	});
}
