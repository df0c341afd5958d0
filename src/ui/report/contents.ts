// What fills the context, in parts that add up to the bar's figure.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText, type ToolCall } from "@earendil-works/pi-ai";
import type { ContextItem } from "../../context/context-window.ts";
import type { ContextSize } from "../../context/size.ts";
import { toolCallsOf } from "../../messages.ts";
import { PIN_MESSAGE } from "../../stored.ts";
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

export interface Contents {
	parts: Part[];
	largest: Share[];
}

export type SizedItem = Pick<ContextItem, "message" | "chars" | "measured" | "reasoning"> & { tokens: number };

const ORDER: readonly PartKind[] = ["prompt", "tools", "summary", "user", "replies", "thinking", "result", "other"];
const MAX_TOOLS_NAMED = 4;
const MAX_LARGEST_ITEMS = 5;

function partsOf({ message, chars, measured, reasoning, tokens }: SizedItem): Part[] {
	const whole = (kind: PartKind, label: string): Part[] => [{ kind, label, tokens }];
	switch (message.role) {
		case "assistant": {
			const thinkingChars = sum(message.content, (block) => (block.type === "thinking" ? block.thinking.length : 0));
			// Hidden reasoning has no text, and dropped reasoning no tokens, so the measured reply decides.
			const visible =
				measured === undefined
					? tokens * (1 - thinkingChars / Math.max(1, chars))
					: measured - (reasoning?.tokens ?? 0);
			const thinking = Math.max(0, tokens - visible);
			return [
				{ kind: "thinking", label: "Thinking", tokens: thinking },
				{ kind: "replies", label: "Replies", tokens: tokens - thinking },
			];
		}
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

function merged(parts: readonly Part[]): Part[] {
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

function describeCall({ name, arguments: args }: ToolCall): string {
	const subject = [args.path, args.command, ...Object.values(args)].find((value) => typeof value === "string");
	return `${name} ${subject ?? ""}`;
}

function describe(message: AgentMessage, calls: ReadonlyMap<string, ToolCall>): string {
	switch (message.role) {
		case "toolResult": {
			const call = calls.get(message.toolCallId);
			return call ? describeCall(call) : message.toolName;
		}
		case "assistant": {
			const text = contentText(message.content);
			const [call] = toolCallsOf(message);
			return call && JSON.stringify(call.arguments).length > text.length ? describeCall(call) : `reply: ${text}`;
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
	const calls = items.flatMap(({ message }) => toolCallsOf(message));
	const callsById = new Map(calls.map((call) => [call.id, call]));
	return items
		.filter((item) => item.tokens > 0)
		.sort((a, b) => b.tokens - a.tokens)
		.slice(0, MAX_LARGEST_ITEMS)
		.map(({ message, tokens }) => ({ label: oneLine(describe(message, callsById), 200), tokens }));
}

export function contentsOf(items: readonly SizedItem[], size: ContextSize): Contents {
	const estimated = merged([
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
