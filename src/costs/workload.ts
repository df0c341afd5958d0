// The work that a session did, with what compaction did to it taken out. It goes by the usage that Pi stored.
import { type Api, type AssistantMessage, calculateCost, type Model, type Usage } from "@earendil-works/pi-ai";
import { type SessionEntry, sessionEntryToContextMessages } from "@earendil-works/pi-coding-agent";
import { type Compaction, recordOf } from "../log/records.ts";
import { Summaries } from "../log/summaries.ts";
import { CHARS_PER_TOKEN, charsOf, emptyUsage, isFailedReply, modelOfReply, promptTokens } from "../messages.ts";
import { cacheLifeMs } from "../providers/hosts.ts";
import { clamp, sum } from "../values.ts";
import { NOTES_MS_PER_CHAR, notesCharsAt, type SessionStats } from "./model.ts";
import { Rereading, TYPICAL_REREADING } from "./rereading.ts";

export interface Bill {
	dollars: number;
	/** All that was sent and written. */
	tokens: number;
	compactions: number;
}

/** One request. */
export interface Turn {
	model: Model<Api>;
	sentAt: number;
	/** In tokens, since the request before. */
	growth: number;
	/** The same in a transcript, which cuts tool results short. */
	transcript: number;
	/** The part that the user wrote. */
	userTokens: number;
	output: number;
	/** How the provider billed what was new: as plain input without or with a cache, or as a write to one. */
	billing: "uncached" | "input" | "write" | "longWrite";
	isCold: boolean;
	/** A pause had outlasted the cache. A provider may also miss it at random, or have none. */
	isAfterBreak: boolean;
	/** It shapes the context but is not billed, as when a fork has copied it from another session. */
	isLeftOut: boolean;
}

export interface Workload {
	/** What really happened, at list prices. */
	bill: Bill;
	/** The part of that on models that Pi no longer lists, at the cost that was recorded. It has no turns. */
	unlisted: Bill & { models: Set<string> };
	turns: Turn[];
	fixedTokens: number;
	/** How long the model took for each character of notes that we asked for, or else what is typical. */
	notesMsPerChar: number;
	/** For each compaction. */
	reread: { tokens: number; turns: number };
}

export type ModelLookup = (provider: string, id: string) => Model<Api> | undefined;

const MAX_FIXED_TOKENS = 40_000;
/** As Pi cuts a result in its transcript. */
const RESULT_CHARS_IN_PI = 2000;

function billingOf({ cacheRead, cacheWrite, cacheWrite1h }: Usage): Turn["billing"] {
	if (cacheWrite > 0) return cacheWrite1h ? "longWrite" : "write";
	return cacheRead > 0 ? "input" : "uncached";
}

export function addToBill(bill: Bill, model: Model<Api>, tokens: Partial<Usage>): void {
	const usage = { ...emptyUsage(), ...tokens, cost: emptyUsage().cost };
	bill.dollars += calculateCost(model, usage).total;
	bill.tokens += promptTokens(usage) + usage.output;
}

/** Takes a session entry by entry and keeps no messages, so that a file of any size can be read. */
export class WorkloadReader {
	private readonly modelOf: ModelLookup;
	private readonly turns: Turn[] = [];
	private readonly bill: Bill = { dollars: 0, tokens: 0, compactions: 0 };
	private readonly unlisted = { dollars: 0, tokens: 0, compactions: 0, models: new Set<string>() };
	/** That of the last reply, if Pi lists it. */
	private model: Model<Api> | undefined;
	private readonly notes = { ms: 0, chars: 0 };
	private readonly summaries = new Summaries();
	private readonly rereading = new Rereading<string>();
	/** Of the entries since the last cut. */
	private ids: string[] = [];
	/** What has come since the last reply. `reread` is the part that the agent fetched again. */
	private since = { tokens: 0, reread: 0, isCompacted: false, isRenewed: false };
	private next = { growth: 0, transcript: 0, userTokens: 0 };
	private last: { prompt: number; output: number; sentAt: number } | undefined;
	private fixedTokens = 0;
	private hasCache = false;
	private isLong = false;

	constructor(modelOf: ModelLookup) {
		this.modelOf = modelOf;
	}

	get workload(): Workload {
		const { bill, unlisted, turns, fixedTokens, notes } = this;
		const notesMsPerChar = notes.chars > 0 ? notes.ms / notes.chars : NOTES_MS_PER_CHAR;
		const reread = this.rereading.perCompaction ?? TYPICAL_REREADING;
		return { bill, unlisted, turns, fixedTokens, notesMsPerChar, reread };
	}

