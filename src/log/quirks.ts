// What a model's errors have said about it on this branch. We learn nothing that an error does not state.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { isFailedReply, modelOfReply, nameOf, promptTokens } from "../messages.ts";
import { failureKindOf, windowNamedIn } from "../providers/errors.ts";
import { isKnownToApply, type ModelName, type RuleName, ruleNamedIn, textOfRule } from "../providers/rules.ts";
import { formatTokens, plural } from "../text.ts";
import { recordOf } from "./records.ts";

/** A provider's rule lasts. These two may be those of one back end or of one busy hour, so they are tested again. */
const PASSING_QUIRKS = {
	oneAtATime: () => "serves one request at a time",
	smallWindow: (tokens: number) => `has a window of ${formatTokens(tokens)}`,
};
const RETEST_AFTER_COMPACTIONS = 8;

/** The names are stored. */
export type QuirkName = keyof typeof PASSING_QUIRKS | RuleName;

/** What `reset` stores in the place of a quirk. */
export const FORGET_ALL = "forgetAll";
/** A request that was served disproves a window if it was larger by this factor. */
const DISPROOF_FACTOR = 1.03;

interface Quirk {
	/** It holds while the branch has fewer compactions than this. */
	until: number;
	/** Whether an error had stated it before. */
	isRepeated: boolean;
	tokens: number;
}

export class Quirks {
	private readonly byModel = new Map<string, Map<string, Quirk>>();
	/** Each counts once a request has got through after it. */
	private compactions = 0;
	private isJustCompacted = false;

	get isEmpty(): boolean {
		return [...this.byModel.values()].every((quirks) => quirks.size === 0);
	}

	/** The quirk, if the model has it now. */
	get(model: ModelName | undefined, name: QuirkName): Quirk | undefined {
		const quirk = model && this.byModel.size > 0 ? this.byModel.get(nameOf(model))?.get(name) : undefined;
		return quirk && this.compactions < quirk.until ? quirk : undefined;
	}

	applies(model: ModelName, rule: RuleName): boolean {
		return this.get(model, rule) !== undefined || isKnownToApply(rule, model);
	}

	/** 0 if neither the model nor an error names one. */
	windowOf(model: Model<Api>): number {
		const named = this.get(model, "smallWindow")?.tokens;
		return named ? Math.min(model.contextWindow || named, named) : model.contextWindow;
	}

	/** What holds now, in words. */
	inWords(): string[] {
		return [...this.byModel].flatMap(([model, quirks]) =>
			[...quirks].flatMap(([name, { until, tokens }]) => {
				const left = until - this.compactions;
				const text = textOfRule(name) ?? PASSING_QUIRKS[name as keyof typeof PASSING_QUIRKS](tokens);
				const end = left < Infinity ? ` (tested again in ${plural(left, "compaction")})` : "";
				return left > 0 ? `${model} ${text}${end}` : [];
			}),
		);
	}

	add(entry: SessionEntry): void {
		const record = recordOf(entry);
		if (entry.type === "message" && entry.message.role === "assistant") this.addReply(entry.message);
		if (record?.name === "compaction") this.isJustCompacted = true;
		if (record?.name !== "quirk") return;
		if (record.quirk === FORGET_ALL) this.byModel.clear();
		else if (record.quirk === "oneAtATime" || textOfRule(record.quirk)) this.observe(record.model, record.quirk);
	}

	private observe(model: string, name: string, tokens = 0): void {
		const quirks = this.byModel.get(model) ?? new Map<string, Quirk>();
		const known = quirks.get(name);
		this.byModel.set(model, quirks);
		if (known && this.compactions < known.until) {
			known.tokens = tokens;
			return;
		}
		// A router may send one request to a small back end. That decides the compaction that follows it, and no more.
		const life = name === "smallWindow" && !known ? 1 : RETEST_AFTER_COMPACTIONS;
		const until = textOfRule(name) ? Infinity : this.compactions + life;
		quirks.set(name, { until, isRepeated: known !== undefined, tokens });
	}

	private addReply(reply: AssistantMessage): void {
		const [model, error] = [modelOfReply(reply), reply.errorMessage ?? ""];
		if (isFailedReply(reply)) {
			const rule = ruleNamedIn(error);
			const window = failureKindOf(error) === "overflow" && windowNamedIn(error);
			if (rule) this.observe(model, rule);
			if (window) this.observe(model, "smallWindow", window);
			return;
		}
		this.compactions += Number(this.isJustCompacted);
		this.isJustCompacted = false;
		const quirks = this.byModel.get(model);
		if (promptTokens(reply.usage) > (quirks?.get("smallWindow")?.tokens ?? Infinity) * DISPROOF_FACTOR)
			quirks?.delete("smallWindow");
	}
}
