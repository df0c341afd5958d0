// The work that a session did, with what compaction did to it taken out. It goes by the usage that Pi stored.
import { type Api, type AssistantMessage, calculateCost, type Model, type Usage } from "@earendil-works/pi-ai";
import {
	type CompactionEntry,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import type { ContextItem } from "../context/context-window.ts";
import { Rereading, TYPICAL_REREAD_TOKENS } from "../context/rereading.ts";
import { charsOf, isFailedReply, promptTokens, toolCallsOf } from "../messages.ts";
import { cacheLifeMs } from "../providers/hosts.ts";
import { compactionOf, compactionRecordOf, readySummaryOf, revisionOf, summaryUsageOf } from "../stored.ts";
import { NOTES_CHARS_PER_TOKEN, NOTES_MS_PER_CHAR, notesTokensAt } from "../summary/notes.ts";
import { MIN_RESULT_CHARS } from "../summary/transcript.ts";
import { clamp } from "../values.ts";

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
	/** A fork has copied it from another session. */
	isInherited: boolean;
}

export interface Workload {
	/** What really happened, at today's prices. */
	bill: Bill;
	turns: Turn[];
	fixedTokens: number;
	/** For each compaction. */
	reread: { tokens: number; turns: number };
	/** How long the model's notes are, as a share of what we ask for. */
	notesShare: number;
	/** How long they take, for each token that we ask for. */
	notesMsPerToken: number;
}

export type ModelLookup = (provider: string, id: string) => Model<Api> | undefined;

/** For the little that usage does not cover. */
const CHARS_PER_TOKEN = 3.3;
const MAX_FIXED_TOKENS = 40_000;
const TYPICAL_REREAD_TURNS = 3;

function billingOf({ cacheRead, cacheWrite, cacheWrite1h }: Usage): Turn["billing"] {
	if (cacheWrite > 0) return cacheWrite1h ? "longWrite" : "write";
	return cacheRead > 0 ? "input" : "uncached";
}

export function addToBill(bill: Bill, model: Model<Api>, tokens: Partial<Usage>): void {
	const { input = 0, output = 0, cacheRead = 0, cacheWrite = 0, cacheWrite1h } = tokens;
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
	const usage = { input, output, cacheRead, cacheWrite, cacheWrite1h, totalTokens: 0, cost };
	bill.dollars += calculateCost(model, usage).total;
	bill.tokens += promptTokens(usage) + usage.output;
}

/** Takes a session entry by entry and keeps no text but tool calls, so that a file of any size can be read. */
export class WorkloadReader {
	private readonly modelOf: ModelLookup;
	private readonly turns: Turn[] = [];
	private readonly bill: Bill = { dollars: 0, tokens: 0, compactions: 0 };
	private readonly rereading = new Rereading();
	/** An item for each entry since the last cut. Only a reply's has content: its calls. */
	private items: ContextItem[] = [];
	/** What has come since the last reply. `removed` is what the agent fetched again. */
	private since = { tokens: 0, removed: 0, isCompacted: false, isRenewed: false };
	private next = { growth: 0, transcript: 0, userTokens: 0 };
	private last: { prompt: number; output: number; sentAt: number } | undefined;
	private lastSummaryId: string | undefined;
	private readonly notes = { written: 0, asked: 0, ms: 0 };
	private fixedTokens = 0;
	private hasCache = false;
	private isLong = false;

	constructor(modelOf: ModelLookup) {
		this.modelOf = modelOf;
	}

	get workload(): Workload {
		const { bill, turns, fixedTokens, notes } = this;
		const { total, perCompaction } = this.rereading;
		const reread =
			perCompaction === undefined
				? { tokens: TYPICAL_REREAD_TOKENS, turns: TYPICAL_REREAD_TURNS }
				: { tokens: perCompaction, turns: total.turns / total.compactions };
		const notesShare = notes.asked > 0 ? notes.written / notes.asked : 1;
		const notesMsPerToken = notes.asked > 0 ? notes.ms / notes.asked : NOTES_MS_PER_CHAR * NOTES_CHARS_PER_TOKEN;
		return { bill, turns, fixedTokens, reread, notesShare, notesMsPerToken };
	}

