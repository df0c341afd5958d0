// Reasoning is billed as output, but only some of it is in the next request.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { modelOfReply } from "../messages.ts";
import { isKnownToApply, type RuleName } from "../providers/rules.ts";
import { sum } from "../values.ts";

/** For how long a reply's reasoning stays in the prompt. */
type RetentionPeriod = "never" | "untilUser" | "always";

/** How one model treats reasoning. Its replies share the object, so what is learned applies to them all. */
interface ReasoningRetention {
	model: string;
	period: RetentionPeriod;
	/** What the model is expected to do with reasoning that it gets back. */
	usual: RetentionPeriod;
	endsAtCompaction: boolean;
}

/** The reasoning of one reply. */
export interface ReplyReasoning {
	tokens: number;
	retention: ReasoningRetention;
	/** How many user messages, or messages that providers get as the user's, came before it. */
	round: number;
	/** It came before a compaction, on a model that takes no reasoning from before one. */
	isVoid?: boolean;
}

/** The model that a request goes to, and how many user messages precede it. */
interface RequestPosition {
	model: string | undefined;
	round: number;
}

/** Billed output that exceeds the visible reply by this much must be hidden reasoning, not a poor estimate. */
const HIDDEN_REASONING_FACTOR = 2;
const HIDDEN_REASONING_TOKENS = 100;

function isSentBack({ content }: AssistantMessage): boolean {
	return content.some((block) =>
		block.type === "thinking"
			? block.redacted || block.thinkingSignature || block.thinking.trim()
			: block.type === "toolCall" && block.thoughtSignature,
	);
}

/** The text of thinking may be a digest or encrypted, so the output less the visible reply says more. */
function reasoningTokens(reply: AssistantMessage, visible: number, thinking: number): number {
	const { output = 0, reasoning = 0 } = reply.usage ?? {};
	if (output <= 0) return thinking;
	if (reasoning > 0) return Math.min(reasoning, output);
	if (isSentBack(reply)) return Math.max(output - visible, (output * thinking) / Math.max(1, visible + thinking));
	return output > visible * HIDDEN_REASONING_FACTOR + HIDDEN_REASONING_TOKENS ? output - visible : 0;
}

/** Pi leaves out the thinking of other models. */
function isInPrompt(
	{ retention, round, isVoid }: ReplyReasoning,
	at: RequestPosition,
	period = retention.period,
): boolean {
	if (isVoid) return false;
	return retention.model === at.model && (period === "always" || (period === "untilUser" && round === at.round));
}

/** Knows which replies' reasoning the next request will hold. */
export class ReasoningTracker {
	private readonly retentions = new Map<string, ReasoningRetention>();
	private now: RequestPosition = { model: undefined, round: 0 };
	/** The last request that reported usage. `earlier` is the reasoning in its context, `latest` that of its reply. */
	private asked: RequestPosition = this.now;
	private readonly earlier = new Set<ReplyReasoning>();
	private latest: ReplyReasoning | undefined;
	private newestRetention: ReasoningRetention | undefined;

	/** How much of the last usage, input and output, is reasoning that the next request will lack. */
	get dropped(): number {
		return this.droppedIf();
	}

	/** The part of a reply's tokens that the next request will lack. */
	unsent(reasoning: ReplyReasoning | undefined): number {
		return reasoning && !isInPrompt(reasoning, this.now) ? reasoning.tokens : 0;
	}

	/** How much more than that the first request after a compaction would lack. */
	lostInCompaction(reasoning: ReplyReasoning | undefined): number {
		return reasoning?.retention.endsAtCompaction ? reasoning.tokens - this.unsent(reasoning) : 0;
	}

	/** For a model whose error has shown that it takes no reasoning from before a compaction. */
	endAtCompaction(model: string): void {
		for (const retention of this.retentions.values()) if (retention.model === model) retention.endsAtCompaction = true;
	}

	countCompaction(reasoning: ReplyReasoning | undefined): void {
		this.forget(reasoning);
		if (reasoning?.retention.endsAtCompaction) reasoning.isVoid = true;
	}

	select(model: string): void {
		this.now = { ...this.now, model };
	}

