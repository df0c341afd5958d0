import type { Ledger } from "./ledger.ts";

/** The one figure behind the bar, the trigger and the status report. */
export interface Reading {
	/** The size of the next request. */
	tokens: number;
	/** The model's context window, or 0 while it is unknown. */
	window: number;
	/** No provider figure applies. */
	estimated: boolean;
	promptTokens: number;
	toolTokens: number;
}

/** Characters that the next request will add to the fixed prompt, and that the session has not recorded yet. */
export interface Unrecorded {
	promptChars: number;
	toolChars: number;
}

export function takeReading(ledger: Ledger, window: number, unrecorded: Unrecorded): Reading {
	const { fixed, rate } = ledger;
	const pending = (unrecorded.promptChars + unrecorded.toolChars) * rate.tokensPerChar;
	const fixedTokens = ledger.fixedTokens + pending;
	const toolChars = fixed.toolChars + unrecorded.toolChars;
	const toolTokens = (fixedTokens * toolChars) / Math.max(1, toolChars + fixed.promptChars + unrecorded.promptChars);
	return {
		tokens: Math.round(ledger.tokens + pending),
		window,
		estimated: ledger.isEstimate,
		promptTokens: fixedTokens - toolTokens,
		toolTokens,
	};
}
