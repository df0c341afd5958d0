import { getCurrentSystemMessage, getSystemMessageText, type SystemMessage, type Tool } from "@earendil-works/pi-ai";
import type { TokenRate } from "./rate.ts";
import { addEstimates, EMPTY_ESTIMATE, estimateText, type TokenEstimate } from "./token-estimate.ts";

export function estimateTools(tools: readonly Tool[]): TokenEstimate {
	return estimateText(
		tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters })).join(""),
	);
}

/** The part of every request that compaction cannot shrink: the system prompt and the tool declarations. */
export class FixedPrompt {
	prompt: TokenEstimate = EMPTY_ESTIMATE;
	tools: TokenEstimate = EMPTY_ESTIMATE;
	/** Both together. It is a new object after every change. */
	estimate: TokenEstimate = EMPTY_ESTIMATE;
	toolNames = new Set<string>();
	private current: SystemMessage | undefined;
	private measured = { estimate: EMPTY_ESTIMATE, tokens: 0 };

	get isMeasured(): boolean {
		return this.measured.tokens > 0;
	}

	/** Later system messages patch the first. */
	update(message: SystemMessage): void {
		this.current = getCurrentSystemMessage(this.current ? [this.current, message] : [message]);
		const tools = this.current?.toolsAdded ?? [];
		this.prompt = estimateText(this.current ? getSystemMessageText(this.current) : "");
		this.tools = estimateTools(tools);
		this.estimate = addEstimates(this.prompt, this.tools);
		this.toolNames = new Set(tools.map((tool) => tool.name));
	}

	/** Usage also covers what the session does not record: the provider's framing, a prompt forced by an extension. */
	measure(tokens: number): void {
		this.measured = { estimate: this.estimate, tokens };
	}

	tokensSince(earlier: TokenEstimate, rate: TokenRate): number {
		return earlier === this.estimate ? 0 : rate.tokens(addEstimates(this.estimate, earlier, -1));
	}

	tokens(rate: TokenRate): number {
		return Math.max(0, this.measured.tokens + this.tokensSince(this.measured.estimate, rate));
	}
}
