// The paths, flags, ids and symbols that the agent is likeliest to need again. Summaries lose these first.
import { contentText } from "@earendil-works/pi-ai";
import { textsOf, toolCallsOf } from "../../messages.ts";
import { type HistoryMessage, plainText } from "../history.ts";
import { RECALL_TOOL } from "../recall/activation.ts";
import { type Content, textOf } from "../sections.ts";
import type { SplitHistory } from "./split-history.ts";

const RUN = /[\w./:@~$-]+/g;
const IS_EXACT = /[\d_/.:-]|[a-z][A-Z]/;
const SHORTEST = 7;
const LONGEST = 120;

/** What a mention counts: in a call of the agent's, in what it or the user said, in a tool's output. */
const WEIGHTS = { used: 1, said: 0.3, seen: 0.04 };
const HALF_LIFE_REPLIES = 50;
/** Further back a use counts for nothing. */
const MOST_REPLIES = 400;
const MOST_CANDIDATES = 1000;

/** Runs that are no plain word. */
export function termsOf(text: string): string[] {
	const runs = text.match(RUN) ?? [];
	return runs.filter((run) => run.length >= SHORTEST && run.length <= LONGEST && IS_EXACT.test(run));
}

/** In prose a word with a full stop or a colon is only a word. */
function termsInProse(text: string): string[] {
	return termsOf(text).filter((term) => !/^[A-Za-z][a-z]*[.:]+$/.test(term));
}

/** The terms of a message, with what a mention of each counts. */
function mentionsIn({ message }: HistoryMessage): [terms: string[], weight: number][] {
	if (message.role === "toolResult") {
		// Output is full of timings and sizes that nobody asks for again.
		const names = termsInProse(contentText(message.content)).filter((term) => /[a-z]{3}/i.test(term));
		return message.toolName === RECALL_TOOL ? [] : [[names, WEIGHTS.seen]];
	}
	if (message.role !== "assistant") return [[termsInProse(textsOf(message).join("\n")), WEIGHTS.said]];
	const used = toolCallsOf(message).map((call) => termsOf(plainText(Object.values(call.arguments ?? {}))));
	const said = termsInProse(contentText(message.content));
	return [[said, WEIGHTS.said], ...used.map((terms): [string[], number] => [terms, WEIGHTS.used])];
}

/** Best first: by recent use for each character. Those that the kept messages show are left out. */
export function rankedTerms({ replaced, kept, inherited }: SplitHistory): string[] {
	const scores = new Map<string, number>();
	let age = 0;
	for (const each of replaced.toReversed()) {
		for (const [terms, weight] of each.isWithheld ? [] : mentionsIn(each)) {
			const worth = weight * 0.5 ** (age / HALF_LIFE_REPLIES);
			for (const term of new Set(terms)) scores.set(term, (scores.get(term) ?? 0) + worth / term.length);
		}
		if (each.message.role === "assistant" && ++age > MOST_REPLIES) break;
	}
	const shown = kept.flatMap((each) => mentionsIn(each).flatMap(([terms]) => terms));
	for (const term of shown) scores.delete(term);
	const ranked = [...scores].sort((a, b) => b[1] - a[1]).map(([term]) => term);
	return [...ranked, ...termsOf(inherited["exact-terms"]?.lines.map(textOf).join(" ") ?? "")];
}

/** `shown` is the rest of the summary message. A term that is part of a longer one needs no room of its own. */
export function termLines(ranked: readonly string[], budget: number, shown: string): Content {
	const chosen = new Set<string>();
	let [room, covered] = [budget * 3, shown];
	for (const term of ranked.slice(0, MOST_CANDIDATES)) {
		if (room <= SHORTEST) break;
		if (covered.includes(term)) continue;
		const parts = [...chosen].filter((other) => term.includes(other));
		const chars = parts.reduce((left, part) => left - part.length - 1, term.length + 1);
		if (chars > room) continue;
		for (const part of parts) chosen.delete(part);
		chosen.add(term);
		[room, covered] = [room - chars, `${covered} ${term}`];
	}
	return { lines: chosen.size > 0 ? [[...chosen].sort().join(" ")] : [] };
}
