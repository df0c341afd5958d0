import { PI_MARGIN_CHARS_PER_TOKEN } from "../providers/hosts.ts";
import type { ContextTracker } from "./tracker.ts";

/** The one figure behind the bar, the trigger and the status report. */
export interface ContextSize {
	/** The size of the next request. */
	tokens: number;
	/** The model's context window, or 0 while it is unknown. */
	window: number;
	/** No provider figure applies. */
	estimated: boolean;
	/** Pi's own count, by which it limits the reply, where that is higher than our estimate. */
	tokensAtWorst: number;
	promptTokens: number;
	toolTokens: number;
}

/** What the next request will add to the fixed prompt, and the session has not recorded yet. */
export interface Unrecorded {
	promptChars: number;
	toolChars: number;
	/** Of both together. */
	tokens: number;
}

export function measureSize(tracker: ContextTracker, window: number, unrecorded: Unrecorded): ContextSize {
	const { fixed } = tracker;
	const pending = unrecorded.tokens;
	const fixedTokens = tracker.fixedTokens + pending;
	const toolChars = fixed.tools.chars + unrecorded.toolChars;
	const toolTokens = (fixedTokens * toolChars) / Math.max(1, toolChars + fixed.prompt.chars + unrecorded.promptChars);
	const tokens = Math.round(tracker.tokens + pending);
	return {
		tokens,
		tokensAtWorst: Math.max(tokens, tracker.isEstimate ? tracker.chars / PI_MARGIN_CHARS_PER_TOKEN : 0),
		window,
		estimated: tracker.isEstimate,
		promptTokens: fixedTokens - toolTokens,
		toolTokens,
	};
}
