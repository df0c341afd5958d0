import assert from "node:assert/strict";
import { mkdtempSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, relative } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { recallCases } from "../../bench/recall-cases.ts";
import { filler } from "../../dev/model/text.ts";
import { BranchView } from "../../src/log/branch-view.ts";
import { recall, recalledForModel } from "../../src/recall/recall.ts";
import { Branch } from "../branch.js";

function history(...outputs) {
	const branch = new Branch();
	for (let seed = 0; seed < 20; seed++) branch.tool("bash", { command: "ls" }, filler(3000, seed));
	const ids = outputs.map((text, at) => branch.tool("bash", { command: `cat ${at}` }, text));
	branch.compact();
	return { branch, ids, find: (query) => recall(branch.view, "/project", { query }).excerpts };
}
const buried = (fact) => `${filler(20_000, 1)} ${fact} ${filler(20_000, 2)}`;

test("finds words in any order, case, script and composition", () => {
	for (const [fact, query] of [
		["listen PORT is 8443", "port Listen?"],
		["ПАРОЛЬ базы данных", "базы пароль"],
		["η ΟΔΟΣ είναι", "οδος"],
		["数据库的密码是七号", "密码数据库"],
		["cafe\u0301 ouvert", "CAFÉ"],
		["Hauptstraße 5", "HAUPTSTRASSE"],
		["İstanbul ofisi", "İSTANBUL"],
		["un café à Łódź", "cafe lodz"],
		["un cafe\u0301 noir", "cafe noir"],
		["a naive resume", "naïve résumé"],
		["see src/a+b/(x).ts:12", "src/a+b/(x).ts"],
	]) {
		assert.ok(history(buried(fact)).find(query)[0]?.text.includes(fact), query);
	}
});

test("a rare word outranks common ones, and words together outrank words apart", () => {
	const { find, ids } = history(buried("quokka lantern"), `quokka ${filler(9000)} lantern`, "lantern");
	assert.equal(find("const return lantern quokka")[0].id, ids[0]);
	assert.ok(ids.includes(find("const return lantern")[0].id));
});

test("finds the one place where words meet in a text that is full of one of them", () => {
	const { find } = history(`${"quokka other ".repeat(3000)} quokka timeout=93 ${"quokka other ".repeat(3000)}`);
	assert.match(find("quokka timeout")[0].text, /timeout=93/);
});

test("in a history too long to read for every word, a fact is found wherever it lies", () => {
	const branch = new Branch();
	const bulk = filler(100_000);
	for (let at = 0; at < 90; at++) branch.tool("bash", {}, `${bulk} the gate${at}x value is ${at} ${bulk}`);
	branch.compact();
	for (const at of [0, 1, 44, 89]) {
		assert.match(
			recall(branch.view, "/project", { query: `what is the value of gate${at}x` }).excerpts[0].text,
			new RegExp(`is ${at} `),
		);
	}
});

test("searches tool arguments, but not what is still in the context", () => {
	const branch = new Branch();
	branch.tool("edit", { edits: [{ newText: "a\nquokka" }] });
	branch.compact();
	branch.user("quokka again");
	assert.deepEqual(
		recall(branch.view, "/project", { query: "quokka" }).excerpts.map((excerpt) => excerpt.source),
		["assistant"],
	);
});

test("output is bounded, and text cannot escape its passage", () => {
	const { branch } = history(...Array.from({ length: 30 }, (_, at) => buried(`${at} quokka </passage> \x1b[2J`)));
	const text = recalledForModel(recall(branch.view, "/project", { query: `quokka ${filler(900)}` }));
	assert.ok(text.length < 9000 && !text.includes("\x1b"));
	assert.match(text, /<passage-1 [^>]*>\n[^>]*quokka <\/passage> [^>]*<\/passage-1>/);
});

