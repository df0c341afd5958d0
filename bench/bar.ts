// npm run bench:bar -- [first seed]: the bar and Pi's footer against real tokenizers. docs/reference/benchmarks.md has the method.
import { type Reading, readings } from "./accuracy.ts";
import { CORPORA, code } from "./corpora.ts";
import { percentile, table } from "./stats.ts";
import { TOKENIZERS } from "./tokenizers.ts";

const [SESSIONS, TURNS, TRIGGER] = [3, 150, 80_000];

function row(all: readonly Reading[]): string[] {
	const errors = (when: Reading["when"], display: "ours" | "footer"): number[] =>
		all.filter((reading) => reading.when === when).map((reading) => reading[display]);
	const worst = (values: number[]): string => {
		const [error = Number.NaN] = values.toSorted((a, b) => Math.abs(b) - Math.abs(a));
		return Number.isNaN(error) ? "none" : `${error > 0 ? "+" : ""}${(error * 100).toFixed(1)}%`;
	};
	const p99 = (values: number[]): string => `${(percentile(values.map(Math.abs), 0.99) * 100).toFixed(1)}%`;
	const compacted = errors("compacted", "ours");
	return [
		worst(errors("first", "ours")),
		worst(errors("first", "footer")),
		`${worst(compacted)} of ${compacted.length}`,
		worst(errors("compacted", "footer")),
		p99(errors("later", "ours")),
		p99(errors("later", "footer")),
	];
}

const firstSeed = Number(process.argv[2] ?? 1);
if (!Number.isInteger(firstSeed)) {
	console.error(`The seed is "${process.argv[2]}"; expected a whole number.\nUsage: npm run bench:bar -- [SEED]`);
	process.exit(1);
}
const rows = [["Text", "Tokenizer", "First request", "Pi", "After a compaction", "Pi", "p99", "Pi"]];
const others = code();
for (const [tokenizer, load] of Object.entries(TOKENIZERS)) {
	const countTokens = await load();
	for (const [text, corpus] of Object.entries(CORPORA)) {
		console.error(`${text}, ${tokenizer}`);
		const [documents, all] = [corpus(), [] as Reading[]];
		for (let seed = firstSeed; seed < firstSeed + SESSIONS; seed++) {
			all.push(...(await readings({ countTokens, documents, others, turns: TURNS, seed, trigger: TRIGGER })));
		}
		rows.push([text, tokenizer, ...row(all)]);
	}
}
console.log(table(rows));
