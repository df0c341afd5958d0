// Appends one user message to a provider's payload, and changes nothing else.
import { isRecord } from "../values.ts";

type Payload = Record<string, unknown>;

interface Shape {
	list: "messages" | "input";
	append(list: unknown[], text: string): unknown[];
}

const RESPONSES: Shape = {
	list: "input",
	append: (list, text) => [...list, { role: "user", content: [{ type: "input_text", text }] }],
};

const SHAPES: Record<string, Shape> = {
	"anthropic-messages": {
		list: "messages",
		// No cache_control, as four may be in use already. Effort markers and prompt updates must stay last.
		append(list, text) {
			const end = list.findLastIndex((message) => !isRecord(message) || message.role !== "system") + 1;
			return list.toSpliced(end, 0, { role: "user", content: [{ type: "text", text }] });
		},
	},
	"openai-completions": { list: "messages", append: (list, text) => [...list, { role: "user", content: text }] },
	"openai-responses": RESPONSES,
	"openai-codex-responses": RESPONSES,
};

/** `undefined` for an API or a payload that we do not know. */
export function withInstruction(api: string, payload: unknown, text: string): Payload | undefined {
	const shape = SHAPES[api];
	if (!shape || !isRecord(payload)) return undefined;
	const list = payload[shape.list];
	return Array.isArray(list) ? { ...payload, [shape.list]: shape.append(list, text) } : undefined;
}
