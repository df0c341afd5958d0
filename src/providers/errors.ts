// What a provider's error means.
import { type AssistantMessage, isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import { errorText } from "../text.ts";
import { type RuleName, ruleNamedIn } from "./rules.ts";

export type FailureKind =
	/** These three are transient. */
	| "rateLimit"
	| "timeout"
	| "outage"
	| "overflow"
	/** One of rules.ts, which we can then keep. */
	| "brokenRule"
	/** Any other refusal by the provider, such as a content filter or spent credit. */
	| "rejection"
	| "badAnswer"
	/** A fault of ours, which says nothing about the model. */
	| "internal"
	/** We refuse a message as too large to summarise. */
	| "tooLarge";

export interface Failure {
	kind: FailureKind;
	cause: string;
	/** Which one, where a rule was broken. */
	rule?: RuleName;
}

/** Why no summary came. Any other error is a fault of ours. */
export class SummaryError extends Error {
	readonly kind: FailureKind;

	/** Without a `kind`, the message is the provider's. */
	constructor(message: string, kind = failureKindOf(message)) {
		super(message);
		this.kind = kind;
	}
}

/** The SDKs put the status first, and Pi adds a short label at most. */
const STATUS = /^(?:\D{0,60}(?:[(:]|error|status|code|http) ?)?([45]\d\d)(?![\w.,])/i;
/** Google's SDK gives the body as it is, sometimes as a string within another. */
const STATUS_IN_JSON = /"code\\?": ?([45]\d\d)\b/;
/** Pi words each 429 of Codex as a usage limit, and has no status for one over a WebSocket. */
const RATE_LIMIT = /rate.?limit|usage limit|too many (?:\w+ )?requests|throttl|concurren/i;
const REQUESTS_AT_ONCE = /concurren|simultaneous|parallel request/i;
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

function httpStatusIn(message: string): number {
	return Number((STATUS.exec(message) ?? STATUS_IN_JSON.exec(message))?.[1]);
}

/** Puts the response's real status in front, where Pi's wording has lost it. */
export function withStatus(message: string, status = 0): string {
	return status >= 400 && httpStatusIn(message) !== status ? `${status} ${message}` : message;
}

/** Pi takes a request of too many bytes for one of too many tokens. */
export function isRefusal(message: string): boolean {
	return failureKindOf(message) === "rejection" || httpStatusIn(message) === 413;
}

export function namesRequestsAtOnce(message: string): boolean {
	return REQUESTS_AT_ONCE.test(message);
}

export function failureKindOf(message: string): FailureKind {
	const status = httpStatusIn(message);
	// Pi knows the wordings of a quota that is spent.
	if (status === 429) return isRetryableAssistantError(asReply(`429 ${message}`)) ? "rateLimit" : "rejection";
	if (message.includes("schema_enforcement_failed")) return "badAnswer";
	if (isContextOverflow(asReply(message))) return "overflow";
	if (ruleNamedIn(message)) return "brokenRule";
	if (status < 500 && status !== 408) return "rejection";
	if (RATE_LIMIT.test(message)) return "rateLimit";
	if (status === 408 || TIMEOUT.test(message)) return "timeout";
	return status >= 500 || isRetryableAssistantError(asReply(message)) ? "outage" : "rejection";
}

export function failureIn(message: string): Failure {
	return { kind: failureKindOf(message), cause: errorText(message), rule: ruleNamedIn(message) };
}

export function failureOf(error: unknown): Failure {
	return { kind: error instanceof SummaryError ? error.kind : "internal", cause: errorText(error) };
}

export function isTransient(kind: FailureKind | RuleName): boolean {
	return kind === "rateLimit" || kind === "timeout" || kind === "outage";
}

/** The window that an overflow error names, if it names one. */
export function windowNamedIn(message: string): number | undefined {
	const sizes = NAMED_WINDOWS.map((pattern) => Number(pattern.exec(message)?.[1]?.replaceAll(",", "")));
	return sizes.find((size) => size >= MIN_WINDOW_TOKENS);
}
