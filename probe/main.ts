// Does your model still know what it needs after a compaction? docs/reference/probe.md has the method.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Api, Model } from "@earendil-works/pi-ai";
import { fromUser } from "../bench/options.ts";
import { DEFAULT_THRESHOLD } from "../src/settings/schema.ts";
import { errorText, formatDollars, formatTokens, oneLine, plural } from "../src/text.ts";
import { sum } from "../src/values.ts";
import { exam, examReport, examSize } from "./exam.ts";
import { findModel, openModels } from "./models.ts";
import { LEAST_TOKENS, type Options, readOptions, USAGE } from "./options.ts";
import { play, type Setting, type SetUp } from "./play.ts";
import { type RecordedStory, recordedStory } from "./recorded-story.ts";
import { report, type Score, score } from "./score.ts";
import { type Story, writeStory } from "./story.ts";

const USUAL_TOKENS = 40_000;
const USUAL_TRIGGER_TOKENS = 80_000;
/** Rough sizes, for the estimate and the trigger. */
const [FIXED_TOKENS, SUMMARY_TOKENS, CARRIED_TOKENS, ANSWER_TOKENS] = [1000, 800, 1000, 50];
/** Pi gives a reply no room in the last 4,096 tokens of a window, and tokenizers differ. */
const [SPARE_TOKENS, DENSER] = [4096 + FIXED_TOKENS + SUMMARY_TOKENS, 1.2];

function estimate(
	{ setUps, compactions }: Options,
	tokens: number,
	story: Story,
	{ cost }: Model<Api>,
	writer: Model<Api>,
): string {
	const questions = story.facts.length + 1;
	const left = FIXED_TOKENS + SUMMARY_TOKENS + CARRIED_TOKENS + story.keepTokens;
	const parts = compactions * left + tokens;
	const sent: Record<SetUp, { fresh: number; again: number }> = {
		extension: { fresh: parts + left, again: 2 * parts + questions * left },
		pi: { fresh: tokens + left, again: questions * left },
		uncompacted: { fresh: FIXED_TOKENS + tokens, again: (questions - 1) * (FIXED_TOKENS + tokens) },
	};
	const [fresh, again] = [sum(setUps, (each) => sent[each].fresh), sum(setUps, (each) => sent[each].again)];
	const summaries = sum(setUps, (each) => ({ extension: compactions, pi: 2 * compactions, uncompacted: 0 })[each]);
	const output = summaries * SUMMARY_TOKENS + setUps.length * questions * ANSWER_TOKENS;
	const byWriter =
		writer.cost === cost ? 0 : tokens * writer.cost.input + compactions * SUMMARY_TOKENS * writer.cost.output;
	return priced({ fresh, again, output }, cost, byWriter);
}

function priced({ fresh, again, output }: ReturnType<typeof examSize>, cost: Model<Api>["cost"], extra = 0): string {
	const dollars = (readPrice: number): string =>
		formatDollars(
			(fresh * Math.max(cost.input, cost.cacheWrite) + again * readPrice + output * cost.output + extra) / 1e6,
		);
	const price = `about ${dollars(cost.cacheRead || cost.input)}, or ${dollars(cost.input)} if nothing is cached`;
	return `About ${formatTokens(fresh + again)} tokens in and ${formatTokens(output)} out. Expected cost: ${price}.`;
}

async function isWanted({ yes }: Options, signal: AbortSignal): Promise<boolean> {
	if (yes) return true;
	process.stderr.write("Go on? [y/N] ");
	for await (const line of createInterface({ input: process.stdin, signal })) {
		if (/^y(es)?$/i.test(line.trim())) return true;
		break;
	}
	console.error("\nNothing was sent. --yes skips this question.");
	return false;
}

const progress = (text: string): void => console.error(oneLine(text, 300));

type Shared = Pick<Setting, "runtime" | "model" | "summaryModel" | "scratch" | "signal">;

