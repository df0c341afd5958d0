// Some servers, such as Ollama, cut a prompt that is too long without an error, and report the size of what is left.
// The symptom is a request that only added to the last one, and was not counted as larger.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { RecordData } from "../log/records.ts";
import { nameOf, promptTokens } from "../messages.ts";
import type { LiveRequest } from "../pi/live-requests.ts";
import { MIN_WINDOW_TOKENS } from "../providers/errors.ts";
import { isSelfHosted } from "../providers/hosts.ts";
import { hasLostText } from "../providers/sent-text.ts";
import type { Meter } from "../size/meter.ts";

/** No tokenizer counts this much more text as nothing. */
const MIN_GROWTH_CHARS = 400;

export class Truncation {
	lessonFrom(
		earlier: LiveRequest,
		later: LiveRequest,
		model: Model<Api>,
		meter: Meter,
	): RecordData<"lesson"> | undefined {
		const { context } = meter.view;
		const lesson = { model: nameOf(model), lesson: "cutsPrompts" };
		// On the other hosted APIs a request can ask the provider to clear old messages, which looks the same.
		if (model.api !== "openai-completions" && !isSelfHosted(model)) return undefined;
		const [before, after] = [promptTokens(earlier.reply.usage), promptTokens(later.reply.usage)];
		if (after > before || after < MIN_WINDOW_TOKENS || earlier.reply.model !== later.reply.model) return undefined;
		const at = context.items.findLastIndex(({ message }) => message === earlier.reply);
		// A user message may make the server drop earlier reasoning.
		const hasThought = context.items.some(
			({ message }) => message.role === "assistant" && message.content.some(({ type }) => type === "thinking"),
		);
		const mayDropReasoning =
			hasThought && context.items.slice(at + 1).some(({ message }) => message.role !== "toolResult");
		if (
			at < 0 ||
			mayDropReasoning ||
			!earlier.sentPayload ||
			!later.sentPayload ||
			hasLostText(earlier.sentPayload, later.sentPayload)
		)
			return undefined;
		const growth = JSON.stringify(later.sentPayload).length - JSON.stringify(earlier.sentPayload).length;
		return growth >= MIN_GROWTH_CHARS ? { ...lesson, tokens: before } : undefined;
	}
}
