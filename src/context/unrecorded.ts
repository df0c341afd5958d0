import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { estimateTools } from "./fixed-prompt.ts";
import type { Unrecorded } from "./size.ts";
import { addEstimates, EMPTY_ESTIMATE, estimateText } from "./token-estimate.ts";
import type { ContextTracker } from "./tracker.ts";

/** Pi records the prompt and tools only when it sends them, so a new session or a reload is ahead of its record. */
export function unrecordedPrompt(
	pi: ExtensionAPI,
	ctx: ExtensionContext,
	{ fixed: recorded, isEstimate, rate }: ContextTracker,
): Unrecorded {
	const newTools = pi.getActiveTools().filter((name) => !recorded.toolNames.has(name));
	const declarations = newTools.length > 0 ? pi.getAllTools().filter(({ name }) => newTools.includes(name)) : [];
	// During a run the prompt may be one that an extension forced, which usage already covers.
	const isComparable = ctx.isIdle() || (isEstimate && !recorded.isMeasured);
	const text = isComparable ? ctx.getSystemPrompt() : "";
	const prompt =
		text.length > recorded.prompt.chars ? addEstimates(estimateText(text), recorded.prompt, -1) : EMPTY_ESTIMATE;
	const tools = estimateTools(declarations);
	return {
		promptChars: prompt.chars,
		toolChars: tools.chars,
		tokens: Math.max(0, rate.tokens(addEstimates(prompt, tools))),
	};
}