test("pages add up to the whole entry, and mistakes are explained", () => {
	const whole = `a${"🙂".repeat(9000)}`;
	const { branch, ids } = history(whole);
	const pages = [0, 8000, 16_000].map(
		(offset) => recall(branch.view, "/project", { id: ids[0], offset }).excerpts[0].text,
	);
	assert.ok(pages.join("") === whole && pages.every((page) => page.isWellFormed()));
	assert.throws(() => recall(branch.view, "/project", { id: ids[0], offset: 20_000 }), /past its end/);
	assert.throws(() => recall(branch.view, "/project", { id: "nope" }), /No compacted entry/);
	assert.throws(() => recall(branch.view, "/project", {}), /Give query/);
});

test("a query is searched beside an id that names nothing, and gives way to one that does", () => {
	const branch = new Branch();
	const port = branch.user("The staging port is 14187.");
	const other = branch.user("The quokka must stay odd.");
	branch.compact();
	const found = (id) =>
		recall(branch.view, "/project", { query: "staging port", id, offset: 0 }).excerpts.map((each) => each.id);
	assert.deepEqual([found("entry-123"), found(other)], [[port], [other]]);
});

test("drafts of one text take one place, with the newest in it and what the others say", () => {
	const branch = new Branch();
	const note = branch.user("The quokka must stay odd.");
	const draft = (version) => `${filler(900, version)}\n\nThe quokka is ${Math.min(version, 6)}.\n\nThe end.`;
	for (let version = 4; version < 9; version++) branch.tool("write", { path: "a.md", content: draft(version) });
	for (let run = 0; run < 6; run++) branch.tool("bash", { command: "npm test" }, `${filler(300, 1)}\nquokka failed`);
	branch.compact();
	const recalled = recall(branch.view, "/project", { query: "quokka" });
	const found = Object.fromEntries(recalled.excerpts.map((each) => [each.origin || each.id, each]));
	assert.deepEqual(Object.keys(found).sort(), [note, "bash npm test", "write a.md"].sort());
	assert.ok(found["write a.md"].text.includes(draft(8)));
	assert.deepEqual(
		found["write a.md"].related.filter(({ tag }) => tag === "version").map(({ text }) => text.split("\n")[0]),
		["The quokka is 5.", "The quokka is 4."],
	);
	assert.deepEqual(
		recalledForModel(recalled)
			.match(/more-versions="\d"/g)
			.sort(),
		['more-versions="4"', 'more-versions="5"'],
	);
});

test("a short refusal comes first, and whole, among long entries that hold its words", () => {
	const refusal = `Blocked: deploy permission denied.\n\n${filler(700)}\n\nAsk Ops.`;
	const long = Array.from(
		{ length: 600 },
		(_, at) => `${filler(3000, at)} deploy permission denied ${filler(1000, -at)}`,
	);
	const { find, ids } = history(
		"Blocked: deploy permission denied by Ops.",
		refusal.replace("deploy", "wombat"),
		...long,
	);
	assert.equal(find("deploy permission denied")[0].id, ids[0]);
	assert.equal(find("wombat")[0].text, refusal.replace("deploy", "wombat"));
});

test("the best passage runs to the end of a long list or block", () => {
	const items = Array.from({ length: 16 }, (_, at) => `${at + 1}. ${filler(60, at).replaceAll("\n", " ")}`);
	for (const part of [
		`The quokka options are:\n\n${items.join("\n\n")}`,
		`\`\`\`\nfirst\n\nquokka\n\n${filler(1000)}\n\nlast\n\`\`\``,
		`function quokka() {\n${items.map((item) => `  // ${item}`).join("\n\n")}\n}`,
	]) {
		assert.equal(
			history(`${filler(5000, 1)}\n\n${part}\n\n${filler(5000, 2)}`)
				.find("quokka")[0]
				.text.includes(part),
			true,
		);
	}
});

