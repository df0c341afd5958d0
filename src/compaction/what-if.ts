// What the session would have cost at another trigger: arithmetic on its own usage.
import { type Api, type AssistantMessage, calculateCost, type Model, type Usage } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { TYPICAL_REREAD_TOKENS } from "../context/rereading.ts";
import { ContextTracker } from "../context/tracker.ts";
import { charsOf, promptTokens } from "../messages.ts";
import { cacheLifeMs } from "../providers/cache-life.ts";
import { compactionRecordOf, revisionOf, summaryUsageOf } from "../stored.ts";
import { sum } from "../values.ts";
import { MAX_HEAD_START_SHARE } from "./timing.ts";

export interface Bill {
	dollars: number;
	/** All that was sent and written. */
	tokens: number;
	compactions: number;
}

/** One request, with what compaction did to it taken out. */
interface Turn {
	model: Model<Api>;
	growth: number;
	/** The same in Pi's transcript, which cuts tool results short. */
	transcript: number;
	usage: Usage;
	isCold: boolean;
}

export interface Workload {
	bill: Bill;
	turns: Turn[];
	fixedTokens: number;
	/** For each compaction. */
	reread: { tokens: number; turns: number };
	summary: { written: number; carried: number };
}

export interface Policy {
	trigger: number;
	keepTokens: number;
	afterBreak: number;
	/** Pi writes from a transcript, and carries nothing. */
	isPi: boolean;
	isInBackground?: boolean;
}

const TYPICAL = { rereadTurns: 3, written: 1250, carried: 4000 };
const TRANSCRIPT_RESULT_CHARS = 2000;

function usageOf(entry: SessionEntry): Usage | undefined {
	if (entry.type === "message") return entry.message.role === "assistant" ? entry.message.usage : undefined;
	return "usage" in entry ? entry.usage : undefined;
}

function mean(values: readonly number[]): number | undefined {
	return values.length > 0 ? sum(values, (value) => value) / values.length : undefined;
}

export function workloadOf(
	branch: readonly SessionEntry[],
	modelOf: (reply: AssistantMessage) => Model<Api>,
): Workload {
	const tracker = ContextTracker.forEntries(branch);
	const { rereading, cacheUse } = tracker;
	const turns: Turn[] = [];
	const summaries: Workload["summary"][] = [];
	let [growth, transcript, lastPrompt, sentAt, isCompacted] = [0, 0, 0, 0, false];
	for (const entry of branch) {
		const [before, reread, { compaction }, { readAt }] = [
			tracker.tokens,
			{ ...rereading.total },
			tracker.context,
			cacheUse,
		];
		tracker.add(entry);
		const [message, last] = [entry.type === "message" ? entry.message : undefined, turns.at(-1)];
		if (last && entry.type === "usage" && entry.kind === "cache_warm") {
			turns.push({ ...last, growth: 0, transcript: 0, usage: entry.usage, isCold: false });
			sentAt = Date.parse(entry.timestamp);
		}
		if (tracker.context.compaction !== compaction) {
			const written =
				(tracker.context.compaction && summaryUsageOf(tracker.context.compaction)?.output) || TYPICAL.written;
			const record = tracker.context.compaction && compactionRecordOf(tracker.context.compaction);
			if (record && !record.revision)
				summaries.push({ written, carried: Math.max(0, (tracker.summaryTokens ?? 0) - written) });
			isCompacted = true;
		} else if (message?.role === "assistant" && message === tracker.lastReply && promptTokens(message.usage) > 0) {
			const { usage, timestamp } = message;
			const [model, prompt] = [modelOf(message), promptTokens(usage)];
			const isLate = timestamp - sentAt > cacheLifeMs(model, cacheUse.isLong ? "long" : "short");
			// A compaction misses the cache anyway, and a summary request renews it, so there the clock has to tell.
			const isCold = isCompacted || readAt > sentAt ? isLate || !cacheUse.isUsed : usage.cacheRead < lastPrompt / 2;
			if (!isCompacted) growth += prompt - before;
			if (rereading.total.turns === reread.turns || isCold) {
				turns.push({ model, growth, transcript, usage, isCold });
				[growth, transcript] = [0, 0];
			}
			growth += tracker.tokens - prompt;
			transcript += usage.output;
			[lastPrompt, sentAt, isCompacted] = [prompt, timestamp, false];
		} else if (rereading.total.tokens === reread.tokens) {
			const share = message?.role === "toolResult" ? Math.min(1, TRANSCRIPT_RESULT_CHARS / charsOf(message)) : 1;
			growth += tracker.tokens - before;
			transcript += (tracker.tokens - before) * share;
		}
	}
	const usages = branch.flatMap((entry) => usageOf(entry) ?? []);
	const { total, perCompaction } = rereading;
	return {
		bill: {
			dollars: sum(usages, (usage) => usage.cost?.total ?? 0),
			tokens: sum(usages, (usage) => promptTokens(usage) + usage.output),
			compactions: sum(branch, (entry) => Number(entry.type === "compaction" && !revisionOf(entry))),
		},
		turns,
		fixedTokens: tracker.fixedTokens,
		reread:
			perCompaction === undefined
				? { tokens: TYPICAL_REREAD_TOKENS, turns: TYPICAL.rereadTurns }
				: { tokens: perCompaction, turns: total.turns / total.compactions },
		summary: {
			written: mean(summaries.map(({ written }) => written)) ?? TYPICAL.written,
			carried: mean(summaries.map(({ carried }) => carried)) ?? TYPICAL.carried,
		},
	};
}

