// The exam on a real session: the model writes the questions, answers them after each side's compactions, and grades blind.
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import { table } from "../bench/stats.ts";
import { seededRandom } from "../dev/model/text.ts";
import { notesTokensAt } from "../src/costs/model.ts";
import { RECALL_TOOL } from "../src/log/records.ts";
import { toolCallsOf } from "../src/messages.ts";
import { escapeClosingTags } from "../src/quoting.ts";
import { answerIn } from "../src/summary/answer.ts";
import { errorText, formatDollars, formatPercent, oneLine, plural } from "../src/text.ts";
import { isRecord, sum } from "../src/values.ts";
import { type Played, play, type Setting } from "./play.ts";
import type { RecordedStory } from "./recorded-story.ts";
import type { Fact } from "./story.ts";

const READERS = { extension: "Extension", withRecall: "Extension, with recall", pi: "Pi at the same trigger" };
type Reader = keyof typeof READERS;

interface Question {
	question: string;
	expected: string;
	answers: Record<Reader, string>;
	/** 1, a half or 0. Absent where the grader gave none. */
	grades?: Record<Reader, number>;
}

export interface ExamResult {
	scores: Record<Reader, number>;
	graded: number;
	compactions: { wanted: number; extension: number; pi: number };
	searches: number;
	cost: number;
	questions: Question[];
}

const READER_NAMES = Object.keys(READERS) as Reader[];
const QUESTION_TOKENS = 80;
const GRADING_TOKENS = 500;

/** In tokens: what is sent once, what can be read from the cache, and what is written. */
export function examSize(
	{ removed, keepTokens }: RecordedStory,
	trigger: number,
	questions: number,
): Record<"fresh" | "again" | "output", number> {
	const left = keepTokens + 2 * notesTokensAt(trigger);
	// The questions' writer, our cache and Pi's summariser each read the history. A search takes a second request.
	return {
		fresh: 3 * removed.length * trigger + 3 * left + questions * GRADING_TOKENS,
		again: 2 * removed.length * trigger + 4 * questions * left,
		output: 2 * removed.length * notesTokensAt(trigger) + 5 * questions * QUESTION_TOKENS,
	};
}

/** The JSON array in a reply, which a model may have wrapped in prose or a fence. */
function listIn(reply: AssistantMessage): unknown[] {
	const text = answerIn(reply);
	return JSON.parse(text.slice(text.indexOf("["), text.lastIndexOf("]") + 1));
}

function questionsPrompt(history: string, count: number): string {
	return `<history>\n${escapeClosingTags(history, ["history"])}\n</history>

This part of a coding agent's session is about to be removed from its context. Write ${plural(count, "question")} on what the agent would need from it in order to carry on: the user's wishes, decisions, dead ends, facts about the code, and commands. Each must make sense by itself, and have one short answer that the text gives and that nobody could guess. Ask for no key or password. Reply with only a JSON array of objects with "question" and "answer".`;
}

function gradingPrompt({ question, expected }: Question, answers: readonly string[]): string {
	return `${JSON.stringify({ question, expected, answers }, null, 1)}

Grade each of these answers against the expected one: 1 if it is right, 0.5 if it is partly right, 0 if it is wrong or gives nothing. Reply with only a JSON array of ${answers.length} numbers, in the order of the answers.`;
}

