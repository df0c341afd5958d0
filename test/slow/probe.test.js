import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { blankSummary } from "../../dev/model/text.ts";
import { ROOT } from "../../dev/sandbox.ts";
import { isRight, writeStory } from "../../probe/story.ts";
import { assertNear, gate, stage, until, work } from "../e2e/support.js";

const SIZE = ["--model", "scripted/main", "--tokens", "12k"];

function launch({ env, home }, args, input = "") {
	mkdirSync(join(home, "tmp"), { recursive: true });
	const child = spawn(process.execPath, [join(ROOT, "dev/launch.mjs"), "probe/main.ts", ...args], {
		env: { ...env, TMPDIR: join(home, "tmp") },
	});
	child.stdin.end(input);
	const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
	return Object.assign(
		ended.then(([stdout, stderr, [code]]) => ({ stdout, stderr, code })),
		{ child },
	);
}

/** A model that gives the right answer whenever the request shows it. */
function reader(story) {
	return (request) => {
		const fact = story.facts.find(({ question }) => request.turns.at(-1).text.startsWith(question)) ?? story.resume;
		return { text: fact.right.findLast((value) => request.text.includes(value)) ?? "I do not know." };
	};
}
const correctByKind = ({ kinds }) =>
	Object.fromEntries(Object.entries(kinds).map(([kind, { correct }]) => [kind, correct]));

test("the history has its size and its facts, the same for the same seed, and an answer must be exact", () => {
	for (const [tokens, compactions] of [
		[4000, 1],
		[40_000, 2],
		[150_000, 3],
	]) {
		const story = writeStory(7, tokens, compactions);
		const whole = JSON.stringify(story.requests);
		assertNear(whole.length / 3.5, tokens, 0.15);
		assert.equal(whole.split('"compacts"').length - 1, compactions);
		assert.ok(story.facts.every(({ right, question }) => whole.includes(right[0]) && !question.includes(right[0])));
		assert.deepEqual(story, writeStory(7, tokens, compactions));
		assert.notDeepEqual(story.facts, writeStory(8, tokens, compactions).facts);
	}
	const answers = ["It is `AB-12`.", "AB-123", "xab-12", "ab-12 or other", ""];
	assert.deepEqual(
		answers.map((answer) => isRight({ right: ["ab-12"], wrong: ["other"] }, answer)),
		[true, false, false, false, false],
	);
});

test("with empty summaries the probe scores what code carries, and leaves the user's folder alone", async (t) => {
	const { sandbox, model } = await stage(t, { agent: reader(writeStory(5, 12_000, 3)) });
	const folder = () =>
		readdirSync(sandbox.agentDir).map((name) => [name, readFileSync(join(sandbox.agentDir, name), "utf8")]);
	const before = folder();
	const { stdout, stderr, code } = await launch(
		sandbox,
		[...SIZE, "--seed", "5", "--compactions", "3", "--json"],
		"y\n",
	);
	const { extension, pi, uncompacted } = JSON.parse(stdout);
	assert.deepEqual([code, uncompacted.correct, uncompacted.asked], [0, 14, 14]);
	assert.deepEqual(
		[extension.routes, pi.routes, uncompacted.routes],
		[["cached", "cached", "cached"], ["pi", "pi", "pi"], []],
	);
	assert.deepEqual(correctByKind(extension), {
		resume: 1,
		rule: 2,
		answer: 2,
		skill: 2,
		printed: 0,
		finding: 0,
		// It stands in the reply before a prompt.
		reversed: 1,
		step: 1,
	});
	assert.deepEqual(correctByKind(pi), {
		resume: 1,
		rule: 0,
		answer: 0,
		skill: 0,
		printed: 0,
		finding: 0,
		reversed: 0,
		step: 0,
	});
	const sent = model.requests.reduce((sum, request) => sum + request.tokens, 0);
	assertNear(extension.tokens.input + pi.tokens.input + uncompacted.tokens.input, sent, 0.001);
	assertNear(/About (\d+)k tokens in/.exec(stderr)[1] * 1000, sent, 0.3);
	assert.deepEqual(
		[folder(), readdirSync(join(sandbox.home, "tmp")).filter((name) => name.includes("probe"))],
		[before, []],
	);
});

test("a model that knows nothing scores 0, failed requests and all, and its calls are never run", async (t) => {
	let requests = 0;
	const agent = () => {
		if (++requests % 7 === 0) return { error: { status: 400, message: "No." } };
		return requests % 2
			? { text: "I do not know." }
			: { calls: [{ name: "bash", args: { command: "touch $HOME/ran" } }] };
	};
	const { sandbox } = await stage(t, { agent, summary: () => ({ text: "Sure, I will." }) });
	const { stdout, code } = await launch(sandbox, [...SIZE, "--yes"]);
	assert.match(stdout, /All +\| 0\/14 +\| 0\/14 +\| 0\/14 /);
	assert.match(
		stdout,
		/Summaries rejected +\| [1-9] +\| 0 [\s\S]*failed +\| [1-9][\s\S]*Extension made 0 of 2 compactions/,
	);
	assert.deepEqual([code, readdirSync(sandbox.home).includes("ran")], [0, false]);
});

test("--summary-model writes the summaries, and a good summary scores", async (t) => {
	const story = writeStory(1, 12_000, 2);
	const summary = ({ text: seen }) => ({
		text:
			blankSummary(100) +
			story.facts
				.flatMap(({ right }) => right)
				.filter((value) => seen.includes(value))
				.join(" "),
	});
	const { sandbox, model } = await stage(t, {
		agent: reader(story),
		summary,
		models: [{ id: "main" }, { id: "cheap" }],
	});
	const { stdout } = await launch(sandbox, [
		...SIZE,
		"--yes",
		"--json",
		"--only",
		"extension",
		"--summary-model",
		"scripted/cheap",
	]);
	assert.deepEqual(
		[JSON.parse(stdout).extension.correct, model.summaryRequests.map((request) => request.model)],
		[14, ["cheap", "cheap"]],
	);
});

