// Folds a branch, entry by entry, into the size of the next request.
// Nothing else feeds it, so a resumed or forked session gives the same figures as a live one.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { CompactionEntry, SessionEntry } from "@earendil-works/pi-coding-agent";
import { charsOf, isBroken, modelOfReply, promptTokens } from "../messages.ts";
import { compactionRecordOf } from "../stored.ts";
import { sum } from "../values.ts";
import { ContextWindow, type EntryLookup, type Item } from "./context-window.ts";
import { FixedPrompt } from "./fixed-prompt.ts";
import { Lessons } from "./lessons.ts";
import { Overflows } from "./overflows.ts";
import { Pace } from "./pace.ts";
import { type Bulk, TokenRate } from "./rate.ts";
import { Rereading } from "./rereading.ts";

/** The last reply that came with usage. */
interface Anchor {
	item: Item;
	model: string;
	input: number;
	output: number;
	fixedChars: number;
	/** What context edits have since removed from the counted messages. */
	removed?: number;
}

/** Measurements that hold still from one compaction to the next. */
export interface Baseline {
	fixedTokens: number;
	/** The following are unknown before the first compaction. */
	summaryTokens?: number;
	summaryOutputTokens?: number;
	keptTokens?: number;
	tokensPerTurn?: number;
	readsCache?: boolean;
}

/** One cache miss is common after a pause. This many in a row mean that the provider is not caching. */
const CACHE_MISSES_TOLERATED = 3;

function bulkOf(items: readonly Item[]): Bulk {
	return { chars: sum(items, (item) => item.chars), messages: items.length };
}

