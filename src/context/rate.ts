import { type Bulk, NO_BULK, plus } from "./bulk.ts";
import { Fit, type Term } from "./fit.ts";

/** On the safe side for code and prose. */
const TYPICAL_TOKENS_PER_CHAR = 1 / 3;
const FRAMING: Term = { part: "messages", typical: 8, spread: 20 };
/** Each sample's text fades by this much when the next arrives. */
const MEMORY = 0.99;

/** Turns text into tokens as this session's provider does, going by its usage. */
export class TokenRate {
	private readonly byKind = new Fit([
		{ part: "plain", typical: 1, spread: 0.1 },
		{ part: "digits", typical: 0.5, spread: 0.5 },
		{ part: "han", typical: 1, spread: 0.25 },
		{ part: "foreign", typical: 1, spread: 0.25 },
		FRAMING,
	]);
	/** For a server or proxy whose usage is itself an estimate from the length. */
	private readonly byLength = new Fit([{ part: "chars", typical: TYPICAL_TOKENS_PER_CHAR, spread: 0.1 }, FRAMING]);
	private recentText: Bulk = NO_BULK;

	/** For text of which only the length is known, taking it to be like the session's. */
	get tokensPerChar(): number {
		const { recentText } = this;
		if (recentText.chars === 0) return TYPICAL_TOKENS_PER_CHAR;
		return Math.max(1 / 8, this.tokens({ ...recentText, messages: 0 }) / recentText.chars);
	}

	tokens(bulk: Bulk): number {
		// On uniform text both fit, and only one of them will survive a change of text.
		const fit = this.byLength.misses < this.byKind.misses / 2 ? this.byLength : this.byKind;
		return fit.tokens(bulk);
	}

	/** `slack` is how many of the tokens may have another cause than this bulk. */
	learn(bulk: Bulk, tokens: number, slack = 0): void {
		const { chars, messages } = bulk;
		const typical = bulk.plain + bulk.han + bulk.foreign;
		// Outside this range something other than the text moved the count, such as an extension that prunes requests.
		if (messages === 0 || tokens < Math.min(chars / 8, typical / 2) || tokens > chars * 2 + messages * 200) return;
		this.byKind.learn(bulk, tokens, slack);
		this.byLength.learn(bulk, tokens, slack);
		this.recentText = plus(bulk, this.recentText, MEMORY);
	}

	/** Another model may have another tokenizer. */
	reopen(): void {
		this.byKind.reopen();
		this.byLength.reopen();
	}
}