	add(entry: SessionEntry): void {
		const [record, compaction, lastTurn] = [recordOf(entry), this.summaries.add(entry), this.turns.at(-1)];
		this.ids.push(entry.id);
		if (compaction) this.addCompaction(compaction);
		if (record?.name === "ready" && record.route === "cached") this.since.isRenewed = true;
		if (this.last && "usage" in entry && entry.usage)
			this.pay(entry.type === "usage" ? this.modelOf(entry.provider, entry.model) : this.model, entry.usage);
		if (lastTurn && this.model && this.last && entry.type === "usage" && entry.kind === "cache_warm") {
			this.last.sentAt = Date.parse(entry.timestamp);
			const nothingNew = { growth: 0, transcript: 0, userTokens: 0, isCold: false, isAfterBreak: false };
			this.turns.push({ ...lastTurn, ...nothingNew, sentAt: this.last.sentAt, output: entry.usage.output });
		}
		const [message] = entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry);
		if (!message || message.role === "system" || isFailedReply(message)) return;
		const tokens = charsOf(message) / CHARS_PER_TOKEN;
		const isReread = this.rereading.add(entry.id, message, tokens);
		if (message.role === "assistant") {
			if (promptTokens(message.usage) > 0) this.addReply(message);
		} else {
			this.since.tokens += tokens;
		}
		if (isReread) this.since.reread += tokens;
		else
			this.next.transcript +=
				message.role === "toolResult" ? Math.min(tokens, RESULT_CHARS_IN_PI / CHARS_PER_TOKEN) : tokens;
		if (message.role === "user") this.next.userTokens += tokens;
	}

	private pay(model: Model<Api> | undefined, usage: Usage): void {
		if (model) {
			addToBill(this.bill, model, usage);
			return;
		}
		for (const bill of [this.bill, this.unlisted]) {
			bill.dollars += usage.cost?.total ?? 0;
			bill.tokens += promptTokens(usage) + usage.output;
		}
	}

	private addCompaction({ entry, own }: Compaction): void {
		const from = this.ids.indexOf(entry.firstKeptEntryId);
		this.ids = from < 0 ? [] : this.ids.slice(from);
		this.since.isCompacted = true;
		if (own?.revision) return;
		if (own?.atTrigger && own.route !== "digest") {
			this.notes.ms += own.summaryMs;
			this.notes.chars += notesCharsAt(own.atTrigger);
		}
		this.bill.compactions++;
		if (this.last && !this.model) this.unlisted.compactions++;
		const kept = new Set(this.ids);
		this.rereading.compact((id) => kept.has(id));
	}

	private addReply(reply: AssistantMessage): void {
		const { usage, timestamp: sentAt } = reply;
		const { last, since, next } = this;
		const [model, prompt] = [this.modelOf(reply.provider, reply.model), promptTokens(usage)];
		// The first prompt may hold history that the file lacks, as in a session brought over from another agent.
		if (!last) this.fixedTokens = clamp(prompt - since.tokens, prompt / 10, MAX_FIXED_TOKENS);
		this.fixedTokens = Math.min(this.fixedTokens, prompt);
		// A host whose compaction the file does not record shows it by a prompt that has halved.
		const isCompacted = since.isCompacted || prompt < (last?.prompt ?? 0) / 2;
		next.growth += (last && isCompacted ? last.output + since.tokens : prompt - (last?.prompt ?? 0)) - since.reread;
		if (usage.cacheRead > 0) this.hasCache = true;
		if (usage.cacheWrite > 0) this.isLong = Boolean(usage.cacheWrite1h);
		this.model = model;
		this.pay(model, usage);
		if (!model) this.unlisted.models.add(modelOfReply(reply));
		else {
			const isLate = sentAt - (last?.sentAt ?? 0) > cacheLifeMs(model, this.isLong ? "long" : "short");
			// A compaction misses the cache anyway, and a summary request renews it, so there the clock has to tell.
			const isCold =
				isCompacted || since.isRenewed ? isLate || !this.hasCache : usage.cacheRead < (last?.prompt ?? 0) / 2;
			// A turn that only brought back what a compaction had removed is no part of the work.
			if (since.reread === 0 || since.reread < since.tokens || isCold) {
				const isAfterBreak = isCold && isLate && this.hasCache;
				this.turns.push({
					...next,
					model,
					sentAt,
					output: usage.output,
					billing: billingOf(usage),
					isCold,
					isAfterBreak,
					isLeftOut: false,
				});
				this.next = { growth: 0, transcript: 0, userTokens: 0 };
			}
		}
		this.since = { tokens: 0, reread: 0, isCompacted: false, isRenewed: false };
		this.last = { prompt, output: usage.output, sentAt };
	}
}

export function workloadOf(entries: readonly SessionEntry[], modelOf: ModelLookup): Workload {
	const reader = new WorkloadReader(modelOf);
	for (const entry of entries) reader.add(entry);
	return reader.workload;
}

/** The figures that `auto` goes by, over the whole session. */
export function sessionStatsOf({ turns, fixedTokens, reread }: Workload): SessionStats {
	return {
		fixedTokens,
		tokensPerTurn: Math.max(0, sum(turns, ({ growth }) => growth) - fixedTokens) / turns.length,
		userTokens: sum(turns, ({ userTokens }) => userTokens),
		rereadTokens: reread.tokens,
		readsCache: turns.some(({ billing }) => billing !== "uncached"),
	};
}