export async function exam(setting: Setting, story: RecordedStory, count: number, seed: number): Promise<ExamResult> {
	const { runtime, model, signal, progress } = setting;
	const replies: AssistantMessage[] = [];
	const askForList = async (content: string): Promise<unknown[]> => {
		const reply = await runtime
			.streamSimple(model, { messages: [{ role: "user", content, timestamp: Date.now() }] }, { signal })
			.result();
		replies.push(reply);
		return listIn(reply);
	};

	const facts: Fact[] = [];
	for (const [at, history] of story.removed.entries()) {
		progress(`writing the questions on part ${at + 1} of ${story.removed.length}`);
		const wanted = Math.ceil((count - facts.length) / (story.removed.length - at));
		const list = await askForList(questionsPrompt(history, wanted)).catch((error) => {
			throw new Error(`The model wrote no list of questions: ${errorText(error)}`);
		});
		for (const { question, answer } of list.filter(isRecord).slice(0, wanted)) {
			// The space keeps Pi from taking a question for a command.
			if (question && answer)
				facts.push({ kind: "finding", question: ` ${question}`, right: [String(answer)], wrong: [] });
		}
	}
	if (facts.length === 0) throw new Error("The model wrote no questions.");

	const bothWays = [...facts.map((fact) => ({ ...fact, withoutRecall: true })), ...facts];
	const ours = await play("extension", { ...setting, story: { ...story, facts: bothWays } });
	const theirs = await play("pi", { ...setting, story: { ...story, facts } });
	const answerAt = ({ answers }: Played, at: number): string => contentText(answers[at]?.reply?.content ?? []);
	const random = seededRandom(seed);
	const questions: Question[] = [];
	for (const [at, { question, right }] of facts.entries()) {
		if (signal.aborted) break;
		progress(`grading ${at + 1} of ${facts.length}`);
		const answers = {
			extension: answerAt(ours, at),
			withRecall: answerAt(ours, facts.length + at),
			pi: answerAt(theirs, at),
		};
		const graded: Question = { question: question.trim(), expected: right.join(), answers };
		// The grader sees the answers in a new order each time, and never whose they are.
		const order = READER_NAMES.map((reader) => ({ reader, place: random() })).sort((a, b) => a.place - b.place);
		const grades = await askForList(
			gradingPrompt(
				graded,
				order.map(({ reader }) => answers[reader]),
			),
		).catch(() => []);
		const isValid =
			grades.length === order.length && grades.every((grade) => grade === 0 || grade === 0.5 || grade === 1);
		if (isValid)
			graded.grades = Object.fromEntries(
				order.map(({ reader }, index) => [reader, grades[index]]),
			) as Question["grades"];
		questions.push(graded);
	}

	const made = ({ entries }: Played): number => entries.filter(({ type }) => type === "compaction").length;
	const all = [...replies, ...[ours, theirs].flatMap(({ exchanges }) => exchanges.map(({ reply }) => reply))];
	const calls = ours.exchanges.flatMap(({ purpose, reply }) => (purpose === "question" ? toolCallsOf(reply) : []));
	const scoreOf = (reader: Reader): number => sum(questions, ({ grades }) => grades?.[reader] ?? 0);
	return {
		scores: { extension: scoreOf("extension"), withRecall: scoreOf("withRecall"), pi: scoreOf("pi") },
		graded: questions.filter(({ grades }) => grades).length,
		compactions: { wanted: story.removed.length, extension: made(ours), pi: made(theirs) },
		searches: calls.filter(({ name }) => name === RECALL_TOOL).length,
		cost: sum(all, ({ usage }) => usage.cost.total),
		questions,
	};
}

export function examReport({ scores, graded, compactions, searches, cost, questions }: ExamResult): string {
	const rows = READER_NAMES.map((reader) => [
		READERS[reader],
		`${scores[reader]} of ${graded}`,
		formatPercent(scores[reader] / Math.max(1, graded)),
		`${compactions[reader === "pi" ? "pi" : "extension"]} of ${compactions.wanted}`,
	]);
	const missed = questions
		.filter(({ grades }) => grades?.extension === 0)
		.map(({ question }) => `- ${oneLine(question, 110)}`);
	const notes = [
		`Questions and grades are model-labelled. The model made ${plural(searches, "call")} to recall. Cost: ${formatDollars(cost)}.`,
		graded < questions.length &&
			`Left out, as the grader gave no grades: ${plural(questions.length - graded, "question")}.`,
		Math.min(compactions.extension, compactions.pi) < compactions.wanted &&
			"A side that made fewer compactions scores too high to compare.",
		missed.length > 0 && `Not answered from the extension's notes:\n${missed.join("\n")}`,
	];
	return [table([["", "Right", "Share", "Compactions"], ...rows]), "", ...notes.filter(Boolean)].join("\n");
}
