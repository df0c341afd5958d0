// The two moments in a run at which a summary can start, be waited for, or take effect.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { CompactionEntryDraft, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { Host } from "../pi/host.ts";
import type { Compactor, Status } from "./compactor.ts";
import { compactedMessages, sizesOf, toCompaction } from "./finished.ts";

export class InRun {
	private readonly host: Host;
	private readonly compactor: Compactor;
	/** The tool calls of this turn that asked to end the run. */
	private readonly endingCalls = new Set<string>();

	constructor(host: Host, compactor: Compactor) {
		this.host = host;
		this.compactor = compactor;
	}

	noteEndingCall(toolCallId: string): void {
		this.endingCalls.add(toolCallId);
	}

	/** A draft compacts without ending the run; `ctx.compact()` here would abort it. */
	async atTurnEnd(event: TurnEndEvent): Promise<CompactionEntryDraft | undefined> {
		const { ctx } = this.host;
		const { message, toolResults, entries } = event;
		const hasWorkLeft = toolResults.some((result) => !this.endingCalls.has(result.toolCallId));
		this.endingCalls.clear();
		// A draft on a failed turn would switch off Pi's overflow recovery.
		if (message.role !== "assistant" || !["stop", "toolUse"].includes(message.stopReason)) return undefined;

		const goesOn = hasWorkLeft || event.continue || ctx.hasPendingMessages();
		// Without a UI the process usually exits with the run, and would waste a summary started now.
		const canStart = (goesOn || ctx.hasUI) && !entries.some((draft) => draft.type === "compaction");
		const status = await this.compactor.advance({ canStart, canWait: goesOn, boundary: event });
		const { state } = this.compactor.slot;
		if (status?.decision.action !== "commit" || state.phase !== "ready") return undefined;
		const sizes = state.inForce?.sizes ?? sizesOf(state.finished, status);
		const { summary, firstKeptEntryId, details, usage } = toCompaction(state.finished, sizes);
		return { type: "compaction", summary, firstKeptEntryId, details, usage };
	}

	/** Returns the request's messages with the summary in force, if one is due and not stored yet. */
	async beforeRequest(
		messages: readonly AgentMessage[],
		{ decision, mode }: Status,
	): Promise<AgentMessage[] | undefined> {
		const { compactor } = this;
		const { slot, backoff } = compactor;
		if (decision.action === "none") return undefined;
		// After a resume or a model switch the user's prompt goes out at once, beside the new summary.
		const isSparedTheWait = decision.action === "start" && mode === "background" && this.host.ctx.hasUI;
		const status = await compactor.advance({ canStart: !backoff.mustBlock, canWait: !isSparedTheWait });
		const { state } = slot;
		if (status?.decision.action !== "commit" || state.phase !== "ready") return undefined;
		const compacted = compactedMessages(messages, state.finished);
		if (compacted) state.inForce ??= { sizes: sizesOf(state.finished, status), lastReply: status.tracker.lastReply };
		return compacted;
	}
}
