// Settings from inside Pi, and the mistakes that people make in the file.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { stage, start, until, work } from "./support.js";

const globalFile = ({ agentDir }) => join(agentDir, "settings.json");
const read = (path) => fs.readFileSync(path, "utf8");
const blockIn = (path) => JSON.parse(read(path)).autoCompactPct;
const bare = { piSettings: { autoCompactPct: undefined } };

test("settings lists each value with its origin, and sets one for the session", async (t) => {
	const { open, sandbox } = await stage(t, { settings: { barWidth: 10, models: { "scripted/*": { recall: false } } } });
	sandbox.write("project/.pi/settings.json", { autoCompactPct: { debounceTurns: 2 } });
	const pi = open(["--approve"]);
	const before = read(globalFile(sandbox));
	assert.match(await pi.command("/auto-compact settings after_break = 100,000"), /afterBreak: 100k \(this session\)/);
	assert.match(await pi.command("/auto-compact settings mode fast"), /mode is unchanged. It must be "auto"/);
	assert.match(await pi.command("/auto-compact settings treshold 1"), /Did you mean threshold/);
	const listed = await pi.command("/auto-compact settings");
	for (const row of [
		"threshold: 40% (default)",
		"barWidth: 10 (global settings)",
		"debounceTurns: 2 (project settings)",
		"recall: false (global settings for scripted/*)",
		"mode: auto (default)",
	]) {
		assert.ok(listed.includes(`${row}\n`), row);
	}
	assert.match(await pi.command("/auto-compact settings debounceTurns=9"), /9 \(this session\)/);
	assert.match(await pi.command("/auto-compact settings debounceTurns="), /2 \(project settings\)/);
	await pi.command("/auto-compact reset");
	assert.match(await pi.command("/auto-compact settings afterBreak"), /\(default\)/);
	assert.equal(read(globalFile(sandbox)), before);
});

test("save keeps what was chosen and no more, and a reset then goes by the file", async (t) => {
	const { pi, open, sandbox } = await start(t, bare);
	assert.match(await pi.command("/auto-compact save"), /nothing to save/);
	await pi.command("/auto-compact 120k");
	assert.match(await pi.command("/auto-compact save nowhere"), /Nothing was saved/);
	assert.match(
		await pi.command("/auto-compact save"),
		/^Saved for all projects: the trigger is now 120k\. The file is .*settings\.json\. This session compacts at 120k\.$/,
	);
	assert.deepEqual(blockIn(globalFile(sandbox)), { threshold: "120k" });
	assert.match(await pi.command("/auto-compact status"), /at 120k tokens. That was set by your global\s+settings/);
	assert.match(await pi.command("/auto-compact reset"), /at 120k/);
	const next = open();
	assert.match(await next.command("/auto-compact status"), /compacts at 120k/);
	assert.deepEqual([...pi.warnings.slice(1), ...next.warnings], []);
});

test("a saved trigger also lifts what would keep it from working", async (t) => {
	const { pi, sandbox } = await start(t, {
		settings: { enabled: false },
		models: [{ id: "main", contextWindow: 30_000 }],
	});
	await pi.command("/auto-compact 35%");
	await pi.command("/auto-compact save model");
	const saved = { enabled: true, minContextWindow: 0, maxTokens: false, threshold: "35%" };
	assert.deepEqual(blockIn(globalFile(sandbox)), {
		maxTokens: 30_000,
		enabled: false,
		models: { "scripted/main": saved },
	});
});

test("save says when a narrower setting still wins, or Pi will not read the file", async (t) => {
	const { open, sandbox } = await stage(t, bare);
	const project = sandbox.write("project/.pi/settings.json", { autoCompactPct: { threshold: 0.3 } });
	sandbox.write("agent/trust.json", { [sandbox.cwd]: true });
	const pi = open(["--approve"]);
	await pi.command("/auto-compact 60%");
	assert.match(await pi.command("/auto-compact save"), /override this one: threshold 30% \(project settings\)/);
	assert.doesNotMatch(await pi.command("/auto-compact save project"), /wins|trust/);
	assert.deepEqual(blockIn(project), { threshold: "60%" });

	const untrusting = (await start(t, { ...bare, ownProcess: true, args: ["--no-approve"] })).pi;
	await untrusting.command("/auto-compact 60%");
	assert.match(await untrusting.command("/auto-compact save project"), /Type \/trust/);
});

