// What we change in each request of the agent's, and what we learn from it.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type Api, getCurrentSystemMessage, type Model, type ProviderHeaders } from "@earendil-works/pi-ai";
import { IMAGES_MESSAGE } from "../memory/carried/images.ts";
import { lacksRecall, recallHint } from "../memory/recall/activation.ts";
import { RequestWatcher } from "../memory/shown.ts";
import { withSections } from "../memory/tags.ts";
import { isFailedReply, messageKey, promptTokens, textsOf } from "../messages.ts";
import { FirstInLine } from "../pi/first-in-line.ts";
import type { Host } from "../pi/host.ts";
import { LiveRequests } from "../pi/live-requests.ts";
import { isVirtual, nameOf, physicalModel } from "../pi/models.ts";
import { requestLimitsFor } from "../providers/hosts.ts";
import { textOfPayload } from "../providers/payload.ts";
import { repaired, writerOf } from "../providers/rules.ts";
import { mapStrings } from "../providers/sent-text.ts";
import type { ContextWindow } from "./context-window.ts";
import { BranchFollower } from "./follow.ts";
import type { ContextTracker } from "./tracker.ts";

const HELD_BACK = "Another extension has to see what the undo brought back, so the agent gets it after its next reply.";

/** Pi does not know of a pending compaction, so the cut is made here. */
function withPendingCut(messages: AgentMessage[], { items, restored }: ContextWindow): AgentMessage[] {
	const [summary, ...kept] = items;
	const keys = new Set(kept.map((item) => messageKey(item.message)));
	const first = messages.findIndex((message) => keys.has(messageKey(message)));
	const system = getCurrentSystemMessage(messages.filter(({ role }) => role === "system"));
	const tail = first < 0 ? [] : messages.slice(first).filter(({ role }) => role !== "system");
	// Handlers may change their messages in place.
	const added = structuredClone([...(summary ? [summary] : []), ...restored].map(({ message }) => message));
	return [...(system ? [system] : []), ...added, ...tail];
}

/** Puts in the summary in force, with its carried sections and images. Pi keeps a list that stays the same as it is. */
function withSummary(shown: AgentMessage[], context: ContextWindow, mustCut: boolean): AgentMessage[] {
	const { carried, images } = context;
	const messages = (mustCut ? withPendingCut(shown, context) : shown).filter(
		(message) => message.role !== "custom" || message.customType !== IMAGES_MESSAGE,
	);
	const at = messages.findIndex((message) => message.role === "compactionSummary");
	const message = messages[at];
	if (message?.role !== "compactionSummary") return messages;
	if (carried?.sections) message.summary = withSections(message.summary, carried.sections);
	// Pi sizes `max_tokens` by the last reply's usage, unless an earlier message is newer than that reply.
	message.timestamp = Math.max(message.timestamp, carried?.timestamp ?? 0);
	return images ? messages.toSpliced(at + 1, 0, structuredClone(images)) : messages;
}

/**
 * Pi limits the next reply by the last one's usage, which may hold a jump that we doubt, or reasoning that is not sent.
 * Near the window that would leave the reply no room, so the request's copy gets our figure.
 */
function withTrueUsage(messages: AgentMessage[], tracker: ContextTracker, model: Model<Api>): AgentMessage[] {
	const at = messages.findLastIndex((message) => message.role === "assistant" && !isFailedReply(message));
	const reply = messages[at];
	if (reply?.role !== "assistant") return messages;
	const [reported, since] = [promptTokens(reply.usage) + reply.usage.output, tracker.tokensSinceReply];
	const { comfortableRequestTokens } = requestLimitsFor(model.contextWindow, model.contextWindow);
	if (reported + since <= Math.max(comfortableRequestTokens, tracker.tokens)) return messages;
	return messages.with(at, { ...reply, usage: { ...reply.usage, totalTokens: Math.round(tracker.tokens - since) } });
}

/** A request's way through Pi's hooks. The methods stand in the order in which Pi calls them. */
export class AgentRequests {
	readonly live = new LiveRequests();
	private readonly host: Host;
	private readonly follower: BranchFollower;
	private readonly watchers = new WeakMap<ContextTracker, RequestWatcher>();
	private readonly line = new FirstInLine();
	/** What the request was given at `context`. */
	private given: Pick<ContextWindow, "compaction" | "carried" | "images"> | "heldBack" | undefined;
	private headers: ProviderHeaders | undefined;
	private hint = "";
	/** Whether the recall tool went out, and with which summary and model that was checked. */
	private recall = { checkedAt: "", isLacking: false };

	constructor(host: Host) {
		this.host = host;
		this.follower = new BranchFollower(host.ctx.sessionManager);
	}

	get tracker(): ContextTracker {
		return this.follower.sync();
	}

