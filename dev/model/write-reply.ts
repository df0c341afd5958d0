import type { Answer, Protocol, WireEvent } from "./types.ts";

function promptTokens({ usage }: Answer): number {
	return usage.input + usage.cacheRead + usage.cacheWrite;
}

function* completions(answer: Answer): Generator<WireEvent> {
	const chunk = (delta: object, finish: string | null = null): WireEvent => ({
		id: answer.id,
		choices: [{ index: 0, delta, finish_reason: finish }],
	});
	if (answer.thinking) yield chunk({ reasoning_content: answer.thinking });
	for (const content of answer.chunks) yield chunk({ content });
	for (const [index, { id, name, args }] of answer.calls.entries()) {
		yield chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: JSON.stringify(args) } }] });
	}
	const finish = answer.calls.length > 0 ? "tool_calls" : "stop";
	yield {
		...chunk({}, answer.cutShort ? "length" : finish),
		usage: {
			prompt_tokens: promptTokens(answer),
			completion_tokens: answer.usage.output,
			prompt_tokens_details: { cached_tokens: answer.usage.cacheRead, cache_write_tokens: answer.usage.cacheWrite },
		},
	};
}

function* anthropic(answer: Answer): Generator<WireEvent> {
	const usage = {
		input_tokens: answer.usage.input,
		cache_read_input_tokens: answer.usage.cacheRead,
		cache_creation_input_tokens: answer.usage.cacheWrite,
		output_tokens: 0,
	};
	yield { type: "message_start", message: { id: answer.id, model: answer.model, role: "assistant", usage } };
	let index = 0;
	function* block(start: object, deltas: object[]): Generator<WireEvent> {
		yield { type: "content_block_start", index, content_block: start };
		for (const delta of deltas) yield { type: "content_block_delta", index, delta };
		yield { type: "content_block_stop", index: index++ };
	}
	if (answer.thinking) yield* block({ type: "thinking", thinking: answer.thinking, signature: answer.signature }, []);
	const texts = answer.chunks.map((text) => ({ type: "text_delta", text }));
	if (texts.length > 0) yield* block({ type: "text", text: "" }, texts);
	for (const { id, name, args } of answer.calls) {
		const json = { type: "input_json_delta", partial_json: JSON.stringify(args) };
		yield* block({ type: "tool_use", id, name, input: {} }, [json]);
	}
	const reason = answer.calls.length > 0 ? "tool_use" : "end_turn";
	yield {
		type: "message_delta",
		delta: { stop_reason: answer.cutShort ? "max_tokens" : reason },
		usage: { ...usage, output_tokens: answer.usage.output },
	};
	yield { type: "message_stop" };
}

function* responses(answer: Answer): Generator<WireEvent> {
	yield { type: "response.created", response: { id: answer.id } };
	let position = 0;
	function* output(item: object, deltas: string[]): Generator<WireEvent> {
		const output_index = position++;
		yield { type: "response.output_item.added", output_index, item };
		for (const delta of deltas) yield { type: "response.output_text.delta", output_index, delta };
		yield { type: "response.output_item.done", output_index, item };
	}
	if (answer.chunks.length > 0) {
		const content = [{ type: "output_text", text: answer.chunks.join("") }];
		yield* output({ type: "message", id: `msg_${answer.id}`, role: "assistant", content }, answer.chunks);
	}
	for (const { id, name, args } of answer.calls) {
		yield* output({ type: "function_call", id: `fc_${id}`, call_id: id, name, arguments: JSON.stringify(args) }, []);
	}
	const usage = {
		input_tokens: promptTokens(answer),
		input_tokens_details: { cached_tokens: answer.usage.cacheRead, cache_write_tokens: answer.usage.cacheWrite },
		output_tokens: answer.usage.output,
		total_tokens: promptTokens(answer) + answer.usage.output,
	};
	const status = answer.cutShort ? "incomplete" : "completed";
	const incomplete_details = answer.cutShort ? { reason: "max_output_tokens" } : undefined;
	yield { type: `response.${status}`, response: { id: answer.id, status, incomplete_details, usage } };
}

export const WRITERS: Record<Protocol, (answer: Answer) => Generator<WireEvent>> = {
	"openai-completions": completions,
	"anthropic-messages": anthropic,
	"openai-responses": responses,
	"openai-codex-responses": responses,
};