	/** Providers get every other message as the user's, and after a last reply only such a message can follow. */
	countMessage(message: AgentMessage): void {
		if (!continuesTurn(message)) this.now = { ...this.now, round: this.now.round + 1 };
	}

	/** `visible` and `thinking` are the estimated tokens of the reply's two kinds of text. */
	reasoningOf(reply: AssistantMessage, visible: number, thinking: number): ReplyReasoning | undefined {
		const tokens = reasoningTokens(reply, visible, thinking);
		return tokens > 0 ? { tokens, retention: this.retentionOf(reply), round: this.now.round } : undefined;
	}

	/** A reply has reported usage, which covers this reasoning too. */
	count(earlier: readonly ReplyReasoning[], latest: ReplyReasoning | undefined): void {
		for (const each of [this.latest, ...earlier]) if (each) this.earlier.add(each);
		this.latest = latest;
		this.newestRetention = (latest ?? earlier.at(-1))?.retention ?? this.newestRetention;
		this.asked = this.now;
	}

	/** For a reply that a compaction or a context edit has removed. Returns by how much that lowers `dropped`. */
	forget(reasoning: ReplyReasoning | undefined): number {
		if (!reasoning) return 0;
		const isLatest = reasoning === this.latest;
		if (isLatest) this.latest = undefined;
		else if (!this.earlier.delete(reasoning)) return 0;
		const wasCounted = isLatest || isInPrompt(reasoning, this.asked);
		return (Number(wasCounted) - Number(isInPrompt(reasoning, this.now))) * reasoning.tokens;
	}

	/** A request lacked `missing` tokens, give or take `slack`. If only another retention period explains that, it is adopted. */
	learn(missing: number, slack: number): void {
		const retention = this.newestRetention;
		if (!retention) return;
		const explains = (period: RetentionPeriod): boolean => {
			const dropped = this.droppedIf(retention, period);
			return Math.abs(dropped - missing) <= slack + Math.abs(dropped) / 5;
		};
		retention.period =
			([retention.period, retention.usual, "untilUser", "always", "never"] as const).find(explains) ?? retention.period;
	}

	/** What `dropped` will be once this reply is the last one with usage. */
	droppedAfter(reply: AssistantMessage, reasoning: ReplyReasoning | undefined): number {
		const asked = { model: modelOfReply(reply), round: this.now.round };
		const next = { ...asked, round: asked.round + (continuesTurn(reply) ? 0 : 1) };
		const isLost = (each: ReplyReasoning): boolean =>
			(each === reasoning || isInPrompt(each, asked)) && !isInPrompt(each, next);
		return sum([...this.earlier, this.latest, reasoning], (each) => (each && isLost(each) ? each.tokens : 0));
	}

	private droppedIf(retention?: ReasoningRetention, period?: RetentionPeriod): number {
		const { now, asked, latest } = this;
		const held = (reasoning: ReplyReasoning, at: RequestPosition): number =>
			isInPrompt(reasoning, at, reasoning.retention === retention ? period : undefined) ? reasoning.tokens : 0;
		const ofLatest = latest ? latest.tokens - held(latest, now) : 0;
		// The usual turn, which must not cost a walk over the context.
		if (now.model === asked.model && now.round === asked.round) return ofLatest;
		return ofLatest + sum(this.earlier, (reasoning) => held(reasoning, asked) - held(reasoning, now));
	}

	private retentionOf(reply: AssistantMessage): ReasoningRetention {
		const [model, isSent] = [modelOfReply(reply), isSentBack(reply)];
		const key = `${model} ${isSent}`;
		let retention = this.retentions.get(key);
		if (!retention) {
			const has = (rule: RuleName): boolean => isKnownToApply(rule, { id: reply.model });
			const usual = has("userDropsReasoning") ? "untilUser" : "always";
			const endsAtCompaction = has("boundThinking") || has("compactionDropsReasoning");
			retention = { model, usual, endsAtCompaction, period: isSent ? usual : "never" };
			this.retentions.set(key, retention);
		}
		return retention;
	}
}

/** Whether the next request can do without a new user message. Pi retries after an error. */
function continuesTurn(message: AgentMessage): boolean {
	if (message.role !== "assistant") return message.role === "toolResult";
	return message.stopReason === "toolUse" || message.stopReason === "error";
}
