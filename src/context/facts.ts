// All that a session holds against a model: what evidence each fact needs, and when it is tested again.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { isFailedReply, modelOfReply, promptTokens } from "../messages.ts";
import type { Host } from "../pi/host.ts";
import { nameOf } from "../pi/models.ts";
import { failureKindOf, windowNamedIn } from "../providers/errors.ts";
import { isKnownToApply, type ModelName, type RuleName, ruleNamedIn } from "../providers/rules.ts";
import { compactionOf, LESSON_ENTRY, type Lesson, lessonOf, readySummaryOf } from "../stored.ts";
import { formatTokens, plural } from "../text.ts";

interface Fact {
	/** How often it must be seen, with nothing between that speaks against it. */
	evidence: number;
	/** After this many compactions it is tested again. That number doubles each time it proves true. */
	compactions: number;
	/** For the report. `%` stands for the size. */
	text: string;
}

/** The names are stored. */
const FACTS = {
	alternatingRoles: { evidence: 1, compactions: Infinity, text: "needs user and assistant to take turns" },
	boundThinking: { evidence: 1, compactions: Infinity, text: "refuses thinking from before a compaction" },
	userDropsReasoning: { evidence: 2, compactions: 8, text: "drops its reasoning at each user message" },
	compactionDropsReasoning: { evidence: 2, compactions: 8, text: "" },
	ignoresInTurn: { evidence: 2, compactions: 4, text: "ignores a request for a summary in a tool result" },
	noCachedRoute: { evidence: 2, compactions: 4, text: "cannot write a summary from its prompt cache" },
	noSummaries: { evidence: 2, compactions: 4, text: "writes no usable summary" },
	oneAtATime: { evidence: 2, compactions: 4, text: "serves one request at a time" },
	smallWindow: { evidence: 2, compactions: 8, text: "has a window of %" },
	cutsPrompts: { evidence: 2, compactions: 8, text: "has a server that cuts prompts to %" },
} satisfies Record<string, Fact>;

export type FactName = keyof typeof FACTS;

/** Two lessons that are no facts. The first marks the next selection of the same model as ours, made to have Pi compact. */
export const OWN_SELECTION = "ownSelection";
export const FORGET_ALL = "forgetAll";

export const WINDOW_FACTS: readonly FactName[] = ["smallWindow", "cutsPrompts"];
/** A request that was served disproves a window if it was larger by this factor. */
const DISPROOF_FACTOR = 1.03;
/** The first reply may have been under way before the summary's request arrived. */
const REPLIES_BESIDE_SUMMARY = 2;

interface Evidence {
	seen: number;
	/** The fact holds while the branch has fewer compactions than this. */
	until: number;
	tokens: number;
}

export function storeLesson({ file }: Host, lesson: Omit<Lesson, "version">): void {
	if (!file.isContinuedElsewhere()) file.append(LESSON_ENTRY, lesson);
}

/** Folds the agent's errors and the stored lessons of a branch into what is known now. */
export class Facts {
	private readonly byModel = new Map<string, Map<FactName, Evidence>>();
	/** The models that have answered the agent while they wrote a summary. */
	private readonly servingTwo = new Set<string>();
	private replies: { model: string; sentAt: number; endedAt: number }[] = [];
	/** Each counts once a request has got through after it. */
	private compactions = 0;
	private isJustCompacted = false;
	private selected: string | undefined;
	private isOwnSelectionNext = false;

	get isEmpty(): boolean {
		return [...this.byModel.values()].every((facts) => facts.size === 0);
	}

	holds(model: ModelName | undefined, name: FactName): boolean {
		return this.compactions < (this.evidenceOf(model, name)?.until ?? 0);
	}

	/** It has been seen as often as it needs, whether or not it is due to be tested again. */
	isProven(model: ModelName | undefined, name: FactName): boolean {
		return (this.evidenceOf(model, name)?.seen ?? 0) >= FACTS[name].evidence;
	}

	/** It has been seen at all, and nothing has spoken against it since. */
	isSuspected(model: ModelName | undefined, name: FactName): boolean {
		return this.evidenceOf(model, name) !== undefined;
	}

	applies(model: ModelName, rule: RuleName): boolean {
		return this.holds(model, rule) || isKnownToApply(rule, model);
	}

