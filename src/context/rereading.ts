import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ToolCall } from "@earendil-works/pi-ai";
import { isRead, pathsOf } from "../memory/carried/file-trail.ts";
import { textsOf, toolCallsOf } from "../messages.ts";
import { sum } from "../values.ts";
import type { ContextItem } from "./context-window.ts";

/** Re-reading counts towards a loop from this share of the context's growth. About a fifth is normal. */
const LOOP_MIN_SHARE = 0.3;
/** It is a loop once the shares after successive compactions add up to this: two near 100%, or five of 30%. */
const LOOP_TOTAL_SHARE = 1.5;
/** The median after six real compactions by Pi, over this many replies. docs/reference/benchmarks.md has the source. */
export const TYPICAL_REREAD_TOKENS = 13_000;
const REPLIES_WATCHED = 20;

function keyOf({ name, arguments: args }: ToolCall): string {
	return `${name} ${JSON.stringify(Object.entries(args ?? {}).sort(([a], [b]) => (a < b ? -1 : 1)))}`;
}

/** The newest result of each call. */
function resultsIn(items: readonly ContextItem[]): Map<string, AgentMessage> {
	const keys = new Map<string, string>();
	const results = new Map<string, AgentMessage>();
	for (const { message } of items) {
		for (const call of toolCallsOf(message)) keys.set(call.id, keyOf(call));
		if (message.role === "toolResult") results.set(keys.get(message.toolCallId) ?? "", message);
	}
	return results;
}

/** The share of a result whose lines an earlier one had too. The same test command may print something new each time. */
function repeatedShare(result: AgentMessage, earlier: AgentMessage): number {
	const [lines = [], known = []] = [result, earlier].map((message) => textsOf(message).join("\n").split("\n"));
	const old = new Set(known);
	return sum(lines, (line) => (old.has(line) ? line.length + 1 : 0)) / sum(lines, (line) => line.length + 1);
}

/** A file may be read again from another line. */
function subjectOf(call: ToolCall): string {
	const past = { name: call.name, args: call.arguments ?? {} };
	return (isRead(past) && pathsOf(past)[0]) || keyOf(call);
}

function subjectsIn(items: readonly ContextItem[]): Set<string> {
	return new Set(items.flatMap(({ message }) => toolCallsOf(message).map(subjectOf)));
}

/** How much of the context's growth comes from repeating calls whose results the last compaction removed. */
export class Rereading {
	private removed = new Map<string, AgentMessage>();
	/** For each call that repeats one of those, by its id: the result that was removed. */
	private readonly repeats = new Map<string, AgentMessage>();
	private reread = 0;
	private grown = 0;
	/** The sum of the shares after the preceding compactions, as far back as each reached `LOOP_MIN_SHARE`. */
	private earlierShares = 0;

	/** Over the whole branch: what was fetched again soon after a compaction, and the turns spent on nothing else. */
	readonly total = { tokens: 0, turns: 0, compactions: 0 };
	private forgotten = new Set<string>();
	private readonly refetches = new Set<string>();
	private replies = 0;

	/** Unknown until a compaction has been followed by some work. */
	get perCompaction(): number | undefined {
		const { tokens, compactions } = this.total;
		return compactions > 0 ? tokens / compactions : undefined;
	}

	get isLoop(): boolean {
		return this.sharesInARow >= LOOP_TOTAL_SHARE;
	}

	count(message: AgentMessage, tokens: number): void {
		this.countRefetch(message, tokens);
		this.grown += tokens;
		const earlier = message.role === "toolResult" && this.repeats.get(message.toolCallId);
		if (earlier) this.reread += tokens * repeatedShare(message, earlier);
		if (message.role === "assistant") this.repeats.clear();
		for (const call of this.removed.size > 0 ? toolCallsOf(message) : []) {
			const result = this.removed.get(keyOf(call));
			if (result) this.repeats.set(call.id, result);
			this.removed.delete(keyOf(call));
		}
	}

	countCompaction(before: readonly ContextItem[], after: readonly ContextItem[]): void {
		this.earlierShares = this.sharesInARow;
		this.removed = resultsIn(before);
		for (const key of resultsIn(after).keys()) this.removed.delete(key);
		this.forgotten = subjectsIn(before).difference(subjectsIn(after));
		this.replies = 0;
		this.repeats.clear();
		[this.reread, this.grown] = [0, 0];
	}

	private countRefetch(message: AgentMessage, tokens: number): void {
		if (message.role === "toolResult" && this.refetches.delete(message.toolCallId)) this.total.tokens += tokens;
		if (message.role !== "assistant" || this.forgotten.size === 0 || ++this.replies > REPLIES_WATCHED) return;
		if (this.replies === 1) this.total.compactions++;
		const calls = toolCallsOf(message);
		const again = calls.filter((call) => this.forgotten.delete(subjectOf(call)));
		for (const call of again) this.refetches.add(call.id);
		if (again.length > 0 && again.length === calls.length) this.total.turns++;
	}

	private get sharesInARow(): number {
		const share = this.reread / Math.max(1, this.grown);
		return share >= LOOP_MIN_SHARE ? this.earlierShares + share : 0;
	}
}
