// What the agent fetches again because a compaction removed it. It is a cost of each, and too much of it is a loop.

import { hash } from "node:crypto";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ToolCall } from "@earendil-works/pi-ai";
import { isRead, pathsOf } from "../carry/file-trail.ts";
import { textsOf, toolCallsOf } from "../messages.ts";

/** The median after six real compactions by Pi, over 20 replies. docs/reference/benchmarks.md has the source. */
export const TYPICAL_REREADING = { tokens: 13_000, turns: 3 };
const REPLIES_WATCHED = 20;
/** It is a loop if this share of the context's growth is fetched again after two compactions in a row. A fifth is normal. */
const LOOP_SHARE = 2 / 3;
const FINGERPRINT_CHARS = 200;

/** A file may be read again from another line. Any other call must give what it gave, as a test run does not. */
function subjectOf({ name, arguments: args = {} }: ToolCall, result: AgentMessage): string {
	const [path] = isRead({ name, args }) ? pathsOf({ args }) : [];
	// A hash, since a part of a string keeps all of it in memory.
	return path ?? hash("md5", name + JSON.stringify(args) + textsOf(result).at(-1)?.slice(-FINGERPRINT_CHARS));
}

/** `Place` is whatever tells the caller if a message outlasts a compaction. */
export class Rereading<Place> {
	private calls: ToolCall[] = [];
	private inContext: { place: Place; subject: string }[] = [];
	/** By the last compaction, if there has been one. */
	private removed: Set<string> | undefined;
	private period = { replies: 0, grown: 0, reread: 0 };
	private wasLoopBefore = false;
	private readonly total = { tokens: 0, turns: 0, compactions: 0 };

	/** Unknown until a compaction has been followed by some work. */
	get perCompaction(): typeof TYPICAL_REREADING | undefined {
		const { tokens, turns, compactions } = this.total;
		return compactions > 0 ? { tokens: tokens / compactions, turns: turns / compactions } : undefined;
	}

	get isLoop(): boolean {
		return this.wasLoopBefore && this.period.reread > this.period.grown * LOOP_SHARE;
	}

	/** Returns whether the message is something fetched again. */
	add(place: Place, message: AgentMessage, tokens: number): boolean {
		const { period, total } = this;
		if (message.role === "assistant") {
			this.calls = toolCallsOf(message);
			if (++period.replies === 1 && this.removed) total.compactions++;
		}
		period.grown += tokens;
		const call = message.role === "toolResult" && this.calls.find(({ id }) => id === message.toolCallId);
		if (!call) return false;
		const subject = subjectOf(call, message);
		this.inContext.push({ place, subject });
		if (period.replies > REPLIES_WATCHED || !this.removed?.delete(subject)) return false;
		period.reread += tokens;
		total.tokens += tokens;
		total.turns += 1 / this.calls.length;
		return true;
	}

	compact(isKept: (place: Place) => boolean): void {
		const kept = this.inContext.filter(({ place }) => isKept(place));
		const subjectsOf = (results: typeof kept): Set<string> => new Set(results.map(({ subject }) => subject));
		this.removed = subjectsOf(this.inContext).difference(subjectsOf(kept));
		this.inContext = kept;
		this.wasLoopBefore = this.period.reread > this.period.grown * LOOP_SHARE;
		this.period = { replies: 0, grown: 0, reread: 0 };
	}
}
