import { parseArgs } from "node:util";
import { readChoice, readCount } from "../src/settings/typed.ts";
import { SET_UPS, type SetUp } from "./play.ts";

export const USAGE = `Usage: npm run probe -- --model PROVIDER/ID [OPTION...]

Asks one of your models about a scripted history: compacted with the extension, compacted by plain Pi, and whole.
With --session it sets an exam on one of your own sessions instead, and sends that session's text to the model.

  --session FILE       a Pi session file, which is only read
  --threshold N        with --session: the trigger in tokens (80k, or 40% of a smaller window)
  --questions N        with --session: how many (30)
  --tokens N           the size of the history, at least 3k (40k, or half a smaller window)
  --compactions N      1 to 3 (2)
  --summary-model M    writes the extension's summaries, as the summaryModel setting does
  --seed N             picks the facts (1)
  --only NAME          plays one of extension, pi and uncompacted; may be repeated
  --yes                does not ask before it spends
  --json               prints only JSON, with every summary and answer; use npm run --silent
  --help`;

export interface Options {
	model: string;
	summaryModel: string;
	session: string | undefined;
	threshold: number | undefined;
	questions: number;
	tokens: number | undefined;
	compactions: number;
	seed: number;
	setUps: SetUp[];
	yes: boolean;
	json: boolean;
}

const [TEXT, SWITCH] = [{ type: "string" }, { type: "boolean", default: false }] as const;
export const LEAST_TOKENS = 3000;

/** Gives `undefined` for `--help`. */
export function readOptions(): Options | undefined {
	const texts = {
		model: TEXT,
		"summary-model": TEXT,
		tokens: TEXT,
		compactions: TEXT,
		seed: TEXT,
		session: TEXT,
		threshold: TEXT,
		questions: TEXT,
	};
	const { values } = parseArgs({
		options: {
			...texts,
			only: { ...TEXT, multiple: true },
			yes: { ...SWITCH, short: "y" },
			json: SWITCH,
			help: { ...SWITCH, short: "h" },
		},
	});
	if (values.help) return undefined;
	const count = (name: keyof typeof texts, least: number, most = Infinity): number | undefined => {
		const value = readCount(values[name]);
		if (values[name] === undefined || (value !== undefined && value >= least && value <= most)) return value;
		const range = most < Infinity ? `from ${least} to ${most}` : `of at least ${least}`;
		throw new Error(`--${name} is "${values[name]}"; expected a whole number ${range}.`);
	};
	const { model, only = [...SET_UPS], yes, json } = values;
	if (!model)
		throw new Error("Name a model, such as --model anthropic/claude-haiku-4-5. pi --list-models shows yours.");
	const unknown = only.find((name) => !readChoice(name, SET_UPS));
	if (unknown) throw new Error(`--only is "${unknown}"; expected ${SET_UPS.join(", ")}.`);
	const stray = (values.session ? (["tokens", "only"] as const) : (["threshold", "questions"] as const)).find(
		(name) => values[name],
	);
	if (stray) throw new Error(`--${stray} works only ${values.session ? "without" : "with"} --session.`);
	return {
		model,
		summaryModel: values["summary-model"] ?? "",
		session: values.session,
		threshold: count("threshold", 8000),
		questions: count("questions", 1, 200) ?? 30,
		tokens: count("tokens", LEAST_TOKENS),
		compactions: count("compactions", 1, 3) ?? 2,
		seed: count("seed", 0) ?? 1,
		setUps: SET_UPS.filter((setUp) => only.some((name) => readChoice(name, [setUp]))),
		yes,
		json,
	};
}