	watcherOf(tracker: ContextTracker): RequestWatcher {
		const { ctx, file } = this.host;
		const watcher =
			this.watchers.get(tracker) ??
			new RequestWatcher(
				tracker.context,
				() => ctx.sessionManager.getBranch(),
				(type, data) => file.append(type, data),
			);
		this.watchers.set(tracker, watcher);
		return watcher;
	}

	/** Pi copies the messages just before it calls the first `context` handler, which a getter in the prompt notices. */
	markedPrompt(message: AgentMessage): AgentMessage | undefined {
		if ((message.role !== "user" && message.role !== "custom") || this.tracker.context.restored.length === 0)
			return undefined;
		const blocks = typeof message.content === "string" ? [{ type: "text", text: message.content }] : message.content;
		const content = blocks.map(({ type, ...rest }) =>
			Object.defineProperty({ type, ...rest }, "type", {
				get: () => {
					this.line.touch();
					return type;
				},
			}),
		);
		return { ...message, content } as AgentMessage;
	}

	/** At `context`, so that as many handlers as can be see what we add. What an undo restores must pass them all. */
	addSummary(messages: AgentMessage[]): AgentMessage[] {
		const { isFirst } = this.line;
		const { context } = this.tracker;
		if (!isFirst && context.restored.length > 0) {
			this.given = "heldBack";
			this.host.notices.warnOnce(HELD_BACK, `${HELD_BACK} ${context.compaction?.id}`);
			return messages;
		}
		this.given = { compaction: context.compaction, carried: context.carried, images: context.images };
		return context.compaction ? withSummary(messages, context, context.pendingCompaction !== undefined) : messages;
	}

	compareMessages(messages: readonly AgentMessage[]): void {
		if (this.given !== "heldBack") this.watcherOf(this.tracker).compareMessages(messages);
	}

	/** At `context_with_system`, once a compaction that was due has been made. */
	finishMessages(shown: AgentMessage[]): AgentMessage[] {
		const { ctx, hooks } = this.host;
		const { given, tracker } = this;
		const { context, facts } = tracker;
		const model = physicalModel(ctx, tracker.lastReply);
		// A request without what an undo restored cannot be repeated for a summary.
		this.live.begin(given === "heldBack" ? null : ctx.sessionManager.getLeafId());
		const isCut = given !== "heldBack" && given?.compaction !== context.compaction;
		const isChanged =
			isCut || (given !== "heldBack" && (given?.carried !== context.carried || given?.images !== context.images));
		let messages = isChanged ? withSummary(shown, context, isCut && context.pendingCompaction !== undefined) : shown;

		const place = `${context.compaction?.id} ${model && nameOf(model)}`;
		this.hint = recallHint(messages, context.hidden);
		const mustCheck = this.hint !== "" && place !== this.recall.checkedAt;
		const summary = messages.find((message) => message.role === "compactionSummary");
		if (summary && (mustCheck || !this.recall.isLacking)) summary.summary += this.hint;
		if (!model) return messages;
		if ((mustCheck || !hooks.areInHand) && !isVirtual(model)) {
			hooks.catchNextRequest(model, (payload) => {
				if (mustCheck) this.recall = { checkedAt: place, isLacking: lacksRecall(payload, this.hint) };
				return this.withTrueHint(payload, this.recall.isLacking);
			});
		}

		messages = withTrueUsage(messages, tracker, model);
		const replies = isVirtual(ctx.model) ? messages.filter((message) => message.role === "assistant") : [];
		const targets = [model, ...replies.map(writerOf)];
		return repaired(messages, targets, tracker.prefixChangedAt, (each, rule) => facts.applies(each, rule));
	}

	noteHeaders(headers: ProviderHeaders): void {
		if (this.live.isSending) this.headers = headers;
	}

	/** Returns the payload to send in its place, if any. */
	payloadPassing(payload: unknown): unknown {
		const own = this.host.hooks.ownPayload(payload);
		if (own !== undefined || !this.live.isSending) return own;
		this.takeHeaders();
		const sent = this.withTrueHint(payload, this.hint !== "" && lacksRecall(payload, this.hint));
		this.live.notePayload(sent);
		return sent;
	}

	replied(api: string): void {
		const { tracker } = this;
		this.host.hooks.stopCatching();
		this.takeHeaders();
		if (this.given === "heldBack") return;
		const [firstText = ""] = tracker.context.items.slice(0, 1).flatMap(({ message }) => textsOf(message));
		this.watcherOf(tracker).comparePayload(textOfPayload(api, this.live.payload, firstText));
	}

	private withTrueHint(payload: unknown, isRecallLacking: boolean): unknown {
		return isRecallLacking && this.hint ? mapStrings(payload, (text) => text.replace(this.hint, "")) : payload;
	}

	private takeHeaders(): void {
		const model = this.headers && physicalModel(this.host.ctx, this.tracker.lastReply);
		if (model && this.headers) this.host.hooks.noteHeaders(model, this.headers);
		this.headers = undefined;
	}
}
