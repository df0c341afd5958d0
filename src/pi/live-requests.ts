import type { AssistantMessage } from "@earendil-works/pi-ai";
import { isFailedReply } from "../messages.ts";
import { withStatus } from "../providers/errors.ts";
import { mapStrings } from "../providers/sent-text.ts";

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
	private outgoing: Omit<LiveRequest, "reply"> | undefined;
	private isAccepted = false;

	/** When the request that is being answered went out. */
	get sendingSince(): number | undefined {
		return this.outgoing?.sentAt;
	}

	begin(leafId: string | null): void {
		this.outgoing = { leafId, sentAt: Date.now() };
		this.isAccepted = false;
	}

	/** Whether the payload or headers now passing Pi's hooks are those of the agent's request. */
	get isSending(): boolean {
		return this.outgoing !== undefined && !this.isAccepted;
	}

	/** Of the request that is being answered. */
	get payload(): unknown {
		return this.outgoing?.payload;
	}

	/**
	 * Pi builds the payload again if the provider rejects a feature of it, so the last one counts, up to the reply's
	 * start. Pi's cache warmer passes the same hook later. It is copied, as later handlers may change it in place.
	 */
	notePayload(payload: unknown): void {
		if (this.outgoing && this.isSending)
			Object.assign(this.outgoing, { payload: mapStrings(payload), sentAt: Date.now() });
	}

	noteAccepted(): void {
		this.isAccepted = true;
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