for (const [name, global, project] of [
	["a project's", {}, { threshold: 0.3 }],
	["a model's", { models: { "scripted/*": { threshold: 0.3 } } }, {}],
	["a project's for a model", {}, { models: { main: { threshold: 0.3, maxTokens: "50k" } } }],
]) {
	test(`where ${name} setting beats what was saved, the command that is given mends it`, async (t) => {
		const { open, sandbox } = await stage(t, { piSettings: { autoCompactPct: global } });
		sandbox.write("project/.pi/settings.json", { autoCompactPct: project });
		sandbox.write("agent/trust.json", { [sandbox.cwd]: true });
		const pi = open(["--approve"]);
		const [, command] = /To change that too, type (.*)/.exec(await pi.command("/auto-compact save 120k"));
		assert.doesNotMatch(await pi.command(command), /wins/);
		assert.match(await open(["--approve"]).command("/auto-compact status"), /compacts at 120k/);
	});
}

test("a project's cap that lies above the saved trigger is no obstacle", async (t) => {
	const { open, sandbox } = await stage(t, bare);
	sandbox.write("project/.pi/settings.json", { autoCompactPct: { maxTokens: "150k" } });
	const pi = open(["--approve"]);
	assert.doesNotMatch(await pi.command("/auto-compact save auto"), /wins/);
	assert.match(await pi.command("/auto-compact save 160k"), /override this one: maxTokens 150k/);
});

test("save keeps a link and the file's mode, waits for Pi's lock, and refuses what it cannot parse", async (t) => {
	const { pi, sandbox } = await start(t, bare);
	const [link, lock] = [globalFile(sandbox), `${globalFile(sandbox)}.lock`];
	const target = sandbox.write("dotfiles/pi.json", read(link));
	fs.rmSync(link);
	fs.symlinkSync("../dotfiles/pi.json", link);
	fs.chmodSync(target, 0o662);
	await pi.command("/auto-compact auto");

	fs.mkdirSync(lock);
	assert.match(await pi.command("/auto-compact save"), /Nothing was saved.*locked/);
	assert.ok(fs.existsSync(lock) && !blockIn(target));
	fs.utimesSync(lock, 0, 0);
	await pi.command("/auto-compact save");
	assert.deepEqual(
		[blockIn(target), fs.lstatSync(link).isSymbolicLink(), fs.statSync(target).mode & 0o777],
		[{ threshold: "auto" }, true, 0o662],
	);

	for (const content of [
		'{ // mine\n"a": 1 }',
		"[]",
		'{"autoCompactPct": 0.4}',
		Buffer.from('{"a": "\xe9"}', "latin1"),
	]) {
		fs.writeFileSync(target, content);
		assert.match(await pi.command("/auto-compact save"), /Nothing was saved to .*still hold/);
		assert.deepEqual(fs.readFileSync(target), Buffer.from(content));
	}
	fs.rmSync(target);
	await pi.command("/auto-compact save");
	assert.deepEqual(
		[blockIn(target), fs.readdirSync(join(target, "..")), fs.existsSync(lock)],
		[{ threshold: "auto" }, ["pi.json"], false],
	);
});

for (const ownProcess of [false, true]) {
	test(`the switch and the trigger survive a fork to before them, but not a new session${ownProcess ? ", over RPC" : ""}`, async (t) => {
		const { pi } = await start(t, { ownProcess });
		await pi.prompt(work(1));
		await pi.prompt(work(1));
		await pi.command("/auto-compact 120k");
		await pi.command("/auto-compact off");
		for (const at of [1, 0])
			await pi.send("fork", { entryId: (await pi.send("get_fork_messages")).messages[at].entryId });
		assert.match(await pi.command("/auto-compact"), /on for this session, at 120k tokens.*auto-compact off.*help/);
		await pi.send("new_session");
		assert.match(await pi.command("/auto-compact status"), /compacts at 30k/);
	});
}

