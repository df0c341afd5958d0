// What a workload would have cost at another trigger.
import type { Usage } from "@earendil-works/pi-ai";
import { MIN_AUTO_TRIGGER_TOKENS } from "../compaction/cheapest.ts";
import { type LimitInputs, type Limits, limitsAt } from "../compaction/limits.ts";
import { MAX_HEAD_START_SHARE } from "../compaction/timing.ts";
import type { PiSettings } from "../pi/settings.ts";
import { notesTokensAt } from "../summary/notes.ts";
import { addToBill, type Bill, type Turn, type Workload } from "./workload.ts";

export interface Policy extends Pick<Limits, "trigger" | "ceiling" | "keepTokens" | "afterBreak"> {
	/** Pi writes from a transcript, and carries nothing. */
	writer: "pi" | "blocking" | "background";
}

/** What a large model writes when Pi asks. */
const PI_SUMMARY_TOKENS = 2500;
/** Pi counts four characters to a token, and real sessions have fewer. */
const PI_UNDERCOUNT_FACTOR = 1.25;
/** The labels and the lists of files. */
const SECTIONS_TOKENS = 600;
const MAX_CARRIED_SHARE = 1 / 4;

const ROUND_TRIGGERS = [12, 16, 20, 25, 32, 40, 50, 60, 80, 100, 120, 150, 200, 300, 400, 600].map((k) => k * 1000);
/** Nothing lower is offered, since models then forget too much: the lowest that `auto` picks, or this share of the window. */
const MIN_TRIGGER_SHARE = 0.3;
/** So close to Pi's own limit, a trigger changes nothing. */
const MAX_SHARE_OF_LIMIT = 0.9;

export function plainPi(window: number, { reserveTokens, keepRecentTokens }: PiSettings): Policy {
	const trigger = Math.max(window - reserveTokens, window / 2);
	const keepTokens = keepRecentTokens * PI_UNDERCOUNT_FACTOR;
	return { trigger, ceiling: trigger, keepTokens, afterBreak: Infinity, writer: "pi" };
}

/** At most `count` round triggers, spread over those that would really take effect. */
export function triggersToTry(inputs: LimitInputs, count: number): Limits[] {
	const lowest = Math.min(MIN_AUTO_TRIGGER_TOKENS, inputs.window * MIN_TRIGGER_SHARE);
	const all = ROUND_TRIGGERS.filter((trigger) => trigger >= lowest).flatMap((trigger) => {
		const limits = limitsAt(inputs, trigger);
		return limits.trigger === trigger && trigger <= limits.hardLimit * MAX_SHARE_OF_LIMIT ? limits : [];
	});
	const step = Math.max(1, (all.length - 1) / (count - 1));
	return Array.from({ length: count }, (_, at) => all[Math.round(at * step)] ?? []).flat();
}

/** Plays the turns through the policy. Only those that `counts` names are paid for. */
export function billWith(work: Workload, policy: Policy, counts: (turn: Turn) => boolean = () => true): Bill {
	const { turns, fixedTokens, reread } = work;
	const { trigger, writer } = policy;
	const bill: Bill = { dollars: 0, tokens: 0, compactions: 0 };
	const pay = (turn: Turn, tokens: Partial<Usage>): void => {
		if (counts(turn)) addToBill(bill, turn.model, tokens);
	};
	const written = writer === "pi" ? PI_SUMMARY_TOKENS : notesTokensAt(trigger) * work.notesShare;
	const startAt = writer === "background" ? trigger * (1 - MAX_HEAD_START_SHARE) : trigger;
	const summaryMs = writer === "background" ? notesTokensAt(trigger) * work.notesMsPerToken : 0;
	let [size, cached, transcript, userTokens] = [0, 0, 0, 0];
	/** The summary that is being written or is ready. What comes after `seen` stays in the context. */
	let summary: { seen: number; readyAt: number } | undefined;
	for (const turn of turns) {
		const { output, billing, isCold } = turn;
		const hasCache = billing !== "uncached";
		size = Math.max(fixedTokens, size + turn.growth);
		transcript += turn.transcript;
		userTokens += turn.userTokens;
		const carried = writer === "pi" ? 0 : Math.min(SECTIONS_TOKENS + userTokens, trigger * MAX_CARRIED_SHARE);
		const leftAfter = (seen: number): number =>
			fixedTokens + written + carried + Math.max(policy.keepTokens, size - seen);
		const isBreak = turn.isAfterBreak && cached >= policy.afterBreak;
		if (!summary && (size >= startAt || isBreak) && leftAfter(cached) < size) {
			summary = { seen: cached, readyAt: isBreak ? 0 : turn.sentAt + summaryMs };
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
	if (last && !summary && size >= policy.afterBreak) pay(last, { cacheRead: size, output: written });
	return bill;
}
