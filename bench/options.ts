import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseArgs } from "node:util";
import { TYPICAL_REREADING } from "../src/costs/rereading.ts";
import { readCount, readTrigger } from "../src/settings/typed.ts";

export const USAGE = `Usage: npm run bench -- [OPTION...] [FILE...]

Replays Pi session files or traces through the real Pi against a scripted model, or a generated workload without any.

  --threshold T     the trigger: 40% (the default), 120k or auto
  --window N        the model's window (200k)
  --reread N        tokens that the agent reads again after each compaction (13k)
  --after-break N   adds a row with this afterBreak
  --framing N       characters that a message costs besides its text (from each file's recorded usage)
  --chart FILE      where the first file's chart goes (bench-context.svg)
  --help`;

export interface Options {
	files: string[];
	/** In tokens. With auto, Pi gets the mean trigger that auto chose. */
	trigger: number | "auto";
	window: number;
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
	const count = (name: keyof typeof texts, least = 0): number | undefined => {
		const value = readCount(values[name]);
		if (values[name] === undefined || (value !== undefined && value >= least)) return value;
		throw new Error(`--${name} is "${values[name]}"; expected a count of at least ${least}.`);
	};
	const window = count("window", LEAST_WINDOW) ?? 200_000;
	const threshold = readTrigger(values.threshold ?? "40%");
	const trigger = typeof threshold === "number" && threshold <= 1 ? Math.round(threshold * window) : threshold;
	if (trigger === undefined || (trigger !== "auto" && trigger >= window)) {
		throw new Error(
			`--threshold is "${values.threshold}"; expected auto, or a share or a token count within the window.`,
		);
	}
	const { chart = "bench-context.svg" } = values;
	if (!existsSync(dirname(fromUser(chart)))) throw new Error(`There is no folder for --chart ${chart}.`);
	const rereadTokens = count("reread") ?? TYPICAL_REREADING.tokens;
	return {
		files: positionals,
		trigger,
		window,
		rereadTokens,
		afterBreak: count("after-break", 1000),
		framingChars: count("framing"),
		chart,
	};
}
