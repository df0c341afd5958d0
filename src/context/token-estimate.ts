import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { charsOf, textsOf } from "../messages.ts";
import { type TextFeatures, textFeaturesOf } from "./text-features.ts";

/** What is known of some text before a provider has counted it. `TokenRate` turns this into tokens. */
export interface TokenEstimate extends TextFeatures {
	chars: number;
	messages: number;
}

/** Pi gives an image a length in characters, which stands for about this many a token. */
const IMAGE_CHARS_PER_TOKEN = 3.5;

export const EMPTY_ESTIMATE: Readonly<TokenEstimate> = {
	chars: 0,
	messages: 0,
	plain: 0,
	digits: 0,
	han: 0,
	foreign: 0,
};

export function addEstimates(a: TokenEstimate, b: TokenEstimate, times = 1): TokenEstimate {
	return {
		chars: a.chars + b.chars * times,
		messages: a.messages + b.messages * times,
		plain: a.plain + b.plain * times,
		digits: a.digits + b.digits * times,
		han: a.han + b.han * times,
		foreign: a.foreign + b.foreign * times,
	};
}

export function estimateText(text: string): TokenEstimate {
	const { plain, digits, han, foreign } = textFeaturesOf(text);
	return { chars: text.length, messages: 0, plain, digits, han, foreign };
}

/** What the message adds to a request, with its thinking. `chars` spares a caller who has it the counting. */
export function estimateMessage(message: AgentMessage, chars = charsOf(message)): TokenEstimate {
	if (chars === 0) return EMPTY_ESTIMATE;
	const text = textsOf(message).reduce((total, each) => addEstimates(total, estimateText(each)), EMPTY_ESTIMATE);
	const images = Math.max(0, chars - text.chars) / IMAGE_CHARS_PER_TOKEN;
	return { ...text, chars, messages: 1, plain: text.plain + images };
}
