// Replays sessions through the real Pi, with and without the extension. docs/reference/benchmarks.md has the method.
import { fork } from "node:child_process";
import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { CHARS_PER_TOKEN } from "../dev/model/server.ts";
import { PI_CHARS_PER_TOKEN } from "../src/messages.ts";
import { DEFAULT_THRESHOLD, DEFAULTS } from "../src/settings/schema.ts";
import { limitsAt } from "../src/size/limits.ts";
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
	shared: Pick<Job, "window" | "rereadTokens" | "trigger">,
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

async function benchmark(workloads: Workload[], options: Options): Promise<void> {
	const { window, rereadTokens, afterBreak } = options;
	const ours = (name: string, autoCompactPct: object): SetUp => ({
		name,
		hasExtension: true,
		settings: { autoCompactPct },
	});
	const pi = (name: string, compaction: object): SetUp => ({ name, hasExtension: false, settings: { compaction } });
	const usual = options.trigger === "auto" ? DEFAULT_THRESHOLD * window : options.trigger;
	const shared = { window, rereadTokens, trigger: usual };
	const [auto] = (await playAll([ours("Extension, auto", { threshold: "auto" })], workloads, shared)) as [Row];
	const atAuto = Math.round(
		mean(auto.each.flatMap((each) => each.compactions.map((one) => one.tokensBefore))) || usual,
	);

	const trigger = options.trigger === "auto" ? atAuto : options.trigger;
	const [at, chosen] = [formatTokens(trigger), { threshold: trigger / window }];
	const { keepTokens } = limitsAt({ settings: DEFAULTS, sources: {}, window, fixedTokens: 0 }, trigger);
	const keepRecentTokens = Math.round((keepTokens * CHARS_PER_TOKEN) / PI_CHARS_PER_TOKEN);
	const setUps = [
		pi("Plain Pi", {}),
		pi(`Pi at ${at}`, { reserveTokens: window - trigger }),
		pi(`Pi at ${at}, same kept history`, { reserveTokens: window - trigger, keepRecentTokens }),
		ours(`Extension at ${at}`, chosen),
		pi(`Pi at ${formatTokens(atAuto)}, as auto`, { reserveTokens: window - atAuto }),
		...(afterBreak
			? [ours(`Extension at ${at}, afterBreak ${formatTokens(afterBreak)}`, { ...chosen, afterBreak })]
			: []),
	];
	const [plain, early, tuned, extension, likeAuto, ...breaks] = (await playAll(setUps, workloads, shared)) as [
		Row,
		Row,
		Row,
		Row,
		Row,
	];
	const rows = [plain, early, tuned, extension, ...breaks, likeAuto, auto];

	const turns = sum(workloads, ({ runs }) => sum(runs, (run) => run.turns.length));
	const reread = `${formatTokens(rereadTokens)} read again after each compaction`;
	console.log(
		`\n${plural(workloads.length, "session")}, ${plural(turns, "turn")}, a ${formatTokens(window)} window, ${reread}.\n`,
	);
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
		...[plain, tuned, extension, auto].map(({ each }) => formatDollars(each[index]?.bill ?? 0)),
		error(extension.each[index]?.estimates.plain, plain.each[index]?.bill),
		...[plain, auto].map(({ each }) =>
			options.trigger === "auto" ? "" : error(each[index]?.estimates.atTrigger, extension.each[index]?.bill),
		),
	]);
	const checks = ["Estimate for Pi, from ours", `for ${at}, from Pi`, `for ${at}, from auto`];
	console.log(
		`\n${table([["Session", "Framing", "Plain Pi", "Tuned Pi", "Extension", "auto", ...checks], ...sessionLines])}\n`,
	);

	const compare = (a: Row, b: Row): void => {
		const ratio = (of: (row: Row) => number): string => (of(b) > 0 ? (of(a) / of(b)).toFixed(3) : "n/a");
		console.log(
			`${a.name} against ${b.name}: bill ${ratio(billOf)}, compactions ${ratio(compactionsOf)}, stalled ${ratio(stallOf)}`,
		);
	};
	for (const row of [extension, ...breaks, auto]) compare(row, plain);
	for (const other of [early, tuned]) compare(extension, other);
	for (const other of [extension, tuned, likeAuto]) compare(auto, other);

	const series = [plain, tuned, extension, auto].map(({ name, each: [first] }) => ({
		label: `${name.replace("same kept history", "tuned")}: ${formatDollars(first?.bill ?? 0)}`,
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
	if (!options) console.log(USAGE);
	else if (options.files.length === 0)
		await benchmark([workloadOf("generated", generatedWorkload(), options)], options);
	else
		await benchmark(
			options.files.map((file) => load(file, options)),
			options,
		);
} catch (error) {
	console.error(`${errorText(error)}\nnpm run bench -- --help lists the options.`);
	process.exitCode = 1;
}
