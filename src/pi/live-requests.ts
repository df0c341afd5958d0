import type { AssistantMessage } from "@earendil-works/pi-ai";
import { isFailedReply } from "../messages.ts";
import { withStatus } from "../providers/errors.ts";

/** A request of the agent's that got a good reply, and that the provider has therefore cached. */
export interface LiveRequest {
	/** As Pi built it, before any extension's handler. Absent for providers that do not show their payload. */
	payload?: unknown;
	/** The same as the handlers left it. */
	sentPayload?: unknown;
	/** The leaf of the session when it was sent. */
	leafId: string | null;
	sentAt: number;
	/** Of the response, where Pi tells it. */
	status?: number;
	reply: AssistantMessage;
}

/** Watches the agent's requests go out. */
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

	/** Whether the payload now passing Pi's hooks is that of the agent's request. Pi's cache warmer passes them later. */
	get isSending(): boolean {
		return this.outgoing !== undefined && !this.isAccepted;
	}

	/** Pi builds the payload again if the provider rejects a feature of it, so the last one counts. */
	notePayload(payload: unknown, sentPayload: unknown): void {
		if (this.outgoing) Object.assign(this.outgoing, { payload, sentPayload, sentAt: Date.now() });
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
