// Some servers, such as Ollama, cut a prompt that is too long without an error, and report the size of what is left.
import type { Api, Model } from "@earendil-works/pi-ai";
import { promptTokens } from "../messages.ts";
import type { LiveRequest } from "../pi/live-requests.ts";
import { MIN_WINDOW_TOKENS } from "../providers/errors.ts";
import { isSelfHosted } from "../providers/hosts.ts";
import type { ContextItem } from "./context-window.ts";

/** No tokenizer counts this much more text as nothing. */
const MIN_GROWTH_CHARS = 400;

/** On the other hosted APIs a request can ask the provider to clear old messages, which looks the same. */
export function mayCutPrompts(model: Model<Api>): boolean {
	return model.api === "openai-completions" || isSelfHosted(model);
}

/** The most that the server is known to take, if the later request held more than the earlier and was not counted as more. */
export function sizeCutTo(earlier: LiveRequest, later: LiveRequest, items: readonly ContextItem[]): number | undefined {
	const [before, after] = [promptTokens(earlier.reply.usage), promptTokens(later.reply.usage)];
	if (after > before || after < MIN_WINDOW_TOKENS || earlier.reply.model !== later.reply.model) return undefined;
	const at = items.findLastIndex(({ message }) => message === earlier.reply);
	// A user message may make the server drop earlier reasoning.
	const mayDropReasoning =
		items.some(({ reasoning }) => reasoning) &&
		items.slice(at + 1).some(({ message }) => message.role !== "toolResult");
	if (at < 0 || mayDropReasoning || !earlier.payload || !later.payload) return undefined;
	// The payloads show what was really sent, after a compaction or another extension has taken things out.
	const growth = JSON.stringify(later.payload).length - JSON.stringify(earlier.payload).length;
	return growth >= MIN_GROWTH_CHARS ? before : undefined;
}
