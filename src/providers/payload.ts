// Adds an instruction at the end of a provider's payload, and changes nothing before it.
// The payload is the live request's own, so it is copied along the changed path and never written to.

import { isRecord } from "../values.ts";

type Node = Record<string, unknown>;
type Edit = (list: unknown[], text: string) => unknown[];

/** A user message of its own, or text that continues the agent's turn, as the end of a tool result. */
export type InstructionPlacement = "user" | "inTurn";

interface Format extends Partial<Record<InstructionPlacement, Edit>> {
	/** Where the payload has its messages. */
	path: readonly string[];
	/** Items at the end that set the thinking level or update the prompt. The instruction goes before them. */
	staysLast?(item: Node): boolean;
}

const MADE_UP_CALL = { id: "summary01", name: "next_step" };

function lastOf(list: readonly unknown[]): Node {
	const last = list.at(-1);
	return isRecord(last) ? last : {};
}

/** Continues the last message in `field`, which holds either text or blocks. */
function withLastMessageExtended(list: unknown[], field: string, text: string, block: Node): unknown[] {
	const { [field]: old } = lastOf(list);
	return list.with(-1, { ...lastOf(list), [field]: Array.isArray(old) ? [...old, block] : `${old}\n\n${text}` });
}

const CHAT: Format = {
	path: ["messages"],
	user: (list, text) => [...list, { role: "user", content: text }],
	inTurn: (list, text) => withLastMessageExtended(list, "content", text, { type: "text", text }),
};

const RESPONSES: Format = {
	path: ["input"],
	staysLast: ({ type }) => type === "configuration_update",
	user: (list, text) => [...list, { role: "user", content: [{ type: "input_text", text }] }],
	inTurn: (list, text) =>
		withLastMessageExtended(list, "output" in lastOf(list) ? "output" : "content", text, { type: "input_text", text }),
};

const GOOGLE: Format = { path: ["contents"], user: (list, text) => [...list, { role: "user", parts: [{ text }] }] };

// Anthropic and Bedrock cache whole blocks, so there the last result stays as it is and a made-up call follows.
const FORMATS: Record<string, Format> = {
	"openai-completions": CHAT,
	"mistral-conversations": CHAT,
	"openai-responses": RESPONSES,
	"openai-codex-responses": RESPONSES,
	"azure-openai-responses": RESPONSES,
	"google-generative-ai": GOOGLE,
	"google-vertex": GOOGLE,
	"google-interactions": {
		path: ["input"],
		user: (list, text) => [...list, { type: "user_input", content: [{ type: "text", text }] }],
	},
	"anthropic-messages": {
		path: ["messages"],
		staysLast: ({ role }) => role === "system",
		// Nothing gets `cache_control`, as four may be in use already.
		user: (list, text) => [...list, { role: "user", content: [{ type: "text", text }] }],
		inTurn: (list, text) => [
			...list,
			{ role: "assistant", content: [{ type: "tool_use", ...MADE_UP_CALL, input: {} }] },
			{ role: "user", content: [{ type: "tool_result", tool_use_id: MADE_UP_CALL.id, content: text }] },
		],
	},
	"bedrock-converse-stream": {
		path: ["messages"],
		// A block behind the `cachePoint`, since Bedrock has been seen to reject two user messages in a row.
		user: (list, text) => withLastMessageExtended(list, "content", text, { text }),
		inTurn: (list, text) => [
			...list,
			{ role: "assistant", content: [{ toolUse: { toolUseId: MADE_UP_CALL.id, name: MADE_UP_CALL.name, input: {} } }] },
			{ role: "user", content: [{ toolResult: { toolUseId: MADE_UP_CALL.id, content: [{ text }] } }] },
		],
	},
	"pi-messages": {
		path: ["context", "messages"],
		user: (list, text) => [...list, { role: "user", content: text, timestamp: Date.now() }],
		inTurn: CHAT.inTurn,
	},
};

function withListEdited(
	node: unknown,
	[key, ...rest]: readonly string[],
	edit: (list: unknown[]) => unknown[],
): unknown {
	if (key === undefined) return Array.isArray(node) && node.length > 0 ? edit(node) : undefined;
	const inner = isRecord(node) ? withListEdited(node[key], rest, edit) : undefined;
	return isRecord(node) && inner ? { ...node, [key]: inner } : undefined;
}

/** `undefined` for an API or a payload that we do not know, or that does not have this shape. */
export function withInstruction(api: string, payload: unknown, shape: InstructionPlacement, text: string): unknown {
	const format = FORMATS[api];
	const edit = format?.[shape];
	if (!edit) return undefined;
	return withListEdited(payload, format.path, (list) => {
		const end = list.findLastIndex((item) => !(isRecord(item) && format.staysLast?.(item))) + 1;
		return [...edit(list.slice(0, end), text), ...list.slice(end)];
	});
}

/** Google's payloads hold their request's abort signal, so a repeated one must take that of its `own`. */
export function withOwnSignal(payload: unknown, own: unknown): unknown {
	if (!isRecord(payload) || !isRecord(payload.config) || !isRecord(own) || !isRecord(own.config)) return payload;
	return { ...payload, config: { ...payload.config, abortSignal: own.config.abortSignal } };
}