for (const [name, piSettings, warning, trigger] of [
	["a threshold of 80,000", { autoCompactPct: { threshold: "80,000" } }, undefined, "80k"],
	["a threshold of 120k", { autoCompactPct: { threshold: "120k" } }, undefined, "120k"],
	["a cap beside a threshold", { autoCompactPct: { threshold: 0.4, maxTokens: "120k" } }, undefined, "80k"],
	[
		"another extension's block",
		{ autoCompactPct: undefined, autoCompact: { theirs: 1 }, compaction: { enabled: true } },
		undefined,
		"80k",
	],
	["a cap alone", { autoCompactPct: { maxTokens: "120k" } }, undefined, "80k"],
	[
		"a misnamed block",
		{ autoCompactPct: undefined, autoCompact: { threshold: 0.3 } },
		/"autoCompact" .*"autoCompactPct"/,
		"80k",
	],
	[
		"a block under compaction",
		{ autoCompactPct: undefined, compaction: { autoCompactPct: { threshold: 0.3 } } },
		/"compaction\.autoCompactPct" .*top level/,
		"80k",
	],
	[
		"keys under compaction",
		{ autoCompactPct: undefined, compaction: { threshold: 0.3, mode: "idle" } },
		/"compaction\.threshold", "compaction\.mode"/,
		"80k",
	],
	[
		"an unknown model",
		{ autoCompactPct: { models: { "scripted/mian": {}, "anthropic/*": {} } } },
		/"scripted\/mian"\] matches no model/,
		"80k",
	],
	["a cap of 150", { autoCompactPct: { maxTokens: 150 } }, /maxTokens is 150, .*"150k"/, "80k"],
	["a trigger under minTokens", { autoCompactPct: { threshold: "2k" } }, /under minTokens/, "8k"],
	[
		"a tail above the trigger",
		{ autoCompactPct: { keepRecentTokens: "90k" } },
		/keepRecentTokens \(90k\) is not below/,
		"143k",
	],
]) {
	test(`${name} gets ${warning ? "one" : "no"} warning`, async (t) => {
		const { pi } = await start(t, { piSettings });
		await pi.prompt(work(1));
		assert.equal(pi.warnings.length, warning ? 1 : 0, pi.warnings.join("\n"));
		if (warning) assert.match(pi.warnings[0], warning);
		assert.match(await pi.command("/auto-compact status"), new RegExp(`compacts at ${trigger} `));
	});
}

test("a slip in the command gets a suggestion, and pin list pins nothing", async (t) => {
	const { pi } = await start(t, { args: ["--auto-compact", "80,000"] });
	assert.match(await pi.command("/auto-compact stauts"), /^[^\n]*Did you mean \/auto-compact status\?[^\n]*$/);
	assert.match(await pi.command("/auto-compact 150"), /such as 120k/);
	assert.match(await pi.command("/auto-compact undo everything"), /is not an argument/);
	await pi.command("/auto-compact pin list the steps");
	assert.equal(await pi.command("/auto-compact pin list"), "1. list the steps");
	assert.match(await pi.command("/auto-compact status"), /at 80k tokens. That was set by --auto-compact/);
});

test("the user's recall gives a line for each hit, and opens one by its number", async (t) => {
	const { pi, sandbox } = await start(t, { settings: { mode: "blocking" } });
	sandbox.write("project/notes.txt", `first\n${"filler\n".repeat(300)}the vault code is 7000\nlast`);
	await pi.prompt(`do ${JSON.stringify([{ name: "read", args: { path: "notes.txt" } }])}`);
	await pi.prompt(work(18));
	assert.equal(
		(await pi.command("/auto-compact recall vault")).split("\n")[1],
		"1. read notes.txt, 20 turns and 0 minutes ago: the vault code is 7000 last",
	);
	assert.match(await pi.command("/auto-compact recall #1"), /notes\.txt.*\nfirst\n[\s\S]*\nlast$/);
});

test("the bar moves between the footer and a widget", async (t) => {
	const { pi } = await start(t);
	const widget = () => pi.lines.findLast((line) => line.widgetKey === "auto-compact").widgetLines;
	const bar = pi.bar;
	await pi.command("/auto-compact settings showBar widget");
	assert.deepEqual([pi.bar, widget()], ["", [bar]]);
	await pi.command("/auto-compact reset");
	assert.deepEqual([pi.bar, widget()], [bar, undefined]);
});