/** Returns the exit code. */
async function examine(file: string, options: Options, shared: Shared): Promise<number> {
	const { model, signal } = shared;
	const trigger =
		options.threshold ?? Math.min(USUAL_TRIGGER_TOKENS, Math.round(model.contextWindow * DEFAULT_THRESHOLD));
	if (trigger * DENSER + SPARE_TOKENS > model.contextWindow) {
		throw new Error(
			`--threshold ${formatTokens(trigger)} is too near the model's ${formatTokens(model.contextWindow)} window.`,
		);
	}
	let story: RecordedStory;
	try {
		story = recordedStory(fromUser(file), trigger, options.compactions);
	} catch (error) {
		throw new Error(`Cannot set an exam on ${file}: ${errorText(error)}.`);
	}
	const title = `${options.model} on ${file}: ${plural(story.removed.length, "compaction")} at ${formatTokens(trigger)}.`;
	console.error(
		`${title}\n${priced(examSize(story, trigger, options.questions), model.cost)} The session's text is sent to the model.`,
	);
	if (!(await isWanted(options, signal))) return 1;
	const result = await exam({ ...shared, story, trigger, progress }, story, options.questions, options.seed);
	const run = { model: options.model, session: file, trigger, interrupted: signal.aborted };
	console.log(options.json ? JSON.stringify({ ...run, ...result }, null, 2) : `\n${title}\n\n${examReport(result)}`);
	return signal.aborted ? 130 : Number(result.graded === 0);
}

/** Returns the exit code. */
async function probe(options: Options, scratch: string, signal: AbortSignal): Promise<number> {
	const { compactions, seed, summaryModel } = options;
	const runtime = await openModels(scratch);
	const model = findModel(runtime, options.model);
	const writer = summaryModel
		? findModel(runtime, summaryModel.replace(/:(off|minimal|low|medium|high|xhigh|max)$/, ""))
		: model;
	if (options.session) return examine(options.session, options, { runtime, model, summaryModel, scratch, signal });
	const most = Math.floor((model.contextWindow - SPARE_TOKENS) / DENSER);
	const tokens =
		options.tokens ?? Math.max(LEAST_TOKENS, Math.min(USUAL_TOKENS, Math.round(model.contextWindow / 2), most));
	if (tokens > most) {
		const room = `Its ${formatTokens(model.contextWindow)} window has room for ${formatTokens(Math.max(0, most))}`;
		throw new Error(`${formatTokens(tokens)} of history would not fit ${options.model} uncompacted. ${room}.`);
	}
	const story = writeStory(seed, tokens, compactions);
	const title = `${options.model}: ${formatTokens(tokens)} of history, ${plural(compactions, "compaction")}, seed ${seed}.`;
	console.error(`${title}\n${estimate(options, tokens, story, model, writer)}`);
	if (!(await isWanted(options, signal))) return 1;

	const trigger = Math.max(8000, Math.round(FIXED_TOKENS + SUMMARY_TOKENS + CARRIED_TOKENS + tokens / compactions));
	const scores: Partial<Record<SetUp, Score>> = {};
	for (const setUp of options.setUps) {
		if (signal.aborted) break;
		scores[setUp] = score(
			setUp,
			await play(setUp, { runtime, model, summaryModel, story, trigger, scratch, signal, progress }),
		);
	}
	const run = { model: options.model, summaryModel, tokens, compactions, seed, interrupted: signal.aborted };
	if (options.json) console.log(JSON.stringify({ ...run, ...scores }, null, 2));
	else console.log(`\n${title}${signal.aborted ? " Interrupted." : ""}\n\n${report(scores, compactions)}`);
	if (signal.aborted) return 130;
	const wasAnswered = Object.values(scores).some(
		({ answers, failedRequests }) => failedRequests === 0 || answers.some(({ answer }) => answer),
	);
	if (!wasAnswered)
		console.error(
			"The model gave no answer, so these scores say nothing. If a login has run out, start Pi once to renew it.",
		);
	return wasAnswered ? 0 : 1;
}

const interruption = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => interruption.abort());
const scratch = mkdtempSync(join(tmpdir(), "pi-early-compact-probe-"));
try {
	const options = readOptions();
	if (options) process.exitCode = await probe(options, scratch, interruption.signal);
	else console.log(USAGE);
} catch (error) {
	console.error(`${errorText(error)}\nnpm run probe -- --help lists the options.`);
	process.exitCode = 1;
} finally {
	rmSync(scratch, { recursive: true, force: true });
}
// A provider's open socket would keep the process alive.
process.stdout.write("", () => process.exit());
