import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseArgs } from "node:util";
import { TYPICAL_REREADING } from "../src/costs/rereading.ts";
import { readCount, readTrigger, type Threshold } from "../src/settings/typed.ts";

export const USAGE = `Usage: npm run bench -- [OPTION...] [FILE...]

Replays Pi session files or traces through the real Pi against a scripted model, or a generated workload without any.

  --window N,N      the model's windows (64k,128k,200k,1M)
  --prompt N        tokens of system prompt and tools (20k)
  --threshold T     adds a row with this trigger, such as 60% or 120k
  --reread N        tokens that the agent reads again after each compaction (13k)
  --after-break N   adds a row with this afterBreak
  --framing N       characters that a message costs besides its text (from each file's recorded usage)
  --chart FILE      where the chart of the first file on the last window goes (bench-context.svg)
  --help`;

export interface Options {
	files: string[];
	windows: number[];
	promptTokens: number;
	threshold: Threshold | undefined;
	rereadTokens: number;
	afterBreak: number | undefined;
	framingChars: number | undefined;
	chart: string;
}

const LEAST_WINDOW = 32_000;
const TEXT = { type: "string" } as const;

/** npm runs scripts in the package's folder, but paths mean the folder that the user typed them in. */
export const fromUser = (path: string): string => resolve(process.env.INIT_CWD ?? "", path);

/** Gives `undefined` for `--help`. */
export function readOptions(): Options | undefined {
	const texts = {
		threshold: TEXT,
		window: TEXT,
		prompt: TEXT,
		reread: TEXT,
		"after-break": TEXT,
		framing: TEXT,
		chart: TEXT,
	};
	const { values, positionals } = parseArgs({
		allowPositionals: true,
		options: { ...texts, help: { type: "boolean", short: "h" } },
	});
	if (values.help) return undefined;
	const count = (name: keyof typeof texts, least = 0, text = values[name]): number | undefined => {
		const value = readCount(text);
		if (text === undefined || (value !== undefined && value >= least)) return value;
		throw new Error(`--${name} is "${text}", but it must be a count of at least ${least}.`);
	};
	const windows = (values.window ?? "64k,128k,200k,1M")
		.split(",")
		.map((each) => count("window", LEAST_WINDOW, each) ?? 0);
	const threshold = readTrigger(values.threshold);
	if (values.threshold !== undefined && threshold === undefined)
		throw new Error(`--threshold is "${values.threshold}", but it must be a share or a token count.`);
	const { chart = "bench-context.svg" } = values;
	if (!existsSync(dirname(fromUser(chart)))) throw new Error(`There is no folder for --chart ${chart}.`);
	const rereadTokens = count("reread") ?? TYPICAL_REREADING.tokens;
	return {
		files: positionals,
		windows,
		promptTokens: count("prompt", 2000) ?? 20_000,
		threshold,
		rereadTokens,
		afterBreak: count("after-break", 1000),
		framingChars: count("framing"),
		chart,
	};
}
