// Folds a branch, entry by entry, into the size of the next request.
// Nothing else feeds it, so a resumed or forked session gives the same figures as a live one.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { CompactionEntry, SessionEntry } from "@earendil-works/pi-coding-agent";
import { RECALL_TOOL } from "../memory/recall/activation.ts";
import { charsOf, isExcludedFromContext, isFailedReply, modelOfReply, promptTokens } from "../messages.ts";
import { failureKindOf } from "../providers/errors.ts";
import { ruleNamedIn } from "../providers/rules.ts";
import {
	carriedSectionsOf,
	compactionOf,
	compactionRecordOf,
	isUnreadable,
	lessonOf,
	type ReadySummary,
	readyAfter,
	revisionOf,
	summaryUsageOf,
} from "../stored.ts";
import { sum } from "../values.ts";
import { CacheUse } from "./cache.ts";
import { type ContextItem, ContextWindow, type EntryLookup } from "./context-window.ts";
import { Facts } from "./facts.ts";
import { FixedPrompt } from "./fixed-prompt.ts";
import { OtherSummarisers } from "./other-summarisers.ts";
import { Pace } from "./pace.ts";
import { TokenRate } from "./rate.ts";
import { ReasoningTracker, type ReplyReasoning } from "./reasoning.ts";
import { Rereading } from "./rereading.ts";
import { addEstimates, EMPTY_ESTIMATE, estimateMessage, estimateText, type TokenEstimate } from "./token-estimate.ts";

/** The last reply that came with usage. */
interface LastUsage {
	model: string;
	input: number;
	output: number;
	fixed: TokenEstimate;
	/** What context edits have since removed from the counted messages. */
	removed?: number;
}

/** Measured at each compaction and fixed until the next, so that `auto` does not move the trigger every turn. */
export interface Baseline {
	fixedTokens: number;
	/** The following are unknown before the first compaction. */
	summaryTokens?: number;
	summaryOutputTokens?: number;
	keptTokens?: number;
	tokensPerTurn?: number;
	readsCache?: boolean;
	/** Unknown until a compaction has been followed by some work. */
	rereadTokens?: number;
}

/** One cache miss is common after a pause. This many in a row mean that the provider is not caching. */
const CACHE_MISSES_TOLERATED = 3;

/** A text estimate is never wrong by more than this factor. A larger gap to the usage has some other cause. */
const MAX_ESTIMATE_ERROR_FACTOR = 2;
/** The same for one turn's growth. It is looser, since a short message is mostly the provider's framing. */
const MAX_STEP_ERROR_FACTOR = 8;
/** Another model's tokenizer, or an error in what we know of its reasoning, may account for this much. */
const MAX_UNEXPLAINED_FACTOR = 1.25;

function estimateItem(item: ContextItem): TokenEstimate {
	item.estimate ??= estimateMessage(item.message, item.chars);
	return item.estimate;
}

function estimateItems(items: Iterable<ContextItem>): TokenEstimate {
	return [...items].reduce((total, item) => addEstimates(total, estimateItem(item)), EMPTY_ESTIMATE);
}

function reasoningIn(items: Iterable<ContextItem>): ReplyReasoning[] {
	return [...items].flatMap((item) => item.reasoning ?? []);
}

function isWithin(factor: number, ratio: number): boolean {
	return ratio > 1 / factor && ratio < factor;
}

export class ContextTracker {
	readonly context: ContextWindow;
	readonly fixed = new FixedPrompt();
	readonly rate = new TokenRate();
	readonly pace = new Pace();
	readonly facts = new Facts();
	readonly cacheUse = new CacheUse();
	readonly rereading = new Rereading();
	readonly summarisers = new OtherSummarisers();
	lastReply: AssistantMessage | undefined;
	/** A written summary that has been neither used nor dropped. */
	ready: ReadySummary | undefined;
	baseline: Baseline | undefined;
	/** How often a request has lost the recall tool since the last compaction. */
	recallRemovals = 0;
	/** The newest request did not fit, and nothing has been done about it. */
	hasOverflowed = false;
	/** When the start of the prompt last changed, by our doing or by the provider's word. */
	prefixChangedAt = 0;
	damage: "line" | "record" | undefined;
	private isEmpty = true;
	/** How much larger a request is that ignores the pending compaction. Negative after an undo. */
	private excessInPi = 0;
	private readonly reasoning = new ReasoningTracker();
	private lastUsage: LastUsage | undefined;
	/** The items that `lastUsage` does not cover: all of them, when there is none. */
	private uncounted = new Set<ContextItem>();
	private sinceLastReply: ContextItem[] = [];
	private repliesWithoutUsage = 0;
	/** The last reply's usage was a jump that the messages do not explain. */
	private hasJumped = false;
	/** The next reply's usage is that of a prompt which the server has cut. */
	private isNextUsageCut = false;
	private repliesWithoutCache = CACHE_MISSES_TOLERATED;

