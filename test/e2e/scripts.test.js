// Calls that the agent makes from a script, with Pi's codemode.
import assert from "node:assert/strict";
import { test } from "node:test";
import { hasSummary, start, work } from "./support.js";

const tools = `(pi) => {
	const parameters = { type: "object", properties: { question: { type: "string" } } };
	const register = (name, execute) => pi.registerTool({ name, label: name, description: name, parameters, execute });
	register("ask", async (_id, { question }, _signal, _update, ctx) => ({
		content: [{ type: "text", text: "User answered: " + (await ctx.ui.input(question)) }],
	}));
	register("todo", async () => ({
		content: [{ type: "text", text: "ok" }],
		details: { todos: [{ text: "Ship the parser", done: false }] },
	}));
}`;
const script = (code) => `do ${JSON.stringify([{ name: "codemode", args: { code } }])}`;

/** Runs the script, compacts, and gives the summary as the model then sees it. */
async function afterScript(t, code, { answer, settings, files = {} } = {}) {
	const piSettings = { defaultTools: ["read", "write", "codemode"] };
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
	await pi.prompt(work(16));
	assert.ok(hasSummary(model.agentRequests.at(-1)));
	const { text } = model.agentRequests.at(-1).turns.find((turn) => turn.text.includes("<summary>"));
	return { ...staged, summary: text, section: (tag) => new RegExp(`<${tag}>\n(.*?)\n</${tag}>`, "s").exec(text)?.[1] };
}

test("what a script wrote, read, listed and was told is carried as if the agent had made the calls", async (t) => {
	const code = `
		for (let at = 0; at < 10; at++) await tools.write({ path: "lib/f" + at + ".txt", content: "x".repeat(at === 2 ? 9000 : 5000) });
		await tools.read({ path: "skills/tidy/SKILL.md" });
		await tools.todo({});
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
