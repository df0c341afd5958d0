import type { Body, ModelRequest, Part, Turn } from "./types.ts";

function textOf(content: Part["content"]): string {
	if (typeof content === "string") return content;
	return (content ?? []).map(partText).join("");
}

function partText(part: Part): string {
	return [
		part.thinking ?? part.reasoning_content,
		part.text,
		textOf(part.content ?? part.output),
		part.name,
		part.arguments ?? (part.input === undefined ? "" : JSON.stringify(part.input)),
		part.function && partText(part.function),
		textOf(part.tool_calls),
	].join("");
}

function toTurn(message: Part): Turn {
	const parts = [message, ...(Array.isArray(message.content) ? message.content : []), ...(message.tool_calls ?? [])];
	const callIds = parts.flatMap((part) => {
		if (part.type === "function_call") return part.call_id ?? [];
		return part.type === "tool_use" || part.type === "function" ? (part.id ?? []) : [];
	});
	const resultIds = parts.flatMap((part) =>
		part.type === "function_call_output" ? (part.call_id ?? []) : (part.tool_call_id ?? part.tool_use_id ?? []),
	);
	const role = resultIds.length > 0 ? "tool" : (message.role ?? "assistant");
	const thought = parts.find((part) => part.thinking ?? part.reasoning_content);
	const reasoning = thought && {
		thinking: thought.thinking ?? thought.reasoning_content,
		signature: thought.signature,
	};
	return { ...reasoning, role: role === "developer" ? "system" : role, text: partText(message), callIds, resultIds };
}

/** The body's messages, the system prompt first. */
export function readTurns(body: Body): Turn[] {
	const system = body.system ?? body.instructions;
	const messages = body.messages ?? body.input ?? [];
	return [...(system ? [{ role: "system", content: system }] : []), ...messages]
		.filter((item: Part) => item.type !== "configuration_update")
		.map(toTurn)
		.filter((turn) => turn.role !== "system" || turn.text !== "");
}

/** Tells summary requests apart by their wording, as a model would. */
export function kindOf(turns: Turn[]): ModelRequest["kind"] {
	if (turns[0]?.text.includes("You are a context summarization assistant")) return "transcript";
	return turns.at(-1)?.text.includes("Pause the task") ? "cached" : "agent";
}
