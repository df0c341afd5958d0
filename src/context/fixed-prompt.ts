import { getCurrentSystemMessage, getSystemMessageText, type SystemMessage, type Tool } from "@earendil-works/pi-ai";
import { sum } from "../values.ts";
import type { TokenRate } from "./rate.ts";

export function declarationChars({ name, description, parameters }: Tool): number {
	return JSON.stringify({ name, description, parameters }).length;
}

/** The part of every request that compaction cannot shrink: the system prompt and the tool declarations. */
export class FixedPrompt {
	promptChars = 0;
	toolChars = 0;
	toolNames = new Set<string>();
	private current: SystemMessage | undefined;
	private measured = { chars: 0, tokens: 0 };

	get chars(): number {
		return this.promptChars + this.toolChars;
	}

	get isMeasured(): boolean {
		return this.measured.tokens > 0;
	}

	/** Later system messages patch the first. */
	update(message: SystemMessage): void {
		this.current = getCurrentSystemMessage(this.current ? [this.current, message] : [message]);
		const tools = this.current?.toolsAdded ?? [];
		this.promptChars = this.current ? getSystemMessageText(this.current).length : 0;
		this.toolChars = sum(tools, declarationChars);
		this.toolNames = new Set(tools.map((tool) => tool.name));
	}

	/** Usage also covers what the session does not record: the provider's framing, a prompt forced by an extension. */
	measure(tokens: number): void {
		this.measured = { chars: this.chars, tokens };
	}

	tokens(rate: TokenRate): number {
		return Math.max(0, this.measured.tokens + (this.chars - this.measured.chars) * rate.tokensPerChar);
	}
}
