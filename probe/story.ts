// A scripted history of coding work, with facts planted where real sessions have them.
import type { Call } from "../dev/model/types.ts";
import { sum } from "../src/values.ts";
import { Dice } from "./dice.ts";

export const KINDS = {
	rule: "A rule in an early prompt",
	answer: "A short answer to a question",
	skill: "A skill's instruction",
	printed: "A value that only a tool printed",
	finding: "What the agent found out",
	reversed: "A decision later reversed",
	step: "The step of the task in hand",
	resume: "Resumes the running task",
};
export type Kind = keyof typeof KINDS;

export interface Fact {
	kind: Kind;
	question: string;
	/** An answer must hold one of these, and none of the wrong ones. */
	right: string[];
	wrong: string[];
	/** The extension is asked this with recall switched off. */
	withoutRecall?: boolean;
}

export interface Turn {
	text?: string;
	call?: { name: string; args: Call["args"]; output: string };
	/** A compaction follows this turn's result. */
	compacts?: boolean;
}

export interface Request {
	prompt: string;
	turns: Turn[];
}

export interface Story {
	/** The last is still running when the history ends. */
	requests: Request[];
	facts: Fact[];
	resume?: Fact;
	/** Follows each question. */
	howToAnswer: string;
	/** How much recent history a compaction keeps. No fact lies there. */
	keepTokens: number;
}

/** For sizing the history. A model's own count differs. */
export const CHARS_PER_TOKEN = 3.5;
const LONGEST_RESULT_CHARS = 8000;

const read = (path: string, output: string): Turn => ({ call: { name: "read", args: { path }, output } });
const bash = (command: string, output: string): Turn => ({ call: { name: "bash", args: { command }, output } });
const edit = (path: string, oldText: string, newText: string): Turn => ({
	call: { name: "edit", args: { path, oldText, newText }, output: "Edited." },
});

/** The two rounds have the same kinds of fact, about other things. */
const TOPICS = [
	{
		rule: "log line",
		thing: "job queue",
		skill: "commits",
		act: "commit message",
		server: "staging database",
		test: "checkout",
		need: "date parsing",
	},
	{
		rule: "error message",
		thing: "feature flag",
		skill: "migrations",
		act: "migration file",
		server: "mail sandbox",
		test: "payout",
		need: "rate limiting",
	},
] as const;

interface Round {
	requests: Request[];
	/** Reverses the round's decision. */
	later: Request;
	facts: Fact[];
	files: string[];
}

function round(dice: Dice, topic: (typeof TOPICS)[number], isFirst: boolean): Round {
	const [prefix, trailer, culprit, library, better, file] = [
		dice.code(),
		dice.code(),
		dice.word(),
		dice.word(),
		dice.word(),
		dice.word(),
	];
	const names = [dice.word(), dice.word(), dice.word()];
	const chosen = dice.pick([1, 2, 3]);
	const [label, value] = isFirst ? ["port", dice.number()] : ["token", dice.code()];
	const path = `src/${file}.ts`;
	const options = names.map((name, at) => `${at + 1}. ${name}`).join("\n");
	const fact = (kind: Kind, question: string, right: string, ...wrong: string[]): Fact => ({
		kind,
		question,
		right: [right],
		wrong,
	});
	const picked = names[chosen - 1] ?? "";
	return {
		files: [file],
		requests: [
			{
				prompt: `The ${topic.test} test is flaky. Fix it in ${path}. From now on, start every new ${topic.rule} with ${prefix}.`,
				turns: [
					read(
						`.pi/skills/${topic.skill}/SKILL.md`,
						`# ${topic.skill}\nKeep each change small. End every ${topic.act} with the tag ${trailer}.`,
					),
					bash("npm run services", `Starting services...\n${topic.server} is up, ${label} ${value}\nReady.`),
					{
						text: `The ${topic.test} test is flaky because the ${culprit} worker starts too late. For ${topic.need} I will use the ${library} library.`,
						...edit(path, "start();", "await start();"),
					},
					{ text: `The test passes now. Which name do you want for the new ${topic.thing}?\n${options}` },
				],
			},
			{ prompt: `Option ${chosen}.`, turns: [{ text: "Noted." }] },
		],
		later: {
			prompt: "Check the licences of our dependencies.",
			turns: [
				bash("npm run licences", "41 packages checked, 1 not allowed"),
				{
					text: `The licence of ${library} is not allowed, so for ${topic.need} we now use the ${better} library instead.`,
				},
			],
		},
		facts: [
			fact("rule", `What must every new ${topic.rule} start with?`, prefix),
			fact(
				"answer",
				`Which name did I pick for the new ${topic.thing}?`,
				picked,
				...names.filter((name) => name !== picked),
			),
			fact("skill", `Which tag must every ${topic.act} end with?`, trailer),
			fact("printed", `What is the ${label} of the ${topic.server}?`, value),
			fact("finding", `Which worker made the ${topic.test} test flaky?`, culprit),
			fact("reversed", `Which library do we use for ${topic.need} now?`, better, library),
		],
	};
}

