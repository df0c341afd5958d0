import { LinearFit, type Term } from "./linear-fit.ts";
import { addEstimates, EMPTY_ESTIMATE, type TokenEstimate } from "./token-estimate.ts";

/** On the safe side for code and prose. */
const TYPICAL_TOKENS_PER_CHAR = 1 / 3;
const FRAMING: Term = { part: "messages", typical: 8, spread: 20 };
/** Older samples lose weight by this factor with each new one. */
const TEXT_DECAY_FACTOR = 0.99;

/** Turns text into tokens as this session's provider does, going by its usage. */
export class TokenRate {
	private readonly byKind = new LinearFit([
		{ part: "plain", typical: 1, spread: 0.1 },
		{ part: "digits", typical: 0.5, spread: 0.5 },
		{ part: "han", typical: 1, spread: 0.25 },
		{ part: "foreign", typical: 1, spread: 0.25 },
		FRAMING,
	]);
	/** For a server or proxy whose usage is itself an estimate from the length. */
	private readonly byLength = new LinearFit([
		{ part: "chars", typical: TYPICAL_TOKENS_PER_CHAR, spread: 0.1 },
		FRAMING,
	]);
	private recentText: TokenEstimate = EMPTY_ESTIMATE;

	/** For text of which only the length is known, taking it to be like the session's. */
	get tokensPerChar(): number {
		const { recentText } = this;
		if (recentText.chars === 0) return TYPICAL_TOKENS_PER_CHAR;
		return Math.max(1 / 8, this.tokens({ ...recentText, messages: 0 }) / recentText.chars);
	}

	tokens(estimate: TokenEstimate): number {
		// Both predict uniform text well. Length must be clearly better to win, as it fails when the kind of text changes.
		const fit = this.byLength.recentError < this.byKind.recentError / 2 ? this.byLength : this.byKind;
		return fit.tokens(estimate);
	}

	/** `slack` is how many of the tokens may come from something other than this text. */
	learn(estimate: TokenEstimate, tokens: number, slack = 0): void {
		const { chars, messages } = estimate;
		const typical = estimate.plain + estimate.han + estimate.foreign;
		// Outside this range something other than the text moved the count, such as an extension that prunes requests.
		if (messages === 0 || tokens < Math.min(chars / 8, typical / 2) || tokens > chars * 2 + messages * 200) return;
		this.byKind.learn(estimate, tokens, slack);
		this.byLength.learn(estimate, tokens, slack);
		this.recentText = addEstimates(estimate, this.recentText, TEXT_DECAY_FACTOR);
	}

	/** Another model may have another tokenizer. */
	resetConfidence(): void {
		this.byKind.resetConfidence();
		this.byLength.resetConfidence();
	}
}
