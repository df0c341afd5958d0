import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { isFailedReply } from "../messages.ts";
import { withStatus } from "../providers/errors.ts";

/** A request of the agent's that got a good reply, and that the provider has therefore cached. */
export interface LiveRequest {
	/** Absent for providers that do not show their payload. */
	payload?: unknown;
	/** The leaf of the session when it was sent. */
	leafId: string | null;
	sentAt: number;
	/** Of the response, where Pi tells it. */
	status?: number;
	reply: AssistantMessage;
}

/** Watches the agent's requests go out, after earlier extensions have changed them. */
export class LiveRequests {
	answered: LiveRequest | undefined;
	/** How many have been answered since this process opened the session. */
	answeredCount = 0;
	/** The messages of the newest request, answered or not. */
	shown: { messages: readonly AgentMessage[]; leafId: string | null } | undefined;
	private outgoing: Omit<LiveRequest, "reply"> | undefined;

	/** When the request that is being answered went out. */
	get sendingSince(): number | undefined {
		return this.outgoing?.sentAt;
	}

	noteShown(messages: readonly AgentMessage[], leafId: string | null): void {
		this.shown = { messages, leafId };
	}

	begin(leafId: string | null): void {
		this.outgoing = { leafId, sentAt: Date.now() };
	}

	/** Pi's cache warmer passes the same hook later, with a payload that allows one output token. */
	notePayload(payload: unknown): void {
		if (this.outgoing && !this.outgoing.payload) Object.assign(this.outgoing, { payload, sentAt: Date.now() });
	}

	noteStatus(status: number): void {
		if (this.outgoing) this.outgoing.status = status;
	}

	/** The reply's error, with the real status. */
	errorOf({ errorMessage = "" }: AssistantMessage): string {
		return withStatus(errorMessage, this.outgoing?.status);
	}

	finish(reply: AssistantMessage): void {
		if (this.outgoing && !isFailedReply(reply)) this.answered = { ...this.outgoing, reply };
		this.answeredCount++;
		this.outgoing = undefined;
	}
}
