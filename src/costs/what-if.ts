// What a workload would have cost at another trigger.
import type { Api, Model, Usage } from "@earendil-works/pi-ai";
import type { PiSettings } from "../pi/settings.ts";
import { notesCharsAt, notesTokensAt, summaryTokensAt } from "./model.ts";
import { addToBill, type Bill, type Turn, type Workload } from "./workload.ts";

export interface Policy {
	trigger: number;
	startAt: number;
	ceiling: number;
	keepTokens: number;
	afterBreak: number;
	/** Pi writes from a transcript, and carries nothing. */
	writer: "pi" | "blocking" | "background";
}

/** What a large model writes when Pi asks. */
const PI_SUMMARY_TOKENS = 2500;
/** Pi counts four characters to a token, and real sessions have fewer. */
const PI_UNDERCOUNT_FACTOR = 1.25;

export function plainPi(window: number, { reserveTokens, keepRecentTokens }: PiSettings): Policy {
	const trigger = Math.max(window - reserveTokens, window / 2);
	const keepTokens = keepRecentTokens * PI_UNDERCOUNT_FACTOR;
	return { trigger, startAt: trigger, ceiling: trigger, keepTokens, afterBreak: Infinity, writer: "pi" };
}

function writtenUnder({ writer, trigger }: Policy): number {
	return writer === "pi" ? PI_SUMMARY_TOKENS : notesTokensAt(trigger);
}

/** Plays each turn through the policy for its model. Only those that `counts` names are paid for. */
export function billWith(
	work: Workload,
	policyFor: (model: Model<Api>) => Policy,
	counts: (turn: Turn) => boolean = () => true,
): Bill {
	const { turns, fixedTokens, reread } = work;
	const bill: Bill = { dollars: 0, tokens: 0, compactions: 0 };
	const pay = (turn: Turn, tokens: Partial<Usage>): void => {
		if (counts(turn)) addToBill(bill, turn.model, tokens);
	};
	let [size, cached, transcript, userTokens] = [0, 0, 0, 0];
	/** The summary that is being written or is ready. What comes after `seen` stays in the context. */
	let summary: { seen: number; readyAt: number; window: number } | undefined;
	for (const turn of turns) {
		const { output, billing, isCold } = turn;
		const policy = policyFor(turn.model);
		const { trigger, writer } = policy;
		const written = writtenUnder(policy);
		const startAt = writer === "background" ? policy.startAt : trigger;
		const summaryMs = writer === "background" ? notesCharsAt(trigger) * work.notesMsPerChar : 0;
		// What was begun for a smaller window is not used on a larger one.
		if (summary && turn.model.contextWindow > summary.window && size < startAt) summary = undefined;
		const hasCache = billing !== "uncached";
		size = Math.max(fixedTokens, size + turn.growth);
		transcript += turn.transcript;
		userTokens += turn.userTokens;
		const summaryTokens = writer === "pi" ? written : summaryTokensAt(trigger, userTokens);
		const leftAfter = (seen: number): number => fixedTokens + summaryTokens + Math.max(policy.keepTokens, size - seen);
		const isBreak = turn.isAfterBreak && cached >= policy.afterBreak;
		if (!summary && (size >= startAt || isBreak) && leftAfter(cached) < size) {
			summary = { seen: cached, readyAt: isBreak ? 0 : turn.sentAt + summaryMs, window: turn.model.contextWindow };
			const fromTranscript = { input: transcript * (1 - leftAfter(cached) / size) };
			pay(turn, { ...(writer === "pi" || !hasCache ? fromTranscript : { cacheRead: cached }), output: written });
		}
		const isWanted = size >= trigger || (isCold && hasCache);
		if (summary && (size >= policy.ceiling || (isWanted && turn.sentAt >= summary.readyAt))) {
			const left = leftAfter(summary.seen);
			if (counts(turn)) bill.compactions++;
			[transcript, size, cached, summary] = [transcript * (left / size), left + reread.tokens, fixedTokens, undefined];
			const rereadTurns = reread.turns * (left + reread.tokens / 2);
			pay(turn, hasCache ? { cacheRead: rereadTurns } : { input: rereadTurns });
		}
		const cacheRead = isCold ? 0 : Math.min(cached, size);
		const fresh = size - cacheRead;
		const cacheWrite = billing === "write" || billing === "longWrite" ? fresh : 0;
		pay(turn, {
			input: fresh - cacheWrite,
			output,
			cacheRead,
			cacheWrite,
			cacheWrite1h: billing === "longWrite" ? fresh : 0,
		});
		cached = size;
	}
	// The user may leave Pi open and not come back.
	const last = turns.at(-1);
	if (last && !summary) {
		const policy = policyFor(last.model);
		if (size >= policy.afterBreak) pay(last, { cacheRead: size, output: writtenUnder(policy) });
	}
	return bill;
}
