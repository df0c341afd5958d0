import { getCurrentSystemMessage, getSystemMessageText, type SystemMessage, type Tool } from "@earendil-works/pi-ai";
import { type Bulk, bulkOfText, NO_BULK, plus } from "./bulk.ts";
import type { TokenRate } from "./rate.ts";

export function bulkOfTools(tools: readonly Tool[]): Bulk {
	return bulkOfText(
		tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters })).join(""),
	);
}

/** The part of every request that compaction cannot shrink: the system prompt and the tool declarations. */
export class FixedPrompt {
	prompt: Bulk = NO_BULK;
	tools: Bulk = NO_BULK;
	/** Both together. It is a new object after every change. */
	bulk: Bulk = NO_BULK;
	toolNames = new Set<string>();
	private current: SystemMessage | undefined;
	private measured = { bulk: NO_BULK, tokens: 0 };

	get isMeasured(): boolean {
		return this.measured.tokens > 0;
	}

	/** Later system messages patch the first. */
	update(message: SystemMessage): void {
		this.current = getCurrentSystemMessage(this.current ? [this.current, message] : [message]);
		const tools = this.current?.toolsAdded ?? [];
		this.prompt = bulkOfText(this.current ? getSystemMessageText(this.current) : "");
		this.tools = bulkOfTools(tools);
		this.bulk = plus(this.prompt, this.tools);
		this.toolNames = new Set(tools.map((tool) => tool.name));
	}

	/** Usage also covers what the session does not record: the provider's framing, a prompt forced by an extension. */
	measure(tokens: number): void {
		this.measured = { bulk: this.bulk, tokens };
	}

	tokensSince(earlier: Bulk, rate: TokenRate): number {
		return earlier === this.bulk ? 0 : rate.tokens(plus(this.bulk, earlier, -1));
	}

	tokens(rate: TokenRate): number {
		return Math.max(0, this.measured.tokens + this.tokensSince(this.measured.bulk, rate));
	}
}
