// What a session holds against a model. A fact lasts until `reset`, or until it is tested again.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { isFailedReply, modelOfReply, nameOf, promptTokens } from "../messages.ts";
import { failureKindOf, windowNamedIn } from "../providers/errors.ts";
import { isKnownToApply, type ModelName, type RuleName, ruleNamedIn, textOfRule } from "../providers/rules.ts";
import { formatTokens, plural } from "../text.ts";
import { type RecordData, recordOf } from "./records.ts";

/** These go by a symptom, which must be seen twice. The names are stored, and `%` stands for a size. */
const SYMPTOMS = {
	ignoresInTurn: "ignores a request for a summary in a tool result",
	noCachedRoute: "cannot write a summary from its prompt cache",
	noSummaries: "writes no usable summary",
	oneAtATime: "serves one request at a time",
	smallWindow: "has a window of %",
	cutsPrompts: "has a server that cuts prompts to %",
};
const SIGHTINGS_NEEDED = 2;
const RETEST_AFTER_COMPACTIONS = 8;

/** A provider's rule needs only the error that names it, and is not tested again. */
export type FactName = keyof typeof SYMPTOMS | RuleName;

/** The lesson that `reset` stores. */
export const FORGET_ALL = "forgetAll";
const WINDOW_FACTS = ["smallWindow", "cutsPrompts"] as const;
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

export class Facts {
	private readonly byModel = new Map<string, Map<string, Evidence>>();
	/** The models that have answered the agent while they wrote a summary. */
	private readonly servingTwo = new Set<string>();
	private replies: { model: string; sentAt: number; endedAt: number }[] = [];
	/** Each counts once a request has got through after it. */
	private compactions = 0;
	private isJustCompacted = false;

	get isEmpty(): boolean {
		return [...this.byModel.values()].every((facts) => facts.size === 0);
	}

	holds(model: ModelName | undefined, name: FactName): boolean {
		return this.compactions < (this.evidenceOf(model, name)?.until ?? 0);
	}

	/** How often it has been seen, with nothing since that speaks against it. */
	sightings(model: ModelName | undefined, name: FactName): number {
		return this.evidenceOf(model, name)?.seen ?? 0;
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
	inWords(): string[] {
		return [...this.byModel].flatMap(([model, facts]) =>
			[...facts].flatMap(([name, { until, tokens }]) => {
				const left = until - this.compactions;
				const text = textOfRule(name) ?? SYMPTOMS[name as keyof typeof SYMPTOMS].replace("%", formatTokens(tokens));
				const end = left < Infinity ? ` (tested again in ${plural(left, "compaction")})` : "";
				return left > 0 ? `${model} ${text}${end}` : [];
			}),
		);
	}

	add(entry: SessionEntry): void {
		const record = recordOf(entry);
		if (entry.type === "message" && entry.message.role === "assistant") this.addReply(entry.message, entry.timestamp);
		if (record?.name === "lesson") this.addLesson(record);
		if (record?.name === "compaction") {
			this.isJustCompacted = true;
			this.replies = [];
		}
		if (record?.name !== "ready") return;
		const { model, startedAt, summaryMs } = record;
		const beside = this.replies.filter(
			(each) => each.model === model && each.sentAt >= startedAt && each.endedAt <= startedAt + summaryMs,
		);
		if (beside.length >= REPLIES_BESIDE_SUMMARY) this.servingTwo.add(model);
	}

	private evidenceOf(model: ModelName | undefined, name: FactName): Evidence | undefined {
		return model && this.byModel.size > 0 ? this.byModel.get(nameOf(model))?.get(name) : undefined;
	}

	private see(model: string, name: string, isCertain = false, tokens = 0): void {
		const facts = this.byModel.get(model) ?? new Map<string, Evidence>();
		const known = facts.get(name) ?? { seen: 0, until: 0, tokens: 0 };
		this.byModel.set(model, facts.set(name, known));
		if (tokens > 0) known.tokens = name === "cutsPrompts" ? Math.max(known.tokens, tokens) : tokens;
		if (this.compactions < known.until) return;
		known.seen = Math.max(known.seen + 1, isCertain ? SIGHTINGS_NEEDED : 0);
		if (textOfRule(name)) known.until = Infinity;
		else if (known.seen >= SIGHTINGS_NEEDED) known.until = this.compactions + RETEST_AFTER_COMPACTIONS;
		// The refused request must get through, so even one such error decides the compaction that follows it.
		else if (name === "smallWindow") known.until = this.compactions + 1;
	}

	private addLesson({ model, lesson, isCertain, isDisproved, tokens }: RecordData<"lesson">): void {
		const isKnown = Object.hasOwn(SYMPTOMS, lesson) || textOfRule(lesson) !== undefined;
		// Such a model's 429 is about tokens a minute.
		const isRuledOut = lesson === "oneAtATime" && !isCertain && this.servingTwo.has(model);
		if (lesson === FORGET_ALL) this.byModel.clear();
		else if (isDisproved) this.byModel.get(model)?.delete(lesson);
		else if (isKnown && !isRuledOut) this.see(model, lesson, isCertain, tokens);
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
		this.compactions += Number(this.isJustCompacted);
		this.isJustCompacted = false;
		this.replies.push({ model, sentAt: reply.timestamp, endedAt: Date.parse(storedAt) });
		const facts = this.byModel.get(model);
		for (const name of WINDOW_FACTS) {
			if (promptTokens(reply.usage) > (facts?.get(name)?.tokens ?? Infinity) * DISPROOF_FACTOR) facts?.delete(name);
		}
	}
}