test("the first save in a project says that Pi must be told to trust it, and then it holds", async (t) => {
	const { pi, open, sandbox } = await start(t, { ...bare, ownProcess: true });
	assert.match(await pi.command("/auto-compact save project 120k"), /the trigger is now 120k[\s\S]*Type \/trust/);
	assert.match(await open().command("/auto-compact status"), /compacts at 80k/);
	sandbox.write("agent/trust.json", { [sandbox.cwd]: true });
	const trusted = open();
	assert.match(await trusted.command("/auto-compact status"), /compacts at 120k/);
	assert.doesNotMatch(await trusted.command("/auto-compact save project 100k"), /trust/);
});

test("a global entry for the model that outranks the project's threshold gets one warning that names both", async (t) => {
	const { open, sandbox } = await stage(t, {
		settings: { maxTokens: 0, models: { "scripted/*": { threshold: "90k" } } },
	});
	for (const [autoCompactPct, warnings] of [
		[{ threshold: "60k" }, 1],
		[{ threshold: "90k", barWidth: 5 }, 0],
		[{ threshold: "60k", models: { "scripted/*": { threshold: "70k" } } }, 0],
	]) {
		sandbox.write("project/.pi/settings.json", { autoCompactPct });
		const pi = open(["--approve"]);
		await pi.prompt(work(2));
		assert.equal(pi.warnings.length, warnings);
		if (warnings)
			assert.match(pi.warnings[0], /models\["scripted\/\*"\].threshold \("90k"\).*project's .*threshold \("60k"\)/);
	}
});

test("with Pi's compaction off, enabled: true changes nothing, and a saved trigger is on at the next start", async (t) => {
	const { pi, open, sandbox } = await start(t, {
		piSettings: { compaction: { enabled: false }, autoCompactPct: { enabled: true } },
	});
	assert.match(await until(() => pi.bar), /off$/);
	await pi.command("/auto-compact 120k");
	assert.match(await pi.command("/auto-compact save"), /^Saved[^\n]*"always" keeps this on although[^\n]*$/);
	assert.deepEqual(blockIn(globalFile(sandbox)), { enabled: "always", threshold: "120k" });
	const next = open();
	assert.match(await until(() => next.bar), /to compaction$/);
});

test("save takes a model, a trigger and settings, and then saves just those", async (t) => {
	const { pi, sandbox } = await start(t, { ...bare, models: [{ id: "main" }, { id: "org/other:8b" }] });
	await pi.command("/auto-compact 50k");
	await pi.command("/auto-compact save scripted/org/other:8b 100k afterBreak=60k");
	assert.match(await pi.command("/auto-compact status"), /compacts at 50k/);
	await pi.command("/auto-compact save scripted/main 120k");
	assert.match(await pi.command("/auto-compact status"), /compacts at 120k/);
	assert.match(await pi.command("/auto-compact save scripted/nope 1k"), /Nothing was saved: "scripted\/nope" is no/);
	const models = {
		"scripted/org/other:8b": { threshold: "100k", afterBreak: "60k" },
		"scripted/main": { threshold: "120k" },
	};
	assert.deepEqual([blockIn(globalFile(sandbox)), pi.warnings.length], [{ models }, 1]);
});

test("PI_AUTO_COMPACT ranks above the settings and below the flag, and a bad value gets one warning", async (t) => {
	const { open, sandbox } = await stage(t);
	const triggerWith = async (value, ...args) => {
		sandbox.env.PI_AUTO_COMPACT = value;
		const pi = open(args);
		const [, trigger] = /Trigger (.*)\./.exec(await pi.command("/auto-compact status"));
		await pi.close();
		return [trigger, ...pi.warnings].join(" ");
	};
	assert.equal(await triggerWith(" 120K "), "This session compacts at 120k tokens. That was set by PI_AUTO_COMPACT");
	assert.equal(
		await triggerWith("120k", "--auto-compact", "90k"),
		"This session compacts at 90k tokens. That was set by --auto-compact",
	);
	assert.match(await triggerWith(""), /compacts at 30k/);
	assert.match(await triggerWith("soon"), /at 30k .* PI_AUTO_COMPACT is "soon", but/);
});
