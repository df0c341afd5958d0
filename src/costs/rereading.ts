// What the agent fetches again because a compaction removed it. It is a cost of each, and too much of it is a loop.

import { hash } from "node:crypto";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type Call, callsBehind, isRead, pathsOf } from "../log/calls.ts";
import { textsOf, toolCallsOf } from "../messages.ts";

/** The median after six real compactions by Pi, over 20 replies. docs/reference/benchmarks.md has the source. */
export const TYPICAL_REREADING = { tokens: 13_000, turns: 3 };
const REPLIES_WATCHED = 20;
/** It is a loop if this share of the context's growth is fetched again after two compactions in a row. A fifth is normal. */
const LOOP_SHARE = 2 / 3;
const FINGERPRINT_CHARS = 200;

interface Fetched {
	/** The file, which may be read again from another line, or else the whole call. */
	subject: string;
	/** A command that prints something new each time, as a test run does, is work and no loop. */
	outcome: string;
}

/** Hashes, since a part of a string keeps all of it in memory. */
function fetchedBy(call: Call, result: AgentMessage): Fetched {
	const [path] = isRead(call) ? pathsOf(call) : [];
	if (path) return { subject: path, outcome: "" };
	const end = textsOf(result).at(-1)?.slice(-FINGERPRINT_CHARS) ?? "";
	return { subject: hash("md5", call.name + JSON.stringify(call.args)), outcome: hash("md5", end) };
}

/** `Place` is whatever tells the caller if a message outlasts a compaction. */
export class Rereading<Place> {
	private reply: AgentMessage | undefined;
	private inContext: (Fetched & { place: Place })[] = [];
	/** The outcome of each subject that the last compaction removed, if there has been one. */
	private removed: Map<string, string> | undefined;
	private period = { replies: 0, grown: 0, reread: 0 };
	private wasLoopBefore = false;
	/** What has been fetched again since the last compaction, until that joins the total. */
	private open: typeof TYPICAL_REREADING | undefined;
	private readonly total = { tokens: 0, turns: 0, compactions: 0 };

	/** Unknown until a compaction has been followed by enough work, or by the next one. */
	get perCompaction(): typeof TYPICAL_REREADING | undefined {
		const { tokens, turns, compactions } = this.total;
		return compactions > 0 ? { tokens: tokens / compactions, turns: turns / compactions } : undefined;
	}

	get isLoop(): boolean {
		return this.wasLoopBefore && this.period.reread > this.period.grown * LOOP_SHARE;
	}

	/** Returns whether the message is something fetched again. */
	add(place: Place, message: AgentMessage, tokens: number): boolean {
		const { period } = this;
		if (message.role === "assistant") {
			this.reply = message;
			if (++period.replies === 1 && this.removed) this.open = { tokens: 0, turns: 0 };
			if (period.replies > REPLIES_WATCHED) this.addToTotal();
		}
		period.grown += tokens;
		if (message.role !== "toolResult" || !this.reply) return false;
		const calls = callsBehind(message, this.reply);
		// A script counts by the calls that it made.
		const fetched = (calls.length > 1 ? calls.slice(0, -1) : calls).map((call) => fetchedBy(call, message));
		let again = 0;
		for (const { subject, outcome } of fetched) {
			this.inContext.push({ place, subject, outcome });
			const earlier = this.removed?.get(subject);
			if (period.replies > REPLIES_WATCHED || !this.removed?.delete(subject)) continue;
			again += 1 / fetched.length;
			if (outcome === earlier) period.reread += tokens / fetched.length;
		}
		if (this.open) {
			this.open.tokens += again * tokens;
			this.open.turns += again / Math.max(1, toolCallsOf(this.reply).length);
		}
		return again > 1 / 2;
	}

	compact(isKept: (place: Place) => boolean): void {
		const kept = this.inContext.filter(({ place }) => isKept(place));
		this.removed = new Map(this.inContext.map(({ subject, outcome }) => [subject, outcome]));
		for (const { subject } of kept) this.removed.delete(subject);
		this.inContext = kept;
		this.wasLoopBefore = this.period.reread > this.period.grown * LOOP_SHARE;
		this.period = { replies: 0, grown: 0, reread: 0 };
		this.addToTotal();
	}

	private addToTotal(): void {
		const { open, total } = this;
		if (!open) return;
		total.tokens += open.tokens;
		total.turns += open.turns;
		total.compactions++;
		this.open = undefined;
	}
}
