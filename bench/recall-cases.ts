// A compacted session of real text with facts planted in it, and a query for each.

import type { AssistantMessage, ToolCall } from "@earendil-works/pi-ai";
import { type SessionEntry, SessionManager } from "@earendil-works/pi-coding-agent";
import { markCompared } from "../dev/compared.ts";
import { seededRandom } from "../dev/model/text.ts";
import { emptyUsage } from "../src/messages.ts";
import { code, logs } from "./corpora.ts";
import type { StoryStep as Step } from "./recall-story.ts";

export interface RecallCase {
	kind: string;
	query: string;
	/** What the answer must hold. It is never in the query. */
	fact: string;
}

/** Gives the steps that hold the fact. The query is made from `words`, which stand near it. */
type Planter = (words: string, fact: string) => Step[];

const CASES_OF_A_KIND = 10;
const WORDS_NEAR_A_FACT = 8;
const BACKGROUND_FILES = 150;
const VERSIONS = 5;
const RUNS = 12;
const SUMMARIES = 6;
/** As much as Pi's `read` returns. */
const MAX_FILE_CHARS = 50_000;

function call(name: string, args: Record<string, unknown>, output: string, isError = false): Step {
	return { kind: "call", name, args, output, isError };
}

class Generator {
	private readonly random: () => number;
	private readonly files = code().map((text) => text.slice(0, MAX_FILE_CHARS));
	private readonly prose = this.files.filter((text) => text.startsWith("#"));
	/** With repeats, so a word is drawn as often as real text has it, and most of a query is common in the session. */
	private readonly vocabulary = this.prose.join(" ").match(/\b[a-z]{4,12}\b/g) ?? [];
	private readonly rareWords = [...new Set(this.vocabulary)];
	private readonly logLines = logs()[2]?.split("\n") ?? [];
	private paths = 0;

	constructor(seed: number) {
		this.random = seededRandom(seed);
	}

	below(limit: number): number {
		return Math.floor(this.random() * limit);
	}

	shuffled<T>(items: readonly T[]): T[] {
		const keyed = items.map((item) => ({ item, key: this.random() }));
		return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
	}

	words(count: number): string[] {
		const words = new Set<string>();
		while (words.size < count) words.add(this.vocabulary[this.below(this.vocabulary.length)] ?? "");
		return [...words];
	}

	/** As a model asks: four to twelve words, up to half of them wrong guesses, of which some are rare. */
	queryFrom(words: readonly string[]): string {
		const count = 4 + this.below(9);
		const wrong = Math.max(count - words.length, this.below(Math.floor(count / 2) + 1));
		const guesses = this.words(wrong).map((word) =>
			this.below(3) === 0 ? this.rareWords[this.below(this.rareWords.length)] : word,
		);
		return this.shuffled([...this.shuffled(words).slice(0, count - wrong), ...guesses]).join(" ");
	}

	background(): Step[] {
		return this.shuffled(this.files)
			.slice(0, BACKGROUND_FILES)
			.map((output) => call("read", { path: `src/file${++this.paths}` }, output));
	}

	private sentence(): string {
		return this.words(9).join(" ");
	}

	private sentences(least: number, most: number): string[] {
		return Array.from({ length: least + this.below(most - least + 1) }, () => this.sentence());
	}

	private log(lines: number): string[] {
		return Array.from({ length: lines }, () => this.logLines[this.below(this.logLines.length)] ?? "");
	}

	/** A real file, with this between two of its paragraphs. */
	private textWith(text: string): string {
		const paragraphs = (this.files[this.below(this.files.length)] ?? "").split("\n\n");
		return paragraphs.toSpliced(this.below(paragraphs.length), 0, text).join("\n\n");
	}

	private fileWith(text: string): Step[] {
		return [call("read", { path: `docs/file${++this.paths}` }, this.textWith(text))];
	}

	/** Each version rewrites a fifth of the lines, and all hold the words. Only one has the fact. */
	private versions(lines: string[], line: (value: string) => string, fact: string, fresh: () => string): string[] {
		const [place, withFact] = [this.below(lines.length), this.below(VERSIONS)];
		let current = lines;
		return Array.from({ length: VERSIONS }, (_, version) => {
			current = current.map((each) => (each && this.below(5) === 0 ? fresh() : each));
			return current.toSpliced(place, 0, line(version === withFact ? fact : `v${this.below(1e5)}`)).join("\n");
		});
	}

