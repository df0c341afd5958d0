// The user's own messages, fitted into a budget.
import { contentText } from "@earendil-works/pi-ai";
import { parseSkillBlock } from "@earendil-works/pi-coding-agent";
import { plural, slice } from "../text.ts";
import { sum } from "../values.ts";
import type { PastMessage } from "./history.ts";
import { quoted, section, steadyTokens } from "./sections.ts";

export interface Words {
	id: string;
	text: string;
}

interface Candidate extends Words {
	tokens: number;
	/** The first request and the newest messages get more room, and go last. */
	isFavoured: boolean;
}

const LABEL =
	"Word for word, oldest first. Already handled: do not redo them, but keep their rules. Later ones take precedence.";
const TAG_TOKENS = 5;
const MARKER_TOKENS = 20;
/** Nothing is shortened below this while there is a message left to drop instead. */
const SHORTEST_TOKENS = 160;
const FAVOURED_ROOM = 3;
const NEWEST_FAVOURED = 3;

export function userWords(past: readonly PastMessage[]): Words[] {
	return past.flatMap(({ id, message, isFromExtension }) => {
		if (message.role !== "user" || isFromExtension) return [];
		const sent = contentText(message.content);
		const skill = parseSkillBlock(sent);
		const text = skill ? `/skill:${skill.name} ${skill.userMessage ?? ""}`.trim() : sent;
		return text.trim() === "" ? [] : { id, text };
	});
}

function roomFor(candidate: Candidate, cap: number): number {
	return Math.min(candidate.tokens, candidate.isFavoured ? cap * FAVOURED_ROOM : cap);
}

function cost(candidates: readonly Candidate[], cap: number): number {
	return sum(candidates, (candidate) => roomFor(candidate, cap) + TAG_TOKENS);
}

/** Repeats go first, then long pastes, then short messages, each oldest first; the first request is never dropped. */
function dropOrder(candidates: readonly Candidate[]): Candidate[] {
	const latest = new Map(candidates.map((candidate) => [candidate.text, candidate]));
	const rank = (candidate: Candidate): number => {
		if (latest.get(candidate.text) !== candidate) return 0;
		if (candidate.isFavoured) return 3;
		return candidate.tokens > SHORTEST_TOKENS ? 1 : 2;
	};
	return candidates.slice(1).sort((a, b) => rank(a) - rank(b));
}

function dropToFit(candidates: readonly Candidate[], budget: number): Candidate[] {
	const kept = new Set(candidates);
	let excess = cost(candidates, SHORTEST_TOKENS) - budget;
	for (const candidate of dropOrder(candidates)) {
		const isNewest = candidate === candidates.at(-1);
		if (excess <= 0 || (isNewest && cost([...kept], SHORTEST_TOKENS / FAVOURED_ROOM) <= budget)) break;
		kept.delete(candidate);
		excess -= cost([candidate], SHORTEST_TOKENS);
	}
	return [...kept];
}

/** The largest size per message at which all of them fit. */
function largestCap(candidates: readonly Candidate[], budget: number): number {
	let [fits, tooLarge] = [MARKER_TOKENS, Math.max(budget, MARKER_TOKENS) + 1];
	while (tooLarge - fits > 1) {
		const cap = Math.floor((fits + tooLarge) / 2);
		if (cost(candidates, cap) <= budget) fits = cap;
		else tooLarge = cap;
	}
	return fits;
}

/** Bytes are the measure, so a paste that changes script halfway still fits. */
function shortened({ id, text, tokens }: Candidate, room: number): string {
	if (tokens <= room) return text;
	const bytes = Buffer.from(text);
	const half = Math.floor(((room - MARKER_TOKENS) * 3) / 2);
	const charsIn = (part: Buffer): number => part.toString().replace(/^\uFFFD+|\uFFFD+$/g, "").length;
	const head = slice(text, 0, charsIn(bytes.subarray(0, half)));
	const tail = slice(text, text.length - charsIn(bytes.subarray(bytes.length - half)));
	return `${head}\n[… ${plural(text.length - head.length - tail.length, "character")} left out of entry ${id} …]\n${tail}`;
}

export function userWordsSection(words: readonly Words[], budgetTokens: number): string {
	if (words.length === 0) return "";
	const candidates = words.map(({ id, text }, at): Candidate => {
		const safe = quoted(text);
		return { id, text: safe, tokens: steadyTokens(safe), isFavoured: at === 0 || at >= words.length - NEWEST_FAVOURED };
	});
	const kept = dropToFit(candidates, budgetTokens);
	const cap = largestCap(kept, budgetTokens);
	const leftOut = candidates.length - kept.length;
	return section("earlier-user-messages", [
		LABEL,
		...kept.map((candidate) => `<said>${shortened(candidate, roomFor(candidate, cap))}</said>`),
		...(leftOut > 0 ? [`[${plural(leftOut, "more message")} left out for space]`] : []),
	]);
}
