// Some servers, such as Ollama, cut a prompt that is too long without an error, and report the size of what is left.
// The symptom is a request that only added to the last one, and was not counted as larger.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { Facts } from "../log/facts.ts";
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
	/** An extension after ours takes text out, so the payloads that we see say nothing about what the server got. */
	private isPrunedAfterUs = false;

	/** Once the symptom has been seen, the second sighting must rule out a later handler. */
	needsFinalPayload(model: Model<Api>, facts: Facts): boolean {
		return !this.isPrunedAfterUs && facts.sightings(model, "cutsPrompts") > 0 && !facts.holds(model, "cutsPrompts");
	}

	noteFinalPayload(ours: unknown, final: unknown): void {
		this.isPrunedAfterUs ||= hasLostText(ours, final);
	}

	lessonFrom(
		earlier: LiveRequest,
		later: LiveRequest,
		model: Model<Api>,
		meter: Meter,
	): RecordData<"lesson"> | undefined {
		const { facts, context } = meter.view;
		const lesson = { model: nameOf(model), lesson: "cutsPrompts" };
		if (this.isPrunedAfterUs)
			return facts.sightings(model, "cutsPrompts") === 1 ? { ...lesson, isDisproved: true } : undefined;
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
		if (at < 0 || mayDropReasoning || !earlier.payload || !later.payload || hasLostText(earlier.payload, later.payload))
			return undefined;
		const growth = JSON.stringify(later.payload).length - JSON.stringify(earlier.payload).length;
		return growth >= MIN_GROWTH_CHARS ? { ...lesson, tokens: before } : undefined;
	}
}
