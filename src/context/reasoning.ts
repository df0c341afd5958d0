// Reasoning is billed as output, but only some of it is in the next request.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { modelOfReply } from "../messages.ts";
import { isKnownToApply } from "../providers/rules.ts";
import { sum } from "../values.ts";

/** For how long a reply's reasoning stays in the prompt. */
type Stay = "never" | "untilUser" | "always";

/** Shared by the thoughts of one model, so that what is learned applies to them all. */
interface Habit {
	model: string;
	stay: Stay;
	/** What the model is expected to do with reasoning that it gets back. */
	usual: Stay;
}

/** The reasoning of one reply. */
export interface Thought {
	tokens: number;
	habit: Habit;
	/** How many times the user had taken the word before it. */
	round: number;
}

/** Who a request goes to, and when. */
interface Moment {
	model: string | undefined;
	round: number;
}

/** An output this far above the estimate of the visible reply is no error of the estimate. */
const HIDDEN_FACTOR = 2;
const HIDDEN_TOKENS = 100;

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
	return output > visible * HIDDEN_FACTOR + HIDDEN_TOKENS ? output - visible : 0;
}

/** Pi leaves out the thinking of other models. */
function isInPrompt({ habit, round }: Thought, at: Moment, stay = habit.stay): boolean {
	return habit.model === at.model && (stay === "always" || (stay === "untilUser" && round === at.round));
}

/** Knows which thoughts the next request will hold. */
export class Reasoning {
	private readonly habits = new Map<string, Habit>();
	private now: Moment = { model: undefined, round: 0 };
	/** The last request with usage, the thoughts of its context, and that of its reply. */
	private asked: Moment = this.now;
	private earlier: Thought[] = [];
	private latest: Thought | undefined;

	/** How much of the last usage, input and output, is reasoning that the next request will lack. */
	get dropped(): number {
		return this.droppedIf();
	}

	/** The part of a reply's tokens that the next request will lack. */
	unsent(thought: Thought | undefined): number {
		return thought && !isInPrompt(thought, this.now) ? thought.tokens : 0;
	}

	select(model: string): void {
		this.now = { ...this.now, model };
	}

	/** Providers get every other message as the user's, and after a last reply only such a message can follow. */
	pass(message: AgentMessage): void {
		if (!goesOn(message)) this.now = { ...this.now, round: this.now.round + 1 };
	}

	/** `visible` and `thinking` are the estimated tokens of the reply's two kinds of text. */
	thoughtOf(reply: AssistantMessage, visible: number, thinking: number): Thought | undefined {
		const tokens = reasoningTokens(reply, visible, thinking);
		return tokens > 0 ? { tokens, habit: this.habitOf(reply), round: this.now.round } : undefined;
	}

	/** A reply's usage has come, and covers these thoughts too. */
	count(earlier: readonly Thought[], latest: Thought | undefined): void {
		if (this.latest) this.earlier.push(this.latest);
		this.earlier.push(...earlier);
		this.latest = latest;
		this.asked = this.now;
	}

	/** For thoughts that the last usage no longer stands for. */
	forget(thoughts: readonly Thought[]): void {
		const gone = new Set(thoughts);
		this.earlier = this.earlier.filter((thought) => !gone.has(thought));
		if (this.latest && gone.has(this.latest)) this.latest = undefined;
	}

	/** A request lacked `missing` tokens, give or take `slack`. If only another habit explains that, it is adopted. */
	learn(missing: number, slack: number): void {
		const habit = (this.latest ?? this.earlier.at(-1))?.habit;
		if (!habit) return;
		const explains = (stay: Stay): boolean => {
			const dropped = this.droppedIf(habit, stay);
			return Math.abs(dropped - missing) <= slack + Math.abs(dropped) / 5;
		};
		habit.stay = ([habit.stay, habit.usual, "untilUser", "always", "never"] as const).find(explains) ?? habit.stay;
	}

	/** What `dropped` will be once this reply is the last one with usage. */
	droppedAfter(reply: AssistantMessage, thought: Thought | undefined): number {
		const asked = { model: modelOfReply(reply), round: this.now.round };
		const next = { ...asked, round: asked.round + (goesOn(reply) ? 0 : 1) };
		const isLost = (each: Thought): boolean => (each === thought || isInPrompt(each, asked)) && !isInPrompt(each, next);
		return sum([...this.earlier, this.latest, thought], (each) => (each && isLost(each) ? each.tokens : 0));
	}

	private droppedIf(habit?: Habit, stay?: Stay): number {
		const { now, asked, latest } = this;
		const held = (thought: Thought, at: Moment): number =>
			isInPrompt(thought, at, thought.habit === habit ? stay : undefined) ? thought.tokens : 0;
		const ofLatest = latest ? latest.tokens - held(latest, now) : 0;
		// The usual turn, which must not cost a walk over the context.
		if (now.model === asked.model && now.round === asked.round) return ofLatest;
		return ofLatest + sum(this.earlier, (thought) => held(thought, asked) - held(thought, now));
	}

	private habitOf(reply: AssistantMessage): Habit {
		const [model, isSent] = [modelOfReply(reply), isSentBack(reply)];
		const key = `${model} ${isSent}`;
		let habit = this.habits.get(key);
		if (!habit) {
			const usual = isKnownToApply("userDropsReasoning", { api: reply.api, id: reply.model }) ? "untilUser" : "always";
			habit = { model, usual, stay: isSent ? usual : "never" };
			this.habits.set(key, habit);
		}
		return habit;
	}
}

/** Whether the next request can do without a new user message. Pi retries after an error. */
function goesOn(message: AgentMessage): boolean {
	if (message.role !== "assistant") return message.role === "toolResult";
	return message.stopReason === "toolUse" || message.stopReason === "error";
}
