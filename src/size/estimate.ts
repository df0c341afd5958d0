// The tokens of text that no provider has counted yet.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Tool } from "@earendil-works/pi-ai";
import { textsOf } from "../messages.ts";
import { PI_MARGIN_CHARS_PER_TOKEN } from "../providers/hosts.ts";
import { sum } from "../values.ts";

/** Each match is about one token to o200k and Qwen3. */
const TOKEN = new RegExp(
	[
		"[ .(/_-]?[A-Z]?[a-z]{1,8}",
		" ?[A-Z]{1,3}",
		"\\d{1,2}",
		" ?[!-/:-@[-`{-~]{1,3}\\n?",
		"\\s+",
		// Alphabets other than the Latin one, then kana and hangul.
		"[\\u00c0-\\u1fff]{1,3}",
		"[\\u3040-\\u30ff\\uac00-\\ud7af]{1,2}",
		".",
	].join("|"),
	"gs",
);
/** What a provider puts around each message. */
const FRAMING_TOKENS = 6;

export function estimateText(text: string): number {
	let tokens = 0;
	while (TOKEN.test(text)) tokens++;
	return tokens;
}

export function estimateTools(tools: readonly Tool[]): number {
	return sum(tools, ({ name, description, parameters }) =>
		estimateText(JSON.stringify({ name, description, parameters })),
	);
}

/** `chars` is its length as Pi counts it, which has a share for each image. */
export function estimateMessage(message: AgentMessage, chars: number): number {
	if (chars === 0) return 0;
	const texts = textsOf(message);
	const imageChars = chars - sum(texts, ({ length }) => length);
	return FRAMING_TOKENS + sum(texts, estimateText) + imageChars / PI_MARGIN_CHARS_PER_TOKEN;
}