export function billWith({ turns, fixedTokens, reread, summary }: Workload, policy: Policy): Bill {
	const bill: Bill = { dollars: 0, tokens: 0, compactions: 0 };
	const pay = ({ model, usage }: Turn, counts: Partial<Usage>): void => {
		const whole = { ...usage, input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cacheWrite1h: 0, ...counts };
		bill.dollars += calculateCost(model, { ...whole, cost: { ...usage.cost } }).total;
		bill.tokens += promptTokens(whole) + whole.output;
	};
	// What is carried has a budget that goes by the trigger, and seldom fills half of it.
	const carried = policy.isPi ? 0 : Math.min(summary.carried, policy.trigger / 8);
	let [size, cached, transcript, unseen] = [0, 0, 0, 0];
	for (const turn of turns) {
		const { usage, isCold } = turn;
		size = Math.max(0, size + turn.growth);
		transcript += turn.transcript;
		// What a background summary has not seen stays, and once it is written a cold cache brings it in.
		const isWritten = policy.isInBackground && size - turn.growth >= policy.trigger * (1 - MAX_HEAD_START_SHARE);
		unseen = turn.growth + (isWritten ? unseen : 0);
		const left = fixedTokens + summary.written + carried + Math.max(policy.keepTokens, unseen);
		const isDue = size >= policy.trigger || (isCold && (isWritten || size >= policy.afterBreak));
		const hasCache = usage.cacheRead + usage.cacheWrite > 0;
		if (isDue && left < size) {
			const request = policy.isPi || !hasCache ? { input: transcript * (1 - left / size) } : { cacheRead: cached };
			pay(turn, { ...request, output: summary.written });
			bill.compactions++;
			[transcript, size, cached] = [transcript * (left / size), left + reread.tokens, fixedTokens];
			const rereadTurns = reread.turns * (left + reread.tokens / 2);
			pay(turn, hasCache ? { cacheRead: rereadTurns } : { input: rereadTurns });
		}
		const cacheRead = isCold ? 0 : Math.min(cached, size);
		const fresh = size - cacheRead;
		const written = { cacheWrite: fresh, cacheWrite1h: usage.cacheWrite1h ? fresh : 0 };
		pay(turn, { cacheRead, output: usage.output, ...(usage.cacheWrite > 0 ? written : { input: fresh }) });
		cached = size;
	}
	return bill;
}
