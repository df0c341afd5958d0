// Replays sessions through the real Pi, with and without the extension. docs/reference/benchmarks.md has the method.
import { fork } from "node:child_process";
import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { NO_MODEL, written } from "../src/settings/schema.ts";
import { errorText, formatDollars, formatTokens, plural } from "../src/text.ts";
import { sum } from "../src/values.ts";
import { chart } from "./chart.ts";
import { BILL_PARTS, type Measures } from "./measures.ts";
import { fromUser, type Options, readOptions, USAGE } from "./options.ts";
import type { Job } from "./play.ts";
import { type Run, runsOf } from "./script.ts";
import { table } from "./stats.ts";
import { framingOf, generatedWorkload, readWorkload, type Step } from "./workload.ts";

type SetUp = Pick<Job, "hasExtension" | "settings"> & { name: string };
type Workload = { name: string; runs: Run[]; framingChars: number };
/** With the measures of each workload. */
type Row = SetUp & { each: Measures[] };

const mean = (values: readonly number[]): number => sum(values, (value) => value) / values.length;
const total = ({ each }: Row, amount: (measures: Measures) => number): number => sum(each, amount);
const billOf = (row: Row): number => total(row, ({ bill }) => bill);
const stallOf = (row: Row): number => total(row, ({ stalledMs }) => stalledMs / 1000);
const compactionsOf = (row: Row): number => total(row, ({ compactions }) => compactions.length);

function playApart(job: Job): Promise<Measures> {
	return new Promise((resolve, reject) => {
		const child = fork(join(import.meta.dirname, "play.ts"));
		child.on("message", resolve);
		child.on("close", (code) => reject(new Error(`A replay ended with code ${code}.`)));
		child.send(job);
	});
}

async function playAll(
	setUps: SetUp[],
	workloads: Workload[],
	shared: Pick<Job, "window" | "promptTokens" | "rereadTokens">,
): Promise<Row[]> {
	const rows = setUps.map((setUp): Row => ({ ...setUp, each: [] }));
	const queue = rows.flatMap((row) => workloads.map((workload, at) => ({ row, workload, at })));
	const worker = async (): Promise<void> => {
		for (let next = queue.shift(); next; next = queue.shift()) {
			const { row, workload, at } = next;
			console.error(`${row.name}: ${workload.name}`);
			row.each[at] = await playApart({
				...shared,
				...workload,
				hasExtension: row.hasExtension,
				settings: row.settings,
			});
		}
	};
	// One more than there are cores, since a replay idles before each jump of its clock.
	await Promise.all(Array.from({ length: Math.min(availableParallelism() + 1, 8) }, worker));
	return rows;
}

function summaryLine(row: Row): string[] {
	const sizes = row.each.flatMap((each) => each.sizes);
	const summaries = row.each.flatMap(({ compactions }) => compactions.map((each) => each.summaryTokens));
	return [
		row.name,
		formatDollars(billOf(row)),
		String(compactionsOf(row)),
		`${stallOf(row).toFixed(0)} s`,
		formatTokens(mean(sizes)),
		formatTokens(sizes.reduce((most, size) => Math.max(most, size))),
		summaries.length > 0 ? formatTokens(mean(summaries)) : "",
		String(total(row, ({ broken }) => broken)),
	];
}

/** Pi's triggers that are tried, as the room above the system prompt. It keeps 2k, which bills least. */
const ROOMS_FOR_PI = [30_000, 40_000, 50_000, 65_000];
const KEPT_BY_PI = 2000;
/** Pi's reserve also limits the length of its summary. */
const LEAST_RESERVE = 8000;