	add(entry: SessionEntry): void {
		const [compaction, lastTurn] = [compactionOf(entry), this.turns.at(-1)];
		const [message] = compaction ? [] : sessionEntryToContextMessages(entry);
		const content = message ? toolCallsOf(message) : [];
		this.items.push({ id: entry.id, chars: 0, message: { role: "assistant", content } as AssistantMessage });
		if (compaction) this.addCompaction(compaction, entry.type === "compaction");
		if (readySummaryOf(entry)?.route === "cached") this.since.isRenewed = true;
		if (lastTurn && "usage" in entry && entry.usage) {
			const model = (entry.type === "usage" && this.modelOf(entry.provider, entry.model)) || lastTurn.model;
			addToBill(this.bill, model, entry.usage);
		}
		if (lastTurn && this.last && entry.type === "usage" && entry.kind === "cache_warm") {
			this.last.sentAt = Date.parse(entry.timestamp);
			const nothingNew = { growth: 0, transcript: 0, userTokens: 0 };
			this.turns.push({
				...lastTurn,
				...nothingNew,
				sentAt: this.last.sentAt,
				output: entry.usage.output,
				isCold: false,
				isAfterBreak: false,
			});
		}
		if (!message || message.role === "system") return;
		if (message.role === "assistant") {
			if (!isFailedReply(message) && promptTokens(message.usage) > 0) this.addReply(message);
			return;
		}
		const [tokens, before] = [charsOf(message) / CHARS_PER_TOKEN, this.rereading.total.tokens];
		this.rereading.count(message, tokens);
		this.since.tokens += tokens;
		if (this.rereading.total.tokens > before) this.since.removed += tokens;
		else
			this.next.transcript +=
				message.role === "toolResult" ? Math.min(tokens, MIN_RESULT_CHARS / CHARS_PER_TOKEN) : tokens;
		if (message.role === "user") this.next.userTokens += tokens;
	}

	private addCompaction(compaction: CompactionEntry, isStored: boolean): void {
		const record = compactionRecordOf(compaction);
		if (isStored && !revisionOf(compaction)) this.bill.compactions++;
		// A summary that was in use appears again when Pi stores it.
		if (record && record.summaryId === this.lastSummaryId) return;
		this.lastSummaryId = record?.summaryId;
		this.since.isCompacted = true;
		const from = this.items.findIndex(({ id }) => id === compaction.firstKeptEntryId);
		const kept = from < 0 ? [] : this.items.slice(from);
		if (!record?.revision) this.rereading.countCompaction(this.items, kept);
		this.items = kept;
		const written = record && summaryUsageOf(compaction)?.output;
		if (!written) return;
		this.notes.written += written;
		this.notes.ms += record.summaryMs;
		this.notes.asked += notesTokensAt(record.tokensBefore);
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
		next.growth += (last && isCompacted ? last.output + since.tokens : prompt - (last?.prompt ?? 0)) - since.removed;
		const rereadTurns = this.rereading.total.turns;
		this.rereading.count(reply, usage.output);
		if (usage.cacheRead > 0) this.hasCache = true;
		if (usage.cacheWrite > 0) this.isLong = Boolean(usage.cacheWrite1h);
		if (model) {
			addToBill(this.bill, model, usage);
			const isLate = sentAt - (last?.sentAt ?? 0) > cacheLifeMs(model, this.isLong ? "long" : "short");
			// A compaction misses the cache anyway, and a summary request renews it, so there the clock has to tell.
			const isCold =
				isCompacted || since.isRenewed ? isLate || !this.hasCache : usage.cacheRead < (last?.prompt ?? 0) / 2;
			if (this.rereading.total.turns === rereadTurns || isCold) {
				const { growth, transcript, userTokens } = next;
				this.turns.push({
					model,
					sentAt,
					growth,
					transcript,
					userTokens,
					output: usage.output,
					billing: billingOf(usage),
					isCold,
					isAfterBreak: isCold && isLate && this.hasCache,
					isInherited: false,
				});
				this.next = { growth: 0, transcript: 0, userTokens: 0 };
			}
		}
		this.next.transcript += charsOf(reply) / CHARS_PER_TOKEN;
		this.since = { tokens: 0, removed: 0, isCompacted: false, isRenewed: false };
		this.last = { prompt, output: usage.output, sentAt };
	}
}

export function workloadOf(entries: readonly SessionEntry[], modelOf: ModelLookup): Workload {
	const reader = new WorkloadReader(modelOf);
	for (const entry of entries) reader.add(entry);
	return reader.workload;
}
