// Replays sessions through the real Pi, with and without the extension. docs/benchmarks.md has the method.
import { existsSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseArgs } from "node:util";
import { errorText, formatTokens } from "../src/text.ts";
import { sum } from "../src/values.ts";
import { chart } from "./chart.ts";
import { bill, contextSizes, stalledMs } from "./measures.ts";
import { type Played, play, type SetUp, SUMMARY_MS } from "./play.ts";
import { runsOf } from "./script.ts";
import { table } from "./stats.ts";
import { generatedWorkload, readWorkload, type Step } from "./workload.ts";

const SET_UPS: SetUp[] = [
	{ name: "Plain Pi", hasExtension: false, settings: {} },
	{ name: "Pi at 40%", hasExtension: false, settings: { compaction: { reserveTokens: 120_000 } } },
	{ name: "Extension, 40%", hasExtension: true, settings: {} },
	{ name: "Extension, auto", hasExtension: true, settings: { autoCompactPct: { threshold: "auto" } } },
];

/** npm runs scripts in the package's folder, but paths mean the folder that the user typed them in. */
const fromUser = (path: string): string => resolve(process.env.INIT_CWD ?? "", path);

function progress(total: number): () => void {
	let done = 0;
	return () => {
		const [before, now] = [done++, done].map((turns) => Math.floor((100 * turns) / total));
		if (process.stderr.isTTY) process.stderr.write(done < total ? `\r${now}%` : "\r    \r");
		else if (now !== before && (now ?? 0) % 10 === 0) process.stderr.write(`${now}%\n`);
	};
}

function row(played: Played): string[] {
	const sizes = contextSizes(played);
	return [
		played.setUp.name,
		`$${bill(played).toFixed(2)}`,
		formatTokens(sum(sizes, (size) => size) / sizes.length),
		formatTokens(Math.max(...sizes)),
		String(played.entries.filter((entry) => entry.type === "compaction").length),
		`${(stalledMs(played) / 1000).toFixed(2)} s`,
		String(played.cutShort),
		String(played.refused),
	];
}

async function benchmark(name: string, steps: Step[], speed: number, chartFile: string): Promise<void> {
	const runs = runsOf(steps);
	const turns = sum(runs, (run) => run.turns.length);
	console.log(
		`\n${name}: ${turns} turns at ${speed}× speed; a summary takes ${(SUMMARY_MS / speed / 1000).toFixed(2)} s.`,
	);
	const onTurn = progress(turns * SET_UPS.length);
	const all = await Promise.all(SET_UPS.map((setUp) => play(runs, setUp, speed, onTurn)));

	const header = ["Set-up", "Bill", "Mean", "Peak", "Compactions", "Stalled", "Cut short", "Refused"];
	console.log(table([header, ...all.map(row)]));
	const [plain, early, ours, auto] = all as [Played, Played, Played, Played];
	const ratio = (measure: (played: Played) => number, a: Played, b: Played): string =>
		measure(b) > 0 ? (measure(a) / measure(b)).toFixed(3) : "n/a";
	console.log(
		`At 40%, against Pi at 40%: bill ${ratio(bill, ours, early)}, time stalled ${ratio(stalledMs, ours, early)}.`,
	);
	console.log(`With auto, against plain Pi: bill ${ratio(bill, auto, plain)}.`);

	const series = all.map((each) => ({
		label: `${each.setUp.name}: $${bill(each).toFixed(2)}`,
		sizes: contextSizes(each),
	}));
	writeFileSync(fromUser(chartFile), chart(series));
	console.log(`Chart: ${chartFile}`);
}

function load(file: string): { name: string; steps: Step[] } {
	try {
		return { name: file, steps: readWorkload(fromUser(file)) };
	} catch (error) {
		throw new Error(`Cannot replay ${file}: ${errorText(error)}`);
	}
}

try {
	const { values, positionals } = parseArgs({
		allowPositionals: true,
		options: { speed: { type: "string", default: "20" }, chart: { type: "string", default: "bench-context.svg" } },
	});
	const speed = Number(values.speed);
	if (!(speed > 0)) throw new Error(`--speed is "${values.speed}"; expected a number above 0.`);
	if (!existsSync(dirname(fromUser(values.chart)))) throw new Error(`There is no folder for --chart ${values.chart}.`);
	const workloads =
		positionals.length > 0 ? positionals.map(load) : [{ name: "Generated work", steps: generatedWorkload() }];
	for (const [at, { name, steps }] of workloads.entries()) {
		await benchmark(name, steps, speed, at === 0 ? values.chart : values.chart.replace(/(\.svg)?$/, `-${at + 1}.svg`));
	}
} catch (error) {
	console.error(`${errorText(error)}\nUsage: npm run bench -- [--speed N] [--chart FILE] [FILE...]`);
	process.exitCode = 1;
}