	constructor(lookup: EntryLookup) {
		this.context = new ContextWindow(lookup);
	}

	/** An empty tracker, for a caller that will add these entries one by one. */
	static forEntries(entries: readonly SessionEntry[]): ContextTracker {
		const byId = new Map(entries.map((entry) => [entry.id, entry]));
		return new ContextTracker((id) => byId.get(id));
	}

	get tokens(): number {
		const { lastUsage } = this;
		if (!lastUsage) return this.fixedTokens + this.tokensOf(this.uncounted);
		const promptChange = this.fixed.tokensSince(lastUsage.fixed, this.rate);
		const counted = lastUsage.input + lastUsage.output - (lastUsage.removed ?? 0) - this.reasoning.dropped;
		return Math.max(1, counted + promptChange + this.tokensOf(this.uncounted));
	}

	/** One reply without usage is a glitch; more mean that the provider reports none. */
	get isEstimate(): boolean {
		return !this.lastUsage || this.lastUsage.removed !== undefined || this.repliesWithoutUsage > 1;
	}

	get tokensSinceReply(): number {
		return this.tokensOf(this.sinceLastReply.slice(1));
	}

	get chars(): number {
		return this.fixed.estimate.chars + sum(this.context.items, ({ chars }) => chars);
	}

	get fixedTokens(): number {
		return this.fixed.tokens(this.rate);
	}

	/** The summary now in the context, with what it carries. */
	get summaryTokens(): number | undefined {
		const [first] = this.context.items;
		return first?.message.role === "compactionSummary" ? this.tokensOfItem(first) : undefined;
	}

	get readsCache(): boolean {
		return this.repliesWithoutCache < CACHE_MISSES_TOLERATED;
	}

	/** The size once this message has been added. */
	tokensWith(message: AgentMessage): number {
		const item = { id: "", message, chars: charsOf(message) };
		if (message.role !== "assistant" || isFailedReply(message)) return this.tokens + this.tokensOfItem(item);
		const input = promptTokens(message.usage);
		const whole = this.isBelievable(input) ? input + message.usage.output : this.tokens + this.tokensOfItem(item);
		return whole - this.reasoning.droppedAfter(message, this.reasoningOf(item, message));
	}

	/** What it adds to the next request. */
	tokensOfItem(item: ContextItem): number {
		return Math.max(0, (item.measured ?? this.rate.tokens(estimateItem(item))) - this.reasoning.unsent(item.reasoning));
	}

	/** The same once a compaction has kept it. */
	tokensIfKept(item: ContextItem): number {
		return Math.max(0, this.tokensOfItem(item) - this.reasoning.lostInCompaction(item.reasoning));
	}

	tokensOf(items: Iterable<ContextItem>): number {
		return sum(items, (item) => this.tokensOfItem(item));
	}

	add(entry: SessionEntry): void {
		if (isUnreadable(entry)) this.damage = "record";
		if (this.isEmpty && entry.parentId) this.damage = "line";
		this.isEmpty = false;
		const hadRecall = this.fixed.toolNames.has(RECALL_TOOL);
		if (entry.type === "message" && entry.message.role === "system") this.fixed.update(entry.message);
		const hasRecall = this.fixed.toolNames.has(RECALL_TOOL);
		if (hadRecall && !hasRecall) this.recallRemovals++;
		if (hadRecall !== hasRecall || compactionOf(entry) || carriedSectionsOf(entry))
			this.prefixChangedAt = Date.parse(entry.timestamp);
		if (entry.type === "message" && entry.message.role === "assistant") this.countError(entry.message, entry.timestamp);
		if (lessonOf(entry)?.lesson === "cutsPrompts") this.isNextUsageCut = true;
		this.ready = readyAfter(entry, this.ready);
		this.cacheUse.add(entry);
		this.summarisers.add(entry);
		this.facts.add(entry);
		if (entry.type === "model_change") {
			this.reasoning.select(`${entry.provider}/${entry.modelId}`);
			this.hasOverflowed = false;
		}
		const before = compactionOf(entry) && { items: this.context.items, tokens: this.tokens };
		const earlier = this.context.compaction;
		const { appended, rewritten } = this.context.add(entry);
		const { compaction, pendingCompaction } = this.context;
		if (appended) this.countItem(appended);
		if (rewritten) this.countEdit(rewritten.before, rewritten.after);
		if (!before) return;
		if (compaction && compaction !== earlier) this.countCompaction(compaction, before.items);
		this.excessInPi = pendingCompaction ? this.excessInPi + before.tokens - this.tokens : 0;
	}