async function benchmark(workloads: Workload[], options: Options, window: number): Promise<void> {
	const { promptTokens, rereadTokens, afterBreak, threshold } = options;
	const ours = (name: string, autoCompactPct: object): SetUp => ({
		name: `Extension, ${name}`,
		hasExtension: true,
		settings: { autoCompactPct },
	});
	const pi = (name: string, compaction: object): SetUp => ({ name, hasExtension: false, settings: { compaction } });
	const triggers = new Set(ROOMS_FOR_PI.map((room) => Math.min(promptTokens + room, window - LEAST_RESERVE)));
	const candidates = [...triggers].map((at) =>
		pi(`Pi at ${formatTokens(at)}, keeping 2k`, { reserveTokens: window - at, keepRecentTokens: KEPT_BY_PI }),
	);
	const setUps = [
		pi("Plain Pi", {}),
		ours("default", {}),
		ours("auto", { threshold: "auto" }),
		ours("auto, no notes", { threshold: "auto", summaryModel: NO_MODEL }),
		...(threshold ? [ours(String(written("threshold", threshold)), { threshold })] : []),
		...(afterBreak ? [ours(`afterBreak ${formatTokens(afterBreak)}`, { threshold, afterBreak })] : []),
	];
	const played = await playAll([...setUps, ...candidates], workloads, { window, promptTokens, rereadTokens });
	const [best] = played.slice(setUps.length).sort((a, b) => billOf(a) - billOf(b)) as [Row];
	const [plain, usual, auto, ...others] = played.slice(0, setUps.length) as [Row, Row, Row];
	const rows = [plain, best, usual, auto, ...others];

	const turns = sum(workloads, ({ runs }) => sum(runs, (run) => run.turns.length));
	const sizes = `a ${formatTokens(window)} window, a ${formatTokens(promptTokens)} prompt`;
	const reread = `${formatTokens(rereadTokens)} read again after each compaction`;
	console.log(`\n${plural(workloads.length, "session")}, ${plural(turns, "turn")}, ${sizes}, ${reread}.\n`);
	const header = ["Set-up", "Bill", "Compactions", "Stalled", "Mean", "Peak", "Summary", "Runs broken"];
	console.log(table([header, ...rows.map(summaryLine)]));

	const partLines = rows.map((row) => [
		row.name,
		...BILL_PARTS.map((part) => formatDollars(total(row, ({ parts }) => parts[part]))),
	]);
	console.log(`\n${table([["Set-up", ...BILL_PARTS], ...partLines])}`);

	const error = (estimate = 0, bill = 0): string => `${((estimate / bill - 1) * 100).toFixed(1)}%`;
	const sessionLines = workloads.map(({ name, framingChars }, index) => [
		...[name, String(framingChars)],
		...[plain, best, usual, auto].map(({ each }) => formatDollars(each[index]?.bill ?? 0)),
		error(usual.each[index]?.estimates.plain, plain.each[index]?.bill),
		error(plain.each[index]?.estimates.usual, usual.each[index]?.bill),
	]);
	const checks = ["Estimate for Pi, from ours", "for ours, from Pi"];
	console.log(
		`\n${table([["Session", "Framing", "Plain Pi", "Best Pi", "Default", "auto", ...checks], ...sessionLines])}\n`,
	);

	const series = [plain, usual].map(({ name, each: [first] }) => ({
		label: `${name}: cost ${formatDollars(first?.bill ?? 0)}, waited ${Math.round((first?.stalledMs ?? 0) / 1000)} s`,
		sizes: first?.sizes ?? [],
	}));
	writeFileSync(fromUser(options.chart), chart(series));
	console.log(`Chart of ${workloads[0]?.name}: ${options.chart}`);
}

function workloadOf(name: string, steps: Step[], options: Options): Workload {
	return { name, runs: runsOf(steps), framingChars: options.framingChars ?? framingOf(steps) };
}

function load(file: string, options: Options): Workload {
	try {
		return workloadOf(basename(file, ".jsonl"), readWorkload(fromUser(file)), options);
	} catch (error) {
		throw new Error(`Cannot replay ${file}: ${errorText(error)}`);
	}
}

try {
	const options = readOptions();
	if (options) {
		const given = options.files.map((file) => load(file, options));
		const workloads = given.length > 0 ? given : [workloadOf("generated", generatedWorkload(), options)];
		for (const window of options.windows) await benchmark(workloads, options, window);
	} else console.log(USAGE);
} catch (error) {
	console.error(`${errorText(error)}\nnpm run bench -- --help lists the options.`);
	process.exitCode = 1;
}
