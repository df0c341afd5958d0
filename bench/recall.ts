// npm run bench:recall -- [first seed]: how often one search returns a planted fact, and at what length.
import { BranchView } from "../src/log/branch-view.ts";
import { recall, recalledForModel } from "../src/recall/recall.ts";
import { formatPercent } from "../src/text.ts";
import { sum } from "../src/values.ts";
import { recallCases } from "./recall-cases.ts";
import { table } from "./stats.ts";
import { TOKENIZERS } from "./tokenizers.ts";

const SESSIONS = 5;
const firstSeed = Number(process.argv[2] ?? 101);
const countTokens = await TOKENIZERS.o200k();

const results = Array.from({ length: SESSIONS }, (_, at) => recallCases(firstSeed + at)).flatMap(
	({ entries, cases }) => {
		const view = BranchView.of(entries);
		return cases.map(({ kind, query, fact }) => {
			const answer = recalledForModel(recall(view, "/project", { query }));
			return { kind, isFound: answer.includes(fact), tokens: countTokens(answer) };
		});
	},
);

const rows = [...Map.groupBy(results, ({ kind }) => kind), ["All", results] as const].map(([kind, some]) => [
	kind,
	String(some.length),
	formatPercent(sum(some, ({ isFound }) => Number(isFound)) / some.length),
	(sum(some, ({ tokens }) => tokens) / some.length).toFixed(0),
]);
console.log(table([["The fact is in", "Queries", "In the first answer", "Tokens returned"], ...rows]));
