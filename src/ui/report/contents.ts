// What fills the context, in parts that add up to the bar's figure.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import { callInWords, callOf, callsBehind, callsInWords } from "../../log/calls.ts";
import type { ContextItem } from "../../log/context.ts";
import { PIN_MESSAGE } from "../../log/records.ts";
import { toolCallsOf } from "../../messages.ts";
import type { ContextSize, Meter } from "../../size/meter.ts";
import { oneLine } from "../../text.ts";
import { sum } from "../../values.ts";

export interface Share {
	label: string;
	tokens: number;
}

export type PartKind = "prompt" | "tools" | "summary" | "user" | "replies" | "thinking" | "result" | "other";

export interface Part extends Share {
	kind: PartKind;
}

export interface ContextContents {
	parts: Part[];
	largest: Share[];
}

export interface SizedItem {
	message: AgentMessage;
	tokens: number;
	/** The part of them that is reasoning. */
	reasoning: number;
}

export function sizedItems(items: readonly ContextItem[], meter: Meter): SizedItem[] {
	return items.map((item) => ({
		message: item.message,
		tokens: meter.tokensOf([item]),
		reasoning: meter.reasoningIn(item),
	}));
}

const ORDER: readonly PartKind[] = ["prompt", "tools", "summary", "user", "replies", "thinking", "result", "other"];
const MAX_TOOLS_NAMED = 4;
const MAX_LARGEST_ITEMS = 5;

function partsOf({ message, reasoning, tokens }: SizedItem): Part[] {
	const whole = (kind: PartKind, label: string): Part[] => [{ kind, label, tokens }];
	switch (message.role) {
		case "assistant":
			return [
				{ kind: "thinking", label: "Thinking", tokens: reasoning },
				{ kind: "replies", label: "Replies", tokens: tokens - reasoning },
			];
		case "toolResult":
			return whole("result", `${oneLine(message.toolName, 24)} results`);
		case "bashExecution":
			return whole("result", "! output");
		case "compactionSummary":
		case "branchSummary":
			return whole("summary", "Summary");
		case "custom":
			return message.customType === PIN_MESSAGE ? whole("user", "User messages") : whole("other", "Extension messages");
		default:
			return whole("user", "User messages");
	}
}

function addedUp(parts: readonly Part[]): Part[] {
	return [...Map.groupBy(parts, (part) => part.label).values()]
		.map((same) => ({ ...(same[0] as Part), tokens: sum(same, (part) => part.tokens) }))
		.sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind) || b.tokens - a.tokens);
}

function withFewTools(parts: readonly Part[]): Part[] {
	const results = parts.filter((part) => part.kind === "result");
	const minor = results.length > MAX_TOOLS_NAMED ? results.slice(MAX_TOOLS_NAMED - 1) : [];
	const rest: Part = { kind: "result", label: "Other results", tokens: sum(minor, (part) => part.tokens) };
	return parts.flatMap((part) => (part === minor[0] ? rest : minor.includes(part) ? [] : part));
}

/** Rounds running totals, so the whole numbers still add up. */
function scaledTo(parts: readonly Part[], scale: number): Part[] {
	let total = 0;
	return parts
		.map((part) => {
			const before = Math.round(total);
			total += part.tokens * scale;
			return { ...part, tokens: Math.round(total) - before };
		})
		.filter((part) => part.tokens > 0);
}

function labelOf(message: AgentMessage, replies: ReadonlyMap<string, AgentMessage>): string {
	switch (message.role) {
		case "toolResult": {
			return callsInWords(callsBehind(message, replies.get(message.toolCallId)));
		}
		case "assistant": {
			const text = contentText(message.content);
			const [call] = toolCallsOf(message);
			return call && JSON.stringify(call.arguments).length > text.length ? callInWords(callOf(call)) : `reply: ${text}`;
		}
		case "bashExecution":
			return `! ${message.command}`;
		case "user":
			return `you: ${contentText(message.content)}`;
		case "custom":
			return message.customType;
		default:
			return "summary";
	}
}

export function largestOf(items: readonly SizedItem[]): Share[] {
	const replyByCall = new Map(
		items.flatMap(({ message }) => toolCallsOf(message).map(({ id }) => [id, message] as const)),
	);
	return items
		.filter((item) => item.tokens > 0)
		.sort((a, b) => b.tokens - a.tokens)
		.slice(0, MAX_LARGEST_ITEMS)
		.map(({ message, tokens }) => ({ label: oneLine(labelOf(message, replyByCall), 200), tokens }));
}

export function contentsOf(items: readonly SizedItem[], size: ContextSize): ContextContents {
	const estimated = addedUp([
		{ kind: "prompt", label: "System prompt", tokens: size.promptTokens },
		{ kind: "tools", label: "Tool declarations", tokens: size.toolTokens },
		...items.flatMap(partsOf),
	]);
	const scale =
		size.tokens /
		Math.max(
			1,
			sum(estimated, (part) => part.tokens),
		);
	const largest = largestOf(items).map(({ label, tokens }) => ({ label, tokens: tokens * scale }));
	return { parts: scaledTo(withFewTools(estimated), scale), largest };
}