	windowOf(model: Model<Api>): number {
		const sizes = WINDOW_FACTS.map(
			(name) => (this.holds(model, name) && this.evidenceOf(model, name)?.tokens) || Infinity,
		);
		return Math.min(model.contextWindow, ...sizes);
	}

	/** What holds now, in words. */
	describe(): string[] {
		return [...this.byModel].flatMap(([model, facts]) =>
			[...facts].flatMap(([name, { until, tokens }]) => {
				const left = until - this.compactions;
				const end = left < Infinity ? ` (tested again in ${plural(left, "compaction")})` : "";
				return left > 0 ? `${model} ${FACTS[name].text.replace("%", formatTokens(tokens))}${end}` : [];
			}),
		);
	}

	add(entry: SessionEntry): void {
		const [lesson, ready] = [lessonOf(entry), readySummaryOf(entry)];
		if (lesson) this.addLesson(lesson);
		if (entry.type === "model_change") this.addSelection(`${entry.provider}/${entry.modelId}`);
		if (entry.type === "message" && entry.message.role === "assistant") this.addReply(entry.message, entry.timestamp);
		if (compactionOf(entry)) [this.isJustCompacted, this.replies] = [true, []];
		if (!ready) return;
		const beside = this.replies.filter(
			({ model, sentAt, endedAt }) =>
				model === ready.model && sentAt >= ready.startedAt && endedAt <= ready.startedAt + ready.summaryMs,
		);
		if (beside.length >= REPLIES_BESIDE_SUMMARY) this.servingTwo.add(ready.model);
	}

	private evidenceOf(model: ModelName | undefined, name: FactName): Evidence | undefined {
		return model && this.byModel.get(nameOf(model))?.get(name);
	}

	private see(model: string, name: FactName, isCertain = false, tokens = 0): void {
		const facts = this.byModel.get(model) ?? new Map<FactName, Evidence>();
		const known = facts.get(name) ?? { seen: 0, until: 0, tokens: 0 };
		this.byModel.set(model, facts.set(name, known));
		if (tokens > 0) known.tokens = name === "cutsPrompts" ? Math.max(known.tokens, tokens) : tokens;
		if (this.compactions < known.until) return;
		const { evidence, compactions } = FACTS[name];
		known.seen = Math.max(known.seen + 1, isCertain ? evidence : 0);
		if (known.seen >= evidence) known.until = this.compactions + compactions * 2 ** (known.seen - evidence);
		// The refused request must get through, so even one such error decides the compaction that follows it.
		else if (name === "smallWindow") known.until = this.compactions + 1;
	}

	private addLesson({ version, model, lesson, isCertain, isDisproved, tokens }: Lesson): void {
		if (lesson === OWN_SELECTION) this.isOwnSelectionNext = true;
		if (lesson === FORGET_ALL) this.byModel.clear();
		if (!Object.hasOwn(FACTS, lesson)) return;
		const name = lesson as FactName;
		if (isDisproved) this.byModel.get(model)?.delete(name);
		// Before version 3 a lesson was stored once, and stood for the whole of the evidence.
		else if (isCertain || version < 3) this.see(model, name, true);
		else if (name !== "oneAtATime" || !this.servingTwo.has(model)) this.see(model, name, false, Number(tokens));
	}

	/** Selecting the same model again is how the user says that its server has changed. */
	private addSelection(model: string): void {
		const isAgain = model === this.selected;
		if (isAgain && !this.isOwnSelectionNext) for (const name of WINDOW_FACTS) this.byModel.get(model)?.delete(name);
		if (isAgain) this.isOwnSelectionNext = false;
		this.selected = model;
	}

	private addReply(reply: AssistantMessage, storedAt: string): void {
		const [model, error] = [modelOfReply(reply), reply.errorMessage ?? ""];
		if (isFailedReply(reply)) {
			const rule = ruleNamedIn(error);
			const window = failureKindOf(error) === "overflow" && windowNamedIn(error);
			if (rule) this.see(model, rule);
			if (window) this.see(model, "smallWindow", false, window);
			return;
		}
		if (this.isJustCompacted) this.compactions++;
		this.isJustCompacted = false;
		this.replies.push({ model, sentAt: reply.timestamp, endedAt: Date.parse(storedAt) });
		const facts = this.byModel.get(model);
		for (const name of WINDOW_FACTS) {
			if (promptTokens(reply.usage) > (facts?.get(name)?.tokens ?? Infinity) * DISPROOF_FACTOR) facts?.delete(name);
		}
	}
}
