// Keeps the carried sections and recall in place after every compaction, whoever made it.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText, type UserMessage } from "@earendil-works/pi-ai";
import type { Snapshot } from "../context/snapshot.ts";
import type { Host } from "../pi/host.ts";
import {
	CARRY_ENTRY,
	type CarriedSections,
	EXTENSION_TEXT_ENTRY,
	type ExtensionTextMark,
	FORMAT_VERSION,
	REDACTION_ENTRY,
} from "../stored.ts";
import { Authorship } from "./authorship.ts";
import { carry } from "./carry.ts";
import { recallHint, setRecallActive } from "./recall/activation.ts";
import { Redactions } from "./redactions.ts";
import { withSections } from "./sections.ts";

export class Keeper {
	readonly authorship = new Authorship();
	private readonly host: Host;
	private readonly redactions = new Redactions();
	/** Recall is switched once per compaction, so that whoever switches it off in between is not overruled. */
	private recallSetFor: string | undefined;

	constructor(host: Host) {
		this.host = host;
	}

	/** Call just before Pi stores the message, so that the mark stands in front of it. */
	markAuthor(message: UserMessage): void {
		if (!this.authorship.isFromExtension(contentText(message.content))) return;
		const mark: ExtensionTextMark = { version: FORMAT_VERSION, messageTimestamp: message.timestamp };
		this.host.pi.appendEntry(EXTENSION_TEXT_ENTRY, mark);
	}

	noteRedactions(shown: readonly AgentMessage[], { tracker }: Snapshot): void {
		for (const redaction of this.redactions.findNew(tracker.context, shown))
			this.host.pi.appendEntry(REDACTION_ENTRY, redaction);
	}

	/** `isCompacting`: a compaction is about to be appended, and the next request should already have the tool. */
	syncRecall({ tracker, settings }: Snapshot, isCompacting = false): void {
		const compactionId = tracker.context.compaction?.id;
		const isNew = compactionId !== undefined && compactionId !== this.recallSetFor;
		if (!settings.recall || isNew || isCompacting) setRecallActive(this.host.pi, settings.recall);
		this.recallSetFor = settings.recall ? compactionId : undefined;
	}

	/** Pi restores the tools of the point that `/tree` lands on, which may lie just before recall was added. */
	treeMoved(): void {
		this.recallSetFor = undefined;
	}

	/** Stores the sections for a summary that is not ours, once, so they never change. Returns whether it did. */
	carryOver({ tracker, limits }: Snapshot): boolean {
		const { foreignCompaction: compaction, carriedSections } = tracker.context;
		if (!compaction || carriedSections !== undefined) return false;
		const { sections } = carry({
			branch: this.host.ctx.sessionManager.getBranch(),
			firstKeptEntryId: compaction.firstKeptEntryId,
			trigger: limits.trigger,
		});
		const carried: CarriedSections = { version: FORMAT_VERSION, compactionId: compaction.id, sections };
		this.host.pi.appendEntry(CARRY_ENTRY, carried);
		return true;
	}

	/** The request's messages, with the carried sections and the word on recall in the summary. */
	complete(messages: AgentMessage[], sections?: string): AgentMessage[] {
		const at = messages.findIndex((message) => message.role === "compactionSummary");
		const message = messages[at];
		if (message?.role !== "compactionSummary") return messages;
		const summary = sections ? withSections(message.summary, sections) : message.summary;
		return messages.with(at, { ...message, summary: summary + recallHint(messages) });
	}
}