export class ContextTracker {
	readonly context: ContextWindow;
	readonly fixed = new FixedPrompt();
	readonly rate = new TokenRate();
	readonly pace = new Pace();
	readonly lessons = new Lessons();
	readonly overflows = new Overflows();
	readonly rereading = new Rereading();
	lastReply: AssistantMessage | undefined;
	baseline: Baseline | undefined;
	private anchor: Anchor | undefined;
	/** The items that the anchor's usage does not cover: all of them, when there is no anchor. */
	private uncounted: Item[] = [];
	private sinceLastReply: Item[] = [];
	private repliesWithoutUsage = 0;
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
		const { anchor } = this;
		if (!anchor) return this.fixedTokens + this.tokensOf(this.uncounted);
		const promptChange = (this.fixed.chars - anchor.fixedChars) * this.rate.tokensPerChar;
		const counted = anchor.input + anchor.output - (anchor.removed ?? 0);
		return Math.max(1, counted + promptChange + this.tokensOf(this.uncounted));
	}

	/** One reply without usage is a glitch; more mean that the provider reports none. */
	get isEstimate(): boolean {
		return !this.anchor || this.anchor.removed !== undefined || this.repliesWithoutUsage > 1;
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
		const counted = message.role === "assistant" ? promptTokens(message.usage) + message.usage.output : 0;
		return Math.max(counted, this.tokens + this.tokensOfItem({ id: "", message, chars: charsOf(message) }));
	}

	tokensOfItem(item: Item): number {
		return item.measured ?? (item.chars === 0 ? 0 : this.rate.tokens({ chars: item.chars, messages: 1 }));
	}

	tokensOf(items: readonly Item[]): number {
		return sum(items, (item) => this.tokensOfItem(item));
	}

	add(entry: SessionEntry): void {
		if (entry.type === "message" && entry.message.role === "system") this.fixed.update(entry.message);
		this.lessons.add(entry);
		this.overflows.add(entry);
		const { items: before, compaction: earlier } = this.context;
		const added = this.context.add(entry);
		const { compaction } = this.context;
		if (compaction && compaction !== earlier) this.countCompaction(compaction, before);
		else if (added === "reshaped") this.countEdit(before);
		else for (const item of added) this.countItem(item);
	}

	private countItem(item: Item): void {
		const { message } = item;
		this.rereading.count(message, this.tokensOfItem(item));
		if (message.role === "user") this.pace.interrupt();
		if (message.role === "assistant" && !isBroken(message)) {
			this.countReply(item, message);
		} else if (item.chars > 0) {
			this.uncounted.push(item);
			this.sinceLastReply.push(item);
		}
	}

	private countReply(item: Item, reply: AssistantMessage): void {
		const input = promptTokens(reply.usage);
		if (input > 0) {
			const model = modelOfReply(reply);
			if (!this.anchor) this.measureWhole(input);
			else if (this.anchor.model === model) this.measureStep(this.anchor, input);
			this.anchor = { item, model, input, output: reply.usage.output, fixedChars: this.fixed.chars };
			this.uncounted = [];
			this.repliesWithoutUsage = 0;
			this.repliesWithoutCache = reply.usage.cacheRead > 0 ? 0 : this.repliesWithoutCache + 1;
		} else {
			this.uncounted.push(item);
			this.repliesWithoutUsage++;
		}
		this.pace.countTurn(reply, this.tokensOf(this.sinceLastReply));
		this.sinceLastReply = [item];
		this.lastReply = reply;
		this.baseline ??= { fixedTokens: this.fixedTokens };
	}

	/** The first reply of a session, or after a compaction: what the messages do not explain is the fixed prompt. */
	private measureWhole(input: number): void {
		if (!this.fixed.isMeasured) {
			const { chars, messages } = bulkOf(this.uncounted);
			this.rate.learn({ chars: chars + this.fixed.chars, messages: messages + 1 }, input);
		}
		const messageTokens = this.tokensOf(this.uncounted);
		const proportional = (input * this.fixedTokens) / Math.max(1, this.fixedTokens + messageTokens);
		const unexplained = input - messageTokens;
		const isCredible = this.fixed.isMeasured && unexplained > this.fixedTokens / 2;
		this.fixed.measure(isCredible ? unexplained : proportional);
	}

	/** Two requests in a row differ by the reply and the messages between them, which gives their true size. */
	private measureStep(anchor: Anchor, input: number): void {
		if (anchor.removed !== undefined || anchor.fixedChars !== this.fixed.chars) return;
		const growth = input - anchor.input;
		const added = growth - anchor.output;
		const estimate = this.tokensOf(this.uncounted);
		// Where the provider drops its own thinking from later requests, the reply's output overstates it.
		const isOutputKept = added > estimate / 4;
		const items = isOutputKept ? this.uncounted : [anchor.item, ...this.uncounted];
		const scale = (isOutputKept ? added : growth) / this.tokensOf(items);
		if (isOutputKept) anchor.item.measured = anchor.output;
		if (scale > 1 / 8 && scale < 8) for (const item of items) item.measured = this.tokensOfItem(item) * scale;
		this.rate.learn(bulkOf(this.uncounted), added);
	}

	private countEdit(before: readonly Item[]): void {
		const now = new Set(this.context.items);
		const uncounted = new Set(this.uncounted);
		const counted = new Set(before.filter((item) => !uncounted.has(item)));
		const removed = this.tokensOf([...counted].filter((item) => !now.has(item)));
		if (this.anchor && removed > 0) this.anchor.removed = (this.anchor.removed ?? 0) + removed;
		this.uncounted = this.context.items.filter((item) => !counted.has(item));
	}

	private countCompaction(entry: CompactionEntry, before: readonly Item[]): void {
		this.overflows.countCompaction();
		this.rereading.countCompaction(before, this.context.items);
		this.anchor = undefined;
		this.uncounted = [...this.context.items];
		this.pace.countCompaction(compactionRecordOf(entry)?.summaryMs);
		this.baseline = {
			fixedTokens: this.fixedTokens,
			summaryTokens: this.summaryTokens,
			summaryOutputTokens: entry.usage?.output || undefined,
			keptTokens: this.tokensOf(this.uncounted.slice(1)),
			tokensPerTurn: this.pace.tokensPerTurn.value,
			readsCache: this.readsCache,
		};
	}
}