	/**
	 * A request may have ignored the pending compaction: it was already out, or Pi ran without the extension.
	 * Its usage then says nothing of our next request, and shows by lying nearer to Pi's view than to ours.
	 */
	private isOfPiView(input: number): boolean {
		return this.excessInPi !== 0 && Math.abs(input - this.tokens - this.excessInPi) < Math.abs(input - this.tokens);
	}

	/** Some servers now and then report the sum over their inner calls, so a jump needs a second report. */
	private isJump(input: number): boolean {
		// The first request may hold a prompt that the session does not record.
		if (!this.lastReply || input <= this.tokens * MAX_UNEXPLAINED_FACTOR) return false;
		const guessed = this.tokensOf([...this.uncounted].filter(({ measured }) => measured === undefined));
		return input > this.tokens * MAX_UNEXPLAINED_FACTOR + guessed * (MAX_ESTIMATE_ERROR_FACTOR - 1);
	}

	private isBelievable(input: number): boolean {
		return input > 0 && !this.isNextUsageCut && !this.isOfPiView(input) && (this.hasJumped || !this.isJump(input));
	}

	private countError(reply: AssistantMessage, storedAt: string): void {
		const error = reply.errorMessage ?? "";
		if (!isFailedReply(reply)) this.hasOverflowed = false;
		else if (failureKindOf(error) === "overflow") this.hasOverflowed = true;
		if (ruleNamedIn(error) !== "boundThinking") return;
		this.prefixChangedAt = Date.parse(storedAt);
		this.reasoning.endAtCompaction(modelOfReply(reply));
	}

	private countItem(item: ContextItem): void {
		const { message } = item;
		this.rereading.count(message, this.tokensOfItem(item));
		if (message.role === "user") this.pace.interrupt();
		if (message.role === "assistant" && !isFailedReply(message)) {
			this.countReply(item, message);
		} else if (item.chars > 0) {
			this.uncounted.add(item);
			this.sinceLastReply.push(item);
		}
		if (!isExcludedFromContext(message)) this.reasoning.countMessage(message);
	}

	private reasoningOf(item: ContextItem, reply: AssistantMessage): ReplyReasoning | undefined {
		const texts = reply.content.map((block) => (block.type === "thinking" ? block.thinking : ""));
		const thinking = this.rate.tokens(estimateText(texts.join("")));
		const whole = this.rate.tokens({ ...estimateItem(item), messages: 0 });
		return this.reasoning.reasoningOf(reply, Math.max(0, whole - thinking), thinking);
	}

	private countReply(item: ContextItem, reply: AssistantMessage): void {
		const [input, model] = [promptTokens(reply.usage), modelOfReply(reply)];
		this.reasoning.select(model);
		const isBelievable = this.isBelievable(input);
		[this.hasJumped, this.isNextUsageCut] = [!isBelievable && this.isJump(input), false];
		if (isBelievable) {
			const { output } = reply.usage;
			if (!this.fixed.isMeasured) this.measureFirst(input);
			else if (!this.lastUsage) this.measureCompacted(input);
			else if (this.lastUsage.model === model) this.measureStep(this.lastUsage, input);
			else this.measureSwitch(input);
			item.reasoning = this.reasoningOf(item, reply);
			item.measured = output || undefined;
			this.reasoning.count(reasoningIn(this.uncounted), output > 0 ? item.reasoning : undefined);
			this.lastUsage = { model, input, output, fixed: this.fixed.estimate };
			this.uncounted.clear();
			this.repliesWithoutUsage = 0;
			this.repliesWithoutCache = reply.usage.cacheRead > 0 ? 0 : this.repliesWithoutCache + 1;
		} else {
			item.reasoning = this.reasoningOf(item, reply);
			this.uncounted.add(item);
			this.repliesWithoutUsage++;
		}
		this.pace.countTurn(reply, this.tokensOf(this.sinceLastReply));
		this.sinceLastReply = [item];
		this.lastReply = reply;
		this.baseline ??= { fixedTokens: this.fixedTokens };
	}