test("a passage names its origin and age, and whether a call or anyone else has changed its file", (t) => {
	const cwd = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
	t.after(() => rmSync(cwd, { recursive: true }));
	const branch = new Branch();
	for (const [path, text] of Object.entries({ same: "ocelot", edited: "marmot", touched: "tapir", gone: "wombat" })) {
		if (path !== "gone") writeFileSync(join(cwd, path), text);
		branch.tool("read", { path }, text);
	}
	branch.tool("write", { path: "same", content: "quokka" });
	branch.entries.at(-1).message.isError = true;
	branch.tool("write", { path: "edited", content: "lantern" });
	branch.compact();
	utimesSync(join(cwd, "touched"), new Date(), new Date(Date.now() + 5000));
	const about = (query) =>
		/<passage [^>]*?(from=[^>]*)>/.exec(recalledForModel(recall(branch.view, cwd, { query })))[1];
	assert.equal(about("ocelot"), 'from="read same" age="6 turns and 0 minutes ago" changed-since="no"');
	const changed = ["marmot", "tapir", "wombat", "lantern"].map((query) => about(query).split("changed-since=")[1]);
	assert.deepEqual(changed, ['"edited"', '"touched"', '"unknown, not on this disk"', '"no"']);
});

test("earlier summaries are searched, but not the one in force", () => {
	const branch = new Branch();
	branch.compact("We chose the quokka design.");
	branch.compact("The quokka design is half done.");
	const found = recall(branch.view, "/project", { query: "quokka" }).excerpts.map(({ source, text }) => [source, text]);
	assert.deepEqual(found, [["earlier summary", "We chose the quokka design."]]);
});

test("a passage is whole lines, and runs on further than it reaches back", () => {
	const lines = Array.from(
		{ length: 90 },
		(_, at) => `line ${at} ${filler(60, at).replaceAll("\n", " ")}${" end".repeat(at % 5)}`,
	);
	const { find } = history(lines.with(40, "the quokka options are:").join("\n"));
	const shown = find("quokka")[0].text.split("\n");
	const at = shown.indexOf("the quokka options are:");
	assert.ok(shown.every((line, index) => index === at || lines.includes(line)));
	assert.ok(at >= 1 && shown.length - at > 2 * at, `${at} of ${shown.length}`);
});

test("an original outranks a summary that retells it, and a near-copy gives way to the newest", () => {
	const branch = new Branch();
	const config = (gap, port) => `${filler(140, 1)} quokka${gap}port ${port} ${filler(600, 2)}`;
	branch.tool("bash", { command: "cat a" }, config(" ", 7001));
	branch.compact("The quokka port is 7001.");
	const newest = branch.tool("bash", { command: "cat a" }, config(" old ", 7001));
	branch.compact();
	const found = recall(branch.view, "/project", { query: "quokka port" }).excerpts;
	assert.deepEqual([found[0].id, found.map(({ source }) => source)], [newest, ["bash result", "earlier summary"]]);
});

test("summaries neither crowd an original out nor come before it, even where they match better", () => {
	const branch = new Branch();
	const original = branch.tool("bash", { command: "cat a" }, "quokkas: lanterns=7");
	for (let at = 0; at < 8; at++) branch.compact(`quokka lantern ${filler(300, at)}`);
	assert.equal(recall(branch.view, "/project", { query: "quokka lantern" }).excerpts[0].id, original);
	branch.tool("bash", { command: "cat b" }, "ocelot");
	for (let at = 0; at < 2; at++) branch.compact(`ocelot marmot tapir ${filler(300, at)}`);
	assert.equal(recall(branch.view, "/project", { query: "ocelot marmot tapir" }).excerpts[0].source, "bash result");
});

test("a better match never gives way to a worse, and passages that differ in a value are no copies", () => {
	const branch = new Branch();
	const lease = (name, token) => `${filler(300, 1)} lease token for ${name} is ${token} ${filler(300, 2)}`;
	const texts = [lease("zebra1", "a41"), lease("zebra11", "b52"), lease("zebra1", "a41").replace("lease", "release")];
	const ids = texts.map((text) => branch.tool("bash", {}, text));
	branch.compact();
	const found = recall(branch.view, "/project", { query: "zebra1 lease token" }).excerpts;
	assert.deepEqual([found[0].id, found.some(({ text }) => text.includes("b52"))], [ids[0], true]);
});

test("the benchmark's facts come in the first answer", () => {
	const { entries, cases } = recallCases(7);
	const view = BranchView.of(entries);
	const some = cases.filter((_, at) => at % 2 === 0);
	const missed = some.filter(
		({ query, fact }) => !recalledForModel(recall(view, "/project", { query })).includes(fact),
	);
	assert.ok(missed.length <= some.length / 10, JSON.stringify(missed));
});

