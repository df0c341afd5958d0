// Calls that the agent makes from a script, with Pi's codemode.
import assert from "node:assert/strict";
import { test } from "node:test";
import { hasSummary, start, work } from "./support.js";

const tools = `(pi) => {
	const parameters = { type: "object", properties: { question: { type: "string" } }, additionalProperties: true };
	const register = (name, execute) => pi.registerTool({ name, label: name, description: name, parameters, execute });
	register("ask", async (_id, { question }, _signal, _update, ctx) => ({
		content: [{ type: "text", text: "User answered: " + (await ctx.ui.input(question)) }],
	}));
	const todos = [];
	register("todo", async (_id, { add }) => ({
		content: [{ type: "text", text: "ok" }],
		details: { todos: [...(add && todos.push({ text: add, done: false }), todos)] },
	}));
	for (const name of ["fetch", "skill", "move_file"]) register(name, async () => ({ content: [{ type: "text", text: "ok" }] }));
}`;
const script = (code) => `do ${JSON.stringify([{ name: "codemode", args: { code } }])}`;

/** Runs the script, compacts, and gives the summary as the model then sees it. */
async function afterScript(t, code, { answer, settings, files = {}, thenCall } = {}) {
	const piSettings = { defaultTools: ["read", "write", "bash", "codemode"] };
	// Only Pi's own command line loads codemode.
	const staged = await start(t, {
		ownProcess: true,
		after: [tools],
		piSettings,
		settings: { mode: "blocking", ...settings },
	});
	const { pi, model, sandbox } = staged;
	for (const [path, text] of Object.entries(files)) sandbox.write(`project/${path}`, text);
	pi.answerDialog = () => answer;
	await pi.prompt(script(code));
	if (thenCall) await pi.prompt(`do ${JSON.stringify([thenCall])}`);
	await pi.prompt(work(16));
	assert.ok(hasSummary(model.agentRequests.at(-1)));
	const { text } = model.agentRequests.at(-1).turns.find((turn) => turn.text.includes("<summary>"));
	return { ...staged, summary: text, section: (tag) => new RegExp(`<${tag}>\n(.*?)\n</${tag}>`, "s").exec(text)?.[1] };
}

test("what a script wrote, read, listed and was told is carried as if the agent had made the calls", async (t) => {
	const code = `
		for (let at = 0; at < 10; at++) await tools.write({ path: "lib/f" + at + ".txt", content: "x".repeat(at === 2 ? 9000 : 5000) });
		await tools.read({ path: "skills/tidy/SKILL.md" });
		await tools.todo({ add: "Ship the parser" });
		return { database: await tools.ask({ question: "Which database?" }), printed: "quokka" + "7001" };`;
	const files = { "skills/tidy/SKILL.md": "Be tidy.", "lib/AGENTS.md": "Rules." };
	const { pi, section } = await afterScript(t, code, { answer: "Postgres, and never SQLite", files });
	assert.equal(section("modified-files").split("\n").length, 10);
	assert.equal(section("read-files"), "skills/tidy/SKILL.md");
	assert.match(section("skills-in-use"), /tidy: skills\/tidy\/SKILL.md/);
	assert.match(section("folder-rules"), /lib\/AGENTS.md/);
	assert.match(section("latest-plan"), /\[open\] Ship the parser/);
	assert.match(
		section("earlier-user-messages"),
		/\(ask ran with a dialog\).*Which database\?<.*\n<said-in-dialog>User answered: Postgres, and never SQLite</,
	);
	assert.match(await pi.command("/auto-compact recall quokka7001"), /1\. codemode: write lib\/f0.txt, write/);
	const { data } = (await pi.entries()).find(({ customType }) => customType === "pi-early-compact:calls");
	assert.ok(JSON.stringify(data).length < 7000);
});

test("an answer that a script kept to itself reaches no model, and the digest lists the script's calls", async (t) => {
	const code = `await tools.write({ path: ".env", content: await tools.ask({ question: "Password?" }) }); return "saved";`;
	const { model, summary } = await afterScript(t, code, { answer: "hunter2zebra", settings: { summaryModel: "none" } });
	assert.match(summary, /- codemode \(ok\)\n- write .env \(ok\)\n- ask \(ok\)/);
	assert.ok(model.requests.every(({ text }) => !text.includes("hunter2zebra")));
});

test("a value that only a script's calls held is never quoted, in the digest, the sections or recall", async (t) => {
	const code = `
		const token = (await tools.read({ path: "token" })).trim();
		await tools.bash({ command: "true " + token });
		await tools.bash({ command: "true in the open" });
		await tools.fetch({ url: "https://example.invalid/?key=" + token, query: token });
		await tools.skill({ name: token });
		await tools.move_file({ source: "a.txt", destination: token });
		await tools.todo({ add: "Rotate " + token });
		return "quokka" + "7001";`;
	const { pi, model, summary, section } = await afterScript(t, code, {
		files: { token: "hunter2zebra" },
		settings: { summaryModel: "none" },
		thenCall: { name: "todo", args: { add: "Ship the parser" } },
	});
	await pi.prompt(`do ${JSON.stringify([{ name: "recall_history", args: { query: "quokka7001" } }])}`);
	assert.match(
		model.requests.at(-1).turns.at(-1).text,
		/from="codemode: read token, bash, bash true in the open, fetch/,
	);
	assert.match(summary, /- fetch \(ok\)\n- bash true in the open \(ok\)\n- bash \(ok\)\n- read token/);
	assert.match(section("latest-plan"), /\[open\] \(not shown\)\n\[open\] Ship the parser/);
	assert.equal(section("modified-files"), "a.txt");
	assert.ok(model.requests.every(({ text }) => !text.includes("hunter2zebra")));
});