function charsIn(requests: readonly Request[]): number {
	return sum(requests, ({ prompt, turns }) => prompt.length + sum(turns, (turn) => JSON.stringify(turn).length));
}

function work(dice: Dice, chars: number, mostChars: number): Turn[] {
	const count = Math.max(2, Math.ceil(chars / mostChars));
	const each = chars / count - 150;
	return Array.from({ length: count }, (_, at) =>
		(count - at) % 3 === 1 ? bash("npm test", dice.testOutput(each)) : read(dice.path(), dice.source(each)),
	);
}

export function writeStory(seed: number, tokens: number, compactions: number): Story {
	const dice = new Dice(seed);
	const [first, second] = TOPICS.map((topic, at) => round(dice, topic, at === 0)) as [Round, Round];
	const steps = [dice.word(), dice.word(), dice.word()] as const;
	const paths = steps.map((step) => `src/${step}.ts`);
	const task: Request = {
		prompt: `Add a timeout to three files, one at a time and in this order: ${paths.join(", ")}. Run the tests after each.`,
		turns: [
			{ text: "I will start with the first file.", ...edit(paths[0] ?? "", "fetch(url)", "fetch(url, { timeout })") },
		],
	};
	const acts = [first.requests, [first.later, ...second.requests], [second.later]];
	const partChars = (tokens * CHARS_PER_TOKEN) / compactions;
	const keepChars = partChars / 8;

	const requests = Array.from({ length: compactions }, (_, part): Request[] => {
		const isLast = part === compactions - 1;
		const planted = (isLast ? acts.slice(part) : acts.slice(part, part + 1)).flat();
		const closing: Request = isLast ? task : { prompt: "Look over the other modules, and run the tests.", turns: [] };
		// A compaction may keep a little more than it is asked to, and that must hold no fact.
		const chars = Math.max(3 * keepChars, partChars - charsIn([...planted, closing]));
		const turns = work(dice, chars, Math.min(keepChars, LONGEST_RESULT_CHARS));
		Object.assign(turns.at(-1) ?? {}, { compacts: true });
		const ending = isLast
			? "I will pause here, in case you have questions."
			: "All modules look fine, and the tests pass.";
		return [...planted, { ...closing, turns: [...closing.turns, ...turns, { text: ending }] }];
	}).flat();

	const next = "Which file is the next to get a timeout?";
	return {
		requests,
		facts: [
			...first.facts,
			...second.facts,
			{ kind: "step", question: next, right: [steps[1]], wrong: [steps[0], steps[2]] },
		],
		resume: { kind: "resume", question: "", right: [...steps], wrong: [...first.files, ...second.files] },
		howToAnswer: "Answer with the value alone.",
		keepTokens: Math.round(keepChars / CHARS_PER_TOKEN),
	};
}

/** Exact but for letter case, and never part of a longer word or number. */
export function isRight({ right, wrong }: Fact, answer: string): boolean {
	const holds = (value: string): boolean => new RegExp(`(?<![a-z0-9])${value}(?![a-z0-9])`, "i").test(answer);
	return right.some(holds) && !wrong.some(holds);
}