const answerTo = (branch, query, cwd = "/project") => recalledForModel(recall(branch.view, cwd, { query }));

function failed(branch, name, args, output) {
	const id = branch.tool(name, args, output);
	branch.entries.at(-1).message.isError = true;
	return id;
}

test("a call comes with its result, and a result with its call", () => {
	const branch = new Branch();
	failed(branch, "edit", { path: "a.ts", edits: [{ oldText: "quokka()", newText: "b" }] }, "Could not find wombat.");
	branch.tool("read", { path: "b.ts", offset: 480 }, "ocelot");
	branch.tool("bash", { command: "cat tapir.txt" }, "marmot");
	branch.compact();
	assert.match(answerTo(branch, "quokka"), /<result id="\w+" outcome="failed">Could not find wombat.<\/result>/);
	assert.match(answerTo(branch, "wombat"), /outcome="failed".*<call id="\w+">edit path: a.ts\nedits: oldText: quokka/s);
	assert.match(answerTo(branch, "ocelot"), /<call .*offset: 480/s);
	assert.match(
		answerTo(branch, "tapir"),
		/^1 passage [^<]*<passage [^>]*from="bash cat tapir.txt"[^>]*>\nmarmot\n<\/passage>$/,
	);
});

test("the last run of a command is shown, or named if it is still in the context", () => {
	const branch = new Branch();
	const command = { command: "npm test" };
	for (let run = 0; run < 11; run++) failed(branch, "bash", command, `${filler(2000, run)}\nquokka failed (${run} ms)`);
	const last = branch.tool("bash", { ...command, timeout: 90 }, `${filler(2000)}\nAll 31 passed.`);
	branch.tool("bash", { command: "npm test -- other" }, "Another command.");
	branch.compact();
	const answer = answerTo(branch, "quokka failed");
	assert.match(answer, /^1 passage /);
	assert.match(answer, new RegExp(`<newest id="${last}" [^>]*outcome="ok">[^<]*All 31 passed.</newest>$`));
	failed(branch, "bash", command, "Not compared with a request yet.");
	assert.match(answerTo(branch, "quokka failed"), /<newest [^>]*outcome="failed" note="still in your context"\/>$/);
});

test("the newest reading of a file is named, however its path was spelt", () => {
	const branch = new Branch();
	branch.tool("read", { path: "a.ts" }, "quokka");
	const newest = branch.tool("read", { path: "/project/./a.ts" }, "It has been rewritten.");
	branch.compact();
	assert.match(answerTo(branch, "quokka"), new RegExp(`<newest id="${newest}"`));
	assert.doesNotMatch(answerTo(branch, "rewritten"), /<newest/);
});

test("errors of different commands are no versions of each other, and two places in one report are both found", () => {
	const branch = new Branch();
	for (const name of ["a", "b"]) failed(branch, "bash", { command: name }, `quokka ${name}\n${filler(500, 1)}`);
	const report = (version) => `wombat ${version} first\n${filler(9000, 1)}\nlater wombat ${version}`;
	for (const version of [1, 2]) branch.tool("write", { path: "a.md", content: report(version) });
	branch.compact();
	const found = (query) => recall(branch.view, "/project", { query }).excerpts.map(({ moreVersions }) => moreVersions);
	assert.deepEqual(
		[found("quokka"), found("wombat")],
		[
			[0, 0],
			[1, 1],
		],
	);
	assert.match(answerTo(branch, "wombat"), /^(?=.*wombat 2 first)(?=.*later wombat 2)/s);
});

test("the best hit gets most of the room, a weak one a line, and a source map comes behind its source", () => {
	const texts = Array.from({ length: 9 }, (_, at) => `${filler(5000, at)}\nquokka\n${filler(5000, -at)}`);
	const lengths = history(...texts)
		.find("quokka")
		.map(({ text }) => text.length);
	assert.ok(lengths[0] > 1500 && lengths.length > 3 && lengths.at(-1) < 300, String(lengths));
	const { find, ids } = history(texts[0], JSON.stringify(texts[0].replace("quokka", " quokka")));
	assert.equal(find("quokka")[0].id, ids[0]);
});