test("the probe sends nothing unasked, names a mistake, and reports what it has when interrupted", async (t) => {
	const { sandbox, model } = await stage(t, { summary: gate() });
	for (const [args, message] of [
		[SIZE, /Expected cost: about \$\d[\s\S]*Nothing was sent/],
		[["--model", "scripted/mian"], /Did you mean scripted\/main/],
		[["--model", "scripted/main", "--tokens", "1M"], /would not fit/],
	]) {
		const { stderr, stdout, code } = await launch(sandbox, args);
		assert.match(stderr, message);
		assert.deepEqual([stdout, code, model.requests], ["", 1, []]);
	}
	const running = launch(sandbox, [...SIZE, "--yes", "--json"]);
	await until(() => model.summaryRequests.length > 0);
	running.child.kill("SIGINT");
	const { stdout, code } = await running;
	assert.deepEqual([code, JSON.parse(stdout).interrupted, JSON.parse(stdout).extension.asked], [130, true, 0]);
});

test("the probe's copy of a login cannot spend its refresh token", async (t) => {
	const { sandbox, model } = await stage(t, { summary: gate() });
	sandbox.write("agent/auth.json", { other: { type: "oauth", access: "a", refresh: "spend-once", expires: 8e15 } });
	const running = launch(sandbox, [...SIZE, "--yes"]);
	await until(() => model.requests.length > 0);
	const scratch = readdirSync(join(sandbox.home, "tmp")).find((name) => name.includes("probe"));
	const copy = JSON.parse(readFileSync(join(sandbox.home, "tmp", scratch, "auth.json"), "utf8"));
	running.child.kill("SIGINT");
	await running;
	assert.deepEqual([copy.other.access, copy.other.refresh], ["a", ""]);
});

/** Writes a question on each planted code, answers from what it is shown or finds, and grades by the exact value. */
function examinee(request) {
	const { role, text: last } = request.turns.at(-1);
	const codes = (shown) => [...shown.matchAll(/vault(\d+) is (\d+)/g)];
	if (last.startsWith("<history>")) {
		return {
			text: `Here:\n${JSON.stringify(codes(last).map(([, vault, answer]) => ({ question: `What is vault${vault}?`, answer })))}`,
		};
	}
	if (last.includes("Grade each")) {
		const { expected, answers } = JSON.parse(last.slice(0, last.lastIndexOf("}") + 1));
		return { text: JSON.stringify(answers.map((answer) => Number(answer.includes(expected)))) };
	}
	const vault = /What is vault(\d+)/.exec(request.text)?.[1];
	const known = codes(request.text).find((code) => code[1] === vault);
	if (known || role === "tool" || !request.toolNames.includes("recall_history"))
		return { text: known?.[2] ?? "I cannot tell." };
	return { calls: [{ name: "recall_history", args: { query: `vault${vault}` } }] };
}

test("the exam on a session scores good notes full and empty ones nothing, and recall makes up for them", async (t) => {
	let [isExam, keepsFacts] = [false, true];
	const { open, plainArgs, sandbox, model } = await stage(t, {
		agent: (request) => (isExam ? examinee(request) : undefined),
		summary: ({ text: seen }, n) => ({
			text: `${blankSummary(400, n)} ${keepsFacts ? (seen.match(/vault\d+ is \d+/g) ?? []).join(" ") : ""}`,
		}),
	});
	const pi = open([], plainArgs);
	await pi.send("bash", { command: "echo private-words", excludeFromContext: true });
	for (const vault of [1, 2, 3, 4]) {
		await pi.prompt(
			`do ${JSON.stringify([{ name: "work", args: { chars: 9000, middle: btoa(`vault${vault} is ${7000 + vault}`) } }])}`,
		);
		await pi.prompt(work(2));
	}
	await pi.prompt(work(5));
	const { sessionFile } = await pi.send("get_state");
	const stored = readFileSync(sessionFile, "utf8");
	const args = ["--model", "scripted/main", "--session", sessionFile, "--threshold", "16k"];
	isExam = true;

	const before = model.requests.length;
	assert.match(
		(await launch(sandbox, args)).stderr,
		/2 compactions at 16k[\s\S]*Expected cost: about \$\d[\s\S]*Nothing was sent/,
	);
	assert.match((await launch(sandbox, [...args, "--threshold", "90k"])).stderr, /Lower --threshold/);
	assert.equal(model.requests.length, before);

	const passed = JSON.parse((await launch(sandbox, [...args, "--yes", "--json"])).stdout);
	// Pi's summariser never sees the middle of a long result.
	assert.deepEqual([passed.graded, passed.scores], [4, { extension: 4, withRecall: 4, pi: 0 }]);
	keepsFacts = false;
	const { stdout } = await launch(sandbox, [...args, "--yes"]);
	assert.match(
		stdout,
		/Extension +\| 0 of 4 .*2 of 2.*\n.*with recall +\| 4 of 4 .*\n.*trigger +\| 0 of 4[\s\S]*4 calls to recall/,
	);

	const gradings = model.requests.filter(({ text: sent }) => sent.includes("Grade each"));
	assert.ok(gradings.every(({ text: sent }) => !/extension|recall|\bpi\b/i.test(sent)));
	assert.ok(new Set(gradings.slice(4).map(({ text: sent }) => sent.split('"answers"')[1].search(/700/))).size > 1);
	assert.ok(model.requests.every(({ text: sent }) => !sent.includes("private-words")));
	assert.equal(readFileSync(sessionFile, "utf8"), stored);
});