	private rescale(items: Iterable<ContextItem>, scale: number): void {
		for (const item of items) item.measured = this.tokensOfItem(item) * scale + this.reasoning.unsent(item.reasoning);
	}

	/** Splits the first usage among prompt and messages. It may include a prompt that the session does not record. */
	private measureFirst(input: number): void {
		const estimate = addEstimates(this.fixed.estimate, estimateItems(this.uncounted));
		const messageTokens = this.tokensOf(this.uncounted);
		const scale = Math.min(MAX_ESTIMATE_ERROR_FACTOR, input / Math.max(1, this.fixedTokens + messageTokens));
		this.rescale(this.uncounted, scale);
		this.fixed.measure(Math.max(1, input - messageTokens * scale));
		if (isWithin(MAX_ESTIMATE_ERROR_FACTOR, scale)) this.rate.learn(estimate, input, input / 10);
	}

	/** The first usage after a compaction. Any error is put down to the messages never measured, such as the summary. */
	private measureCompacted(input: number): void {
		const guessed = [...this.uncounted].filter((item) => item.measured === undefined);
		const estimate = this.tokensOf(guessed);
		const rest = input - (this.tokens - estimate);
		const theirs = Math.min(Math.max(rest, estimate / MAX_ESTIMATE_ERROR_FACTOR), estimate * MAX_ESTIMATE_ERROR_FACTOR);
		// An extension may have shortened the kept messages. That must not shrink our figure for the system prompt.
		const least = Math.min(this.fixedTokens, this.rate.tokens(this.fixed.estimate));
		this.fixed.measure(Math.max(1, least, this.fixedTokens + rest - theirs));
		this.rescale(guessed, theirs / Math.max(1, estimate));
		if (theirs === rest) this.rate.learn(estimateItems(guessed), rest, input / 50);
	}

	/** Two requests in a row differ by the reply and the messages between them, which gives their true size. */
	private measureStep(lastUsage: LastUsage, input: number): void {
		if (lastUsage.removed !== undefined || lastUsage.fixed.chars !== this.fixed.estimate.chars) return;
		const growth = input - lastUsage.input - lastUsage.output;
		const estimate = this.tokensOf(this.uncounted);
		this.reasoning.learn(estimate - growth, estimate / 2 + 50);
		const { dropped } = this.reasoning;
		const added = growth + dropped;
		if (isWithin(MAX_STEP_ERROR_FACTOR, added / estimate)) this.rescale(this.uncounted, added / estimate);
		this.rate.learn(estimateItems(this.uncounted), added, dropped / 10);
	}

	/** Another tokenizer counts everything anew. */
	private measureSwitch(input: number): void {
		const scale = input / this.tokens;
		this.rate.resetConfidence();
		if (!isWithin(MAX_ESTIMATE_ERROR_FACTOR, scale)) return;
		this.fixed.measure(this.fixedTokens * scale);
		this.rescale(this.context.items.slice(0, -1), scale);
	}

	private countEdit(before: ContextItem | undefined, after: ContextItem | undefined): void {
		if (before && !this.uncounted.delete(before) && this.lastUsage) {
			// Reasoning that the provider had dropped already was not in the size, and must not return to it.
			const removed = this.tokensOfItem(before) + this.reasoning.forget(before.reasoning);
			if (removed > 0) this.lastUsage.removed = (this.lastUsage.removed ?? 0) + removed;
		}
		if (after) this.uncounted.add(after);
	}

	private countCompaction(entry: CompactionEntry, before: readonly ContextItem[]): void {
		const revision = revisionOf(entry);
		if (revision !== "edit") this.rereading.countCompaction(before, this.context.items);
		this.lastUsage = undefined;
		for (const item of before) this.reasoning.countCompaction(item.reasoning);
		this.uncounted = new Set(this.context.items);
		if (revision) return;
		this.recallRemovals = 0;
		this.hasOverflowed = false;
		const record = compactionRecordOf(entry);
		this.pace.countCompaction(record?.route === "digest" ? undefined : record?.summaryMs);
		this.baseline = {
			fixedTokens: this.fixedTokens,
			summaryTokens: this.summaryTokens,
			summaryOutputTokens: summaryUsageOf(entry)?.output || undefined,
			keptTokens: this.tokensOf(this.context.items.slice(1)),
			tokensPerTurn: this.pace.tokensPerTurn.value,
			readsCache: this.readsCache,
			rereadTokens: this.rereading.perCompaction,
		};
	}
}