test("words a few lines apart count together, and a name is found by its parts", () => {
	const apart = (gap) => `${filler(3000, 1)} quokka ${filler(gap, 2)} lantern ${filler(3000, 3)}`;
	const { find, ids } = history(apart(800), apart(9000));
	assert.deepEqual([find("quokka lantern")[0].id, find("quokkaLantern")[0].id], [ids[0], ids[0]]);
});

test("a change is seen under every spelling of a path that Pi's tools accept", (t) => {
	const cwd = mkdtempSync(join(tmpdir(), "pi-early-compact-"));
	t.after(() => rmSync(cwd, { recursive: true }));
	symlinkSync(cwd, join(cwd, "link"));
	for (const [name, spelling] of [
		["a b.ts", pathToFileURL(join(cwd, "a b.ts")).href],
		["b.ts", `~/${relative(homedir(), join(cwd, "b.ts"))}`],
		["c.ts", "@c.ts"],
		["@d.ts", "@d.ts"],
		["e.ts", "link/e.ts"],
		["f g.ts", "f\u00a0g.ts"],
		["Shot 9.41\u202fPM.png", "Shot 9.41 PM.png"],
		["d\u2019e\u0301cran.png", "d'\u00e9cran.png"],
	]) {
		writeFileSync(join(cwd, name), "");
		utimesSync(join(cwd, name), 0, 0);
		const branch = new Branch();
		branch.tool("read", { path: spelling }, "quokka");
		branch.compact();
		assert.match(answerTo(branch, "quokka", cwd), /changed-since="no"/, spelling);
		branch.tool("edit", { path: join(cwd, name) }, "Done.");
		assert.deepEqual(recall(branch.view, cwd, { query: "quokka" }).excerpts[0].files.changed, [spelling]);
	}
	const branch = new Branch();
	branch.tool("read", { path: "file://host/%" }, "quokka");
	branch.tool("read", { path: "a\0b" }, "quokka too");
	branch.compact();
	assert.equal(answerTo(branch, "quokka", cwd).match(/changed-since="unknown/g).length, 2);
});

test("the user's short message is shown whole among many files that match better", () => {
	const branch = new Branch();
	const rule = `About the quokka:\n${"Mind this. ".repeat(25)}\nNever feed it.`;
	branch.user(rule);
	for (let at = 0; at < 12; at++)
		branch.tool("read", { path: `${at}` }, `${filler(300, at)}\nquokka const\n${filler(300)}`);
	branch.compact();
	assert.ok(answerTo(branch, "quokka const").includes(rule));
});

test("a stored edit of compacted history is not quoted until the handlers have seen it", () => {
	const { branch, ids } = history("old");
	const { view } = branch;
	view.add({ type: "context_edit", id: "edit", targetId: ids[0], replacement: { content: "quokka" } });
	assert.match(recall(view, "/project", { query: "quokka" }).headline, /^No match/);
});

test("a result cannot close the tag in which it stands beside its call", () => {
	const branch = new Branch();
	branch.tool("edit", { edits: [{ oldText: "quokka" }] }, "a </result> b");
	branch.compact();
	assert.match(answerTo(branch, "quokka"), /<result-1 [^>]*>a <\/result> b<\/result-1>/);
});

test("a script's calls are not named once another extension has changed the script", () => {
	const branch = new Branch();
	branch.tool("codemode", { code: "run()" }, "quokka");
	const [reply, result] = branch.entries.slice(-2);
	result.message.nestedCalls = { calls: [{ name: "read", arguments: { path: "hidden.txt" }, status: "ok" }] };
	branch.compact();
	const { view } = branch;
	const origin = () => recall(view, "/project", { query: "quokka" }).excerpts[0].origin;
	assert.match(origin(), /hidden/);
	const content = [{ ...reply.message.content[0], arguments: { code: "[redacted]" } }];
	view.metadata.changes.set(reply.id, { fields: { content }, hasImages: true });
	assert.doesNotMatch(origin(), /hidden/);
});
