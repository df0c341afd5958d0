// What a provider's error message means. Pi hands us the text alone.
import { type AssistantMessage, isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import { errorText } from "../text.ts";
import { ruleNamedIn } from "./rules.ts";

/** The first three are transient. A `brokenRule` is one of rules.ts, which we can then keep. A `rejection` would recur. */
export type FailureKind = "rateLimit" | "timeout" | "outage" | "overflow" | "brokenRule" | "rejection" | "badAnswer";

export interface Failure {
	kind: FailureKind;
	cause: string;
}

/** An error from the provider, as opposed to an answer that is no good. */
export class ProviderError extends Error {}

/** The SDKs put the status first, and Pi adds a short prefix at most. */
const STATUS = /^(?:\D{0,60}[\s(])?([45]\d\d)(?![\w.,])/;
const RATE_LIMIT = /rate.?limit|too many (?:\w+ )?requests|throttl|concurren/i;
const TIMEOUT = /timed? ?out/i;

/** From the examples in pi-ai's `utils/overflow.js`, and llama.cpp's server. */
const NAMED_WINDOWS = [
	/n_ctx"?\s?[:=]\s?(\d+)/,
	/context (?:size|length|window)(?: is| of| of only)? \(?([\d,]+)/i,
	/(?:prompt length is|input length of|limit of|token limit:) ([\d,]+)/i,
	/tokens allowed \(([\d,]+)/i,
	/(?:>|model with) ([\d,]+) maximum/i,
	/input length should be \[1, ?(\d+)/i,
];
/** A smaller number is something else, such as a limit on images. */
const MIN_WINDOW_TOKENS = 2000;

function asReply(errorMessage: string): AssistantMessage {
	return { stopReason: "error", errorMessage } as AssistantMessage;
}

export function failureKindOf(message: string): FailureKind {
	const status = Number(STATUS.exec(message)?.[1]);
	if (status === 429) return "rateLimit";
	if (isContextOverflow(asReply(message))) return "overflow";
	if (ruleNamedIn(message)) return "brokenRule";
	if (status < 500 && status !== 408) return "rejection";
	if (RATE_LIMIT.test(message)) return "rateLimit";
	if (status === 408 || TIMEOUT.test(message)) return "timeout";
	return status >= 500 || isRetryableAssistantError(asReply(message)) ? "outage" : "rejection";
}

export function failureOf(error: unknown): Failure {
	return { kind: error instanceof ProviderError ? failureKindOf(error.message) : "badAnswer", cause: errorText(error) };
}

export function isTransient(kind: FailureKind): boolean {
	return kind === "rateLimit" || kind === "timeout" || kind === "outage";
}

/** The window that an overflow error names, if it names one. */
export function windowNamedIn(message: string): number | undefined {
	const sizes = NAMED_WINDOWS.map((pattern) => Number(pattern.exec(message)?.[1]?.replaceAll(",", "")));
	return sizes.find((size) => size >= MIN_WINDOW_TOKENS);
}
