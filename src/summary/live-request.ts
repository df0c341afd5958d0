import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { isBroken } from "../meter/messages.ts";

/** A request of the agent's as it went out, after other extensions had their say. */
export interface LiveRequest {
	messages: readonly AgentMessage[];
	/** Absent for providers that do not show their payload. */
	payload?: unknown;
	/** The leaf of the session when it was sent. */
	leafId: string | null;
	sentAt: number;
	reply: AssistantMessage;
}

/** Holds the latest request that got a good reply, which is the one that the provider has cached. */
export class LiveRequests {
	latest: LiveRequest | undefined;
	private outgoing: Omit<LiveRequest, "reply"> | undefined;

	begin(messages: readonly AgentMessage[], leafId: string | null): void {
		this.outgoing = { messages, leafId, sentAt: Date.now() };
	}

	/** Pi's cache warmer passes the same hook later, with a payload that allows one output token. */
	notePayload(payload: unknown): void {
		if (this.outgoing) this.outgoing.payload ??= payload;
	}

	finish(reply: AssistantMessage): void {
		if (this.outgoing && !isBroken(reply)) this.latest = { ...this.outgoing, reply };
		this.outgoing = undefined;
	}
}

/** Hooks receive copies of the session's messages, so a message is known by what copying preserves. */
export function messageKey(message: AgentMessage): string {
	return `${message.role} ${message.timestamp} ${message.role === "toolResult" ? message.toolCallId : ""}`;
}

/** The messages as the live request showed them, so that text redacted from it stays redacted. */
export function asSent(messages: readonly AgentMessage[], live: LiveRequest | undefined): AgentMessage[] {
	const sent = Map.groupBy(live?.messages ?? [], messageKey);
	return messages.map((message) => sent.get(messageKey(message))?.shift() ?? message);
}