	readonly planters: Record<string, Planter> = {
		"A short error": (words, fact) => [
			call("bash", { command: `./run${++this.paths}.sh` }, `Error: ${words} (code ${fact})`, true),
		],
		"A line of a long file": (words, fact) => this.fileWith(`The ${words} is ${fact}.`),
		"The end of a list": (words, fact) =>
			this.fileWith(`${words}:\n\n- ${[...this.sentences(4, 15), fact].join("\n- ")}`),
		"The end of a code block": (words, fact) => {
			const body = Array.from({ length: 4 + this.below(20) }, () => `  const ${this.words(3).join(" = a.")};`);
			return this.fileWith(
				`\`\`\`js\n// ${words}\nfunction run() {\n${body.join("\n")}\n\n  return "${fact}";\n}\n\`\`\``,
			);
		},
		"A few paragraphs past the match": (words, fact) =>
			this.fileWith([`The ${words}.`, ...this.sentences(1, 6), `It is ${fact}.`].join("\n\n")),
		"A section with the words spread out": (words, fact) => {
			const lines = words.split(" ").map((word) => `${this.sentence()} ${word}.`);
			return this.fileWith(this.shuffled([...lines, ...this.sentences(0, 6), `It is ${fact}.`]).join("\n"));
		},
		"The head of a listing": (words, fact) => {
			const output = [`total ${fact}`, ...this.log(2 + this.below(8)), words, ...this.log(40)].join("\n");
			return [call("bash", { command: `./list${++this.paths}.sh` }, output)];
		},
		"The end of a user's message": (words, fact) => [
			{ kind: "user", text: [...this.sentences(5, 10), words, ...this.sentences(5, 14), fact].join(".\n\n") },
		],
		"A file with a source map": (words, fact) => {
			const [path, output] = [`dist/file${++this.paths}.js`, this.textWith(`// ${words}\nconst limit = "${fact}";`)];
			const map = JSON.stringify({ version: 3, sourcesContent: [output.replace(fact, "old")] });
			return [call("read", { path }, output), call("read", { path: `${path}.map` }, map)];
		},
		"The refusal of an edit": (words, fact) => {
			const edits = [{ oldText: [words, ...this.sentences(2, 20)].join("\n"), newText: this.sentence() }];
			return [call("edit", { path: `src/file${++this.paths}`, edits }, `Refused by the hook ${fact}.`, true)];
		},
		"The edit behind a refusal": (words, fact) => {
			const edits = [{ oldText: this.sentence(), newText: `${fact} ${this.sentence()}` }];
			return [call("edit", { path: `src/file${++this.paths}`, edits }, `Refused: ${words}.`, true)];
		},
		"One of five drafts of a long report": (words, fact) => {
			const lines = (this.prose[this.below(this.prose.length)] ?? "").split("\n").slice(0, 200);
			const path = `notes/draft${++this.paths}.md`;
			const fresh = (): string => this.sentence();
			const drafts = this.versions(lines, (value) => `We ${words} at ${value}.`, fact, fresh);
			return drafts.map((content) => call("write", { path, content }, `Wrote ${path}`));
		},
		"One of five runs": (words, fact) => {
			const fresh = (): string => this.log(1).join("");
			const command = `npm test -- suite${++this.paths}`;
			const runs = this.versions(this.log(60), (value) => `  ✖ ${words}: got ${value}`, fact, fresh);
			return runs.map((output) => call("bash", { command }, output, true));
		},
		"The last of twelve runs, which passed": (words, fact) => {
			const command = `npm test -- suite${++this.paths}`;
			const failure = (): string => this.log(40).toSpliced(this.below(40), 0, `  ✖ ${words}`).join("\n");
			const failed = Array.from({ length: RUNS - 1 }, () => call("bash", { command }, failure(), true));
			return [...failed, call("bash", { command }, [...this.log(40), `All passed in ${fact}.`].join("\n"))];
		},
	};
}

/** All of it is compacted. */
export function sessionOf(steps: readonly Step[]): SessionEntry[] {
	const session = SessionManager.inMemory("/project");
	const common = { api: "", provider: "", model: "", usage: emptyUsage(), timestamp: Date.now() };
	const reply = (...content: AssistantMessage["content"]): string =>
		session.appendMessage({ ...common, role: "assistant", stopReason: "stop", content });
	session.appendMessage({ role: "user", content: "Go.", timestamp: common.timestamp });
	for (const [at, step] of [...steps, { kind: "summary" as const, text: "Notes." }].entries()) {
		if (step.kind === "user") session.appendMessage({ role: "user", content: step.text, timestamp: common.timestamp });
		if (step.kind === "assistant") reply({ type: "text", text: step.text });
		if (step.kind === "summary") session.appendCompaction(step.text, reply(), 0);
		if (step.kind !== "call") continue;
		const { name, args, output, isError = false } = step;
		reply({ type: "toolCall", id: `call_${at}`, name, arguments: args as ToolCall["arguments"] });
		const content = [{ type: "text" as const, text: output }];
		session.appendMessage({
			...common,
			role: "toolResult",
			toolCallId: `call_${at}`,
			toolName: name,
			content,
			isError,
		});
	}
	markCompared(session);
	return session.getBranch();
}

export function recallCases(seed: number): { entries: SessionEntry[]; cases: RecallCase[] } {
	const generator = new Generator(seed);
	const groups = generator.background().map((step) => [step]);
	const cases: RecallCase[] = [];
	const topics: string[] = [];
	for (const [kind, plant] of Object.entries(generator.planters)) {
		for (let made = 0; made < CASES_OF_A_KIND; made++) {
			const [words, fact] = [generator.words(WORDS_NEAR_A_FACT), `zq${1000 + cases.length}x`];
			groups.push(plant(words.join(" "), fact));
			topics.push(`- ${words.join(" ")}`);
			cases.push({ kind, fact, query: generator.queryFrom(words) });
		}
	}
	// An older summary names a topic in the very words of its query, and leaves the fact out.
	for (let made = 0; made < SUMMARIES; made++) {
		groups.push([
			{
				kind: "summary",
				text: generator
					.shuffled(topics)
					.slice(0, topics.length / 2)
					.join("\n"),
			},
		]);
	}
	return { entries: sessionOf(generator.shuffled(groups).flat()), cases };
}
