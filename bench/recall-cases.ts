// A compacted session of real text with facts planted in it, and a query for each.

import { type SessionEntry, SessionManager } from "@earendil-works/pi-coding-agent";
import { markCompared } from "../dev/compared.ts";
import { seededRandom } from "../dev/model/text.ts";
import { emptyUsage } from "../src/messages.ts";
import { code, logs } from "./corpora.ts";

export interface RecallCase {
	kind: string;
	query: string;
	/** It occurs once in the session, and never in the query. */
	fact: string;
}

interface Step {
	name: string;
	args: Record<string, string>;
	output: string;
}

/** Gives the steps that hold the fact. The query is made from `words`, which stand near it. */
type Planter = (words: string, fact: string) => Step[];

const CASES_OF_A_KIND = 20;
const WORDS_NEAR_A_FACT = 7;
const BACKGROUND_FILES = 150;
const VERSIONS = 5;
/** As much as Pi's `read` returns. */
const MAX_FILE_CHARS = 50_000;

class Generator {
	private readonly random: () => number;
	private readonly files = code().map((text) => text.slice(0, MAX_FILE_CHARS));
	private readonly prose = this.files.filter((text) => text.startsWith("#"));
	/** With repeats, so a word is drawn as often as real text has it, and most of a query is common in the session. */
	private readonly vocabulary = this.prose.join(" ").match(/\b[a-z]{4,12}\b/g) ?? [];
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

	/** Three to six words. In one query of three, one of those is wrong. */
	queryFrom(words: readonly string[]): string {
		const count = 3 + this.below(4);
		const wrong = count > 3 && this.below(9) < 4 ? 1 : 0;
		return this.shuffled([...this.shuffled(words).slice(0, count - wrong), ...this.words(wrong)]).join(" ");
	}

	background(): Step[] {
		return this.shuffled(this.files)
			.slice(0, BACKGROUND_FILES)
			.map((output) => ({ name: "read", args: { path: `src/file${++this.paths}` }, output }));
	}

	private sentence(): string {
		return this.words(9).join(" ");
	}

	/** A real file, with this between two of its paragraphs. */
	private fileWith(text: string): Step[] {
		const paragraphs = (this.files[this.below(this.files.length)] ?? "").split("\n\n");
		const output = paragraphs.toSpliced(this.below(paragraphs.length), 0, text).join("\n\n");
		return [{ name: "read", args: { path: `docs/file${++this.paths}` }, output }];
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
			{ name: "bash", args: { command: `./run${++this.paths}.sh` }, output: `Error: ${words} (code ${fact})` },
		],
		"A line of a long file": (words, fact) => this.fileWith(`The ${words} is ${fact}.`),
		"The end of a list": (words, fact) => {
			const items = Array.from({ length: 4 + this.below(12) }, () => `- ${this.sentence()}`);
			return this.fileWith(`${words}:\n\n${items.join("\n")}\n- ${fact}`);
		},
		"The end of a code block": (words, fact) => {
			const body = Array.from({ length: 4 + this.below(20) }, () => `  const ${this.words(3).join(" = a.")};`);
			return this.fileWith(
				`\`\`\`js\n// ${words}\nfunction run() {\n${body.join("\n")}\n\n  return "${fact}";\n}\n\`\`\``,
			);
		},
		"One of five drafts": (words, fact) => {
			const lines = (this.prose[this.below(this.prose.length)] ?? "").split("\n").slice(0, 80);
			const path = `notes/draft${++this.paths}.md`;
			const drafts = this.versions(
				lines,
				(value) => `We ${words} at ${value}.`,
				fact,
				() => this.sentence(),
			);
			return drafts.map((content) => ({ name: "write", args: { path, content }, output: `Wrote ${path}` }));
		},
		"One of five runs": (words, fact) => {
			const fresh = (): string => this.logLines[this.below(this.logLines.length)] ?? "";
			const command = `npm test -- suite${++this.paths}`;
			const runs = this.versions(
				Array.from({ length: 60 }, fresh),
				(value) => `  ✖ ${words}: got ${value}`,
				fact,
				fresh,
			);
			return runs.map((output) => ({ name: "bash", args: { command }, output }));
		},
	};
}

function sessionOf(steps: readonly Step[]): SessionEntry[] {
	const session = SessionManager.inMemory("/project");
	const common = { api: "", provider: "", model: "", usage: emptyUsage(), timestamp: Date.now() };
	session.appendMessage({ role: "user", content: "Go.", timestamp: common.timestamp });
	for (const [at, { name, args, output }] of steps.entries()) {
		const call = { type: "toolCall" as const, id: `call_${at}`, name, arguments: args };
		session.appendMessage({ ...common, role: "assistant", stopReason: "toolUse", content: [call] });
		const content = [{ type: "text" as const, text: output }];
		session.appendMessage({
			...common,
			role: "toolResult",
			toolCallId: call.id,
			toolName: name,
			content,
			isError: false,
		});
	}
	const kept = session.appendMessage({ ...common, role: "assistant", stopReason: "stop", content: [] });
	session.appendCompaction("Notes.", kept, 0);
	markCompared(session);
	return session.getBranch();
}

export function recallCases(seed: number): { entries: SessionEntry[]; cases: RecallCase[] } {
	const generator = new Generator(seed);
	const groups = generator.background().map((step) => [step]);
	const cases: RecallCase[] = [];
	for (const [kind, plant] of Object.entries(generator.planters)) {
		for (let made = 0; made < CASES_OF_A_KIND; made++) {
			const [words, fact] = [generator.words(WORDS_NEAR_A_FACT), `zq${1000 + cases.length}x`];
			groups.push(plant(words.join(" "), fact));
			cases.push({ kind, fact, query: generator.queryFrom(words) });
		}
	}
	return { entries: sessionOf(generator.shuffled(groups).flat()), cases };
}
