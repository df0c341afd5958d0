// npm run bench:recall -- [first seed | story]: how often one search returns a fact, and at what length.
// The story and its queries were written without sight of the ranking. Tune on seeds, and never on the story.
import { readFileSync } from "node:fs";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { BranchView } from "../src/log/branch-view.ts";
import { recall, recalledForModel } from "../src/recall/recall.ts";
import { formatPercent } from "../src/text.ts";
import { sum } from "../src/values.ts";
import { type RecallCase, recallCases, sessionOf } from "./recall-cases.ts";
import { QUESTIONS, story } from "./recall-story.ts";
import { table } from "./stats.ts";
import { TOKENIZERS } from "./tokenizers.ts";

const SESSIONS = 5;
const [wanted = "101"] = process.argv.slice(2);
const countTokens = await TOKENIZERS.o200k();

function storyCases(): { entries: SessionEntry[]; cases: RecallCase[] } {
	const queries = JSON.parse(readFileSync(new URL("recall-queries.json", import.meta.url), "utf8"));
	const cases = QUESTIONS.map(({ id, kind, answer }) => ({ kind, query: String(queries[id]), fact: answer }));
	return { entries: sessionOf(story()), cases };
}

const sessions =
	wanted === "story" ? [storyCases()] : Array.from({ length: SESSIONS }, (_, at) => recallCases(Number(wanted) + at));
const results = sessions.flatMap(({ entries, cases }) => {
	const view = BranchView.of(entries);
	return cases.map(({ kind, query, fact }) => {
		const answer = recalledForModel(recall(view, "/project", { query }));
		return { kind, isFound: answer.includes(fact), tokens: countTokens(answer) };
	});
});

const rows = [...Map.groupBy(results, ({ kind }) => kind), ["All", results] as const].map(([kind, some]) => [
	kind,
	String(some.length),
	formatPercent(sum(some, ({ isFound }) => Number(isFound)) / some.length),
	(sum(some, ({ tokens }) => tokens) / some.length).toFixed(0),
]);
console.log(table([["The fact is in", "Queries", "In the first answer", "Tokens returned"], ...rows]));
