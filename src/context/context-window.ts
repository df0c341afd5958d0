import type { AgentMessage } from "@earendil-works/pi-agent-core";
import {
	buildSessionProjection,
	type CompactionEntry,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { imageMessage } from "../memory/carried/images.ts";
import { editsIn } from "../memory/history.ts";
import { withSections } from "../memory/sections.ts";
import { charsOf } from "../messages.ts";
import {
	type CarriedSections,
	carriedSectionsOf,
	compactionOf,
	compactionRecordOf,
	imageRefsIn,
	NAME,
	revisionOf,
} from "../stored.ts";
import type { ReplyReasoning } from "./reasoning.ts";
import type { TokenEstimate } from "./token-estimate.ts";

/** One message of the context. */
export interface ContextItem {
	/** The session entry that it comes from. */
	id: string;
	message: AgentMessage;
	chars: number;
	/** Its share of what the provider counted, once a reply has shown that. */
	measured?: number;
	/** Worked out when first needed. */
	estimate?: TokenEstimate;
	/** The part of a reply that later requests may lack. */
	reasoning?: ReplyReasoning;
}

export type EntryLookup = (id: string) => SessionEntry | undefined;

function toItems(id: string, messages: AgentMessage[]): ContextItem[] {
	return messages.filter(({ role }) => role !== "system").map((message) => ({ id, message, chars: charsOf(message) }));
}

/**
 * The messages that the model sees, kept up to date entry by entry.
 * Pi's projection walks the whole session; this hands it only the entries since the last cut.
 */
export class ContextWindow {
	entries: SessionEntry[] = [];
	items: ContextItem[] = [];
	/** The compaction in force. */
	compaction: CompactionEntry | undefined;
	/** The same as Pi stored it, unless it is only in use so far. */
	storedCompaction: CompactionEntry | undefined;
	/** The sections that requests put into its summary. */
	carried: (CarriedSections & { timestamp: number }) | undefined;
	/** The message that requests put behind its summary. Its size counts as the summary's. */
	images: AgentMessage | undefined;
	/** Another extension has written a summary on this branch. */
	hasOtherSummariser = false;
	/** Where Pi's own view starts. */
	private storedFirstKeptId: string | undefined;
	private readonly lookup: EntryLookup;

	constructor(lookup: EntryLookup) {
		this.lookup = lookup;
	}

	/** The latest compaction, if Pi or another extension wrote it. */
	get foreignCompaction(): CompactionEntry | undefined {
		return this.compaction && !compactionRecordOf(this.compaction) ? this.compaction : undefined;
	}

	get pendingCompaction(): CompactionEntry | undefined {
		return this.storedCompaction ? undefined : this.compaction;
	}

	/** What an undo has brought back, while Pi has not stored that and so does not send it. */
	get restored(): ContextItem[] {
		if (revisionOf(this.pendingCompaction) === undefined) return [];
		const cut = this.entries.findIndex((entry) => entry.id === this.storedFirstKeptId);
		const ids = new Set(this.entries.slice(0, Math.max(0, cut)).map((entry) => entry.id));
		return this.items.filter((item) => ids.has(item.id));
	}

	/** Returns the items that the entry adds at the end, or "reshaped" if it changed earlier ones. */
	add(entry: SessionEntry): ContextItem[] | "reshaped" {
		if (entry.type === "compaction") {
			this.storedFirstKeptId = this.lookup(entry.firstKeptEntryId) ? entry.firstKeptEntryId : entry.id;
			this.hasOtherSummariser ||= entry.fromHook === true && !compactionRecordOf(entry);
		}
		if (entry.type === "compaction" && this.isInUse(entry)) {
			this.storedCompaction = entry;
			// The context has been cut already, so this entry only keeps the chain of parents whole.
			this.entries.push({ ...entry, type: "custom", customType: NAME });
			return [];
		}
		this.entries.push(entry);
		const [compaction, carried] = [compactionOf(entry), carriedSectionsOf(entry)];
		if (compaction) {
			this.cutAt(compaction);
			this.storedCompaction = entry.type === "compaction" ? entry : undefined;
		} else if (carried && carried.compactionId === this.compaction?.id) {
			this.carried = { ...carried, timestamp: Date.parse(entry.timestamp) };
		} else if (entry.type !== "context_edit") {
			const added = toItems(entry.id, sessionEntryToContextMessages(entry));
			this.items.push(...added);
			return added;
		}
		this.project();
		return "reshaped";
	}

	private isInUse(entry: CompactionEntry): boolean {
		const id = this.pendingCompaction && compactionRecordOf(this.pendingCompaction)?.summaryId;
		return id !== undefined && id === compactionRecordOf(entry)?.summaryId;
	}

	/** Follows parents, because another extension may keep more than the last compaction did. */
	private cutAt(compaction: CompactionEntry): void {
		const kept: SessionEntry[] = [];
		let entry: SessionEntry | undefined = compaction;
		for (; entry; entry = entry.parentId ? this.lookup(entry.parentId) : undefined) {
			kept.push(entry);
			if (entry.id === compaction.firstKeptEntryId) break;
		}
		this.entries = entry ? kept.reverse() : [compaction];
		this.compaction = compaction;
		this.carried = undefined;
	}

	private project(): void {
		const known = new Map(this.items.map((item) => [item.id, item]));
		const { carried, compaction } = this;
		const edited = new Set(editsIn(this.entries).map((edit) => edit.targetId));
		const refs = imageRefsIn(carried ?? (compaction && compactionRecordOf(compaction)));
		this.images = imageMessage(refs, (id) => (edited.has(id) ? undefined : this.lookup(id)));
		const imageChars = this.images ? charsOf(this.images) : 0;
		this.items = buildSessionProjection(this.entries).entries.flatMap(({ sourceEntry: { id }, messages }) => {
			const old = known.get(id);
			if (old && old.message === messages[0]) return old;
			const shown = messages.map((message) =>
				message.role === "compactionSummary" && carried
					? { ...message, summary: withSections(message.summary, carried.sections) }
					: message,
			);
			return toItems(id, shown).map((item) => {
				if (id === compaction?.id) item.chars += imageChars;
				return old?.chars === item.chars ? Object.assign(old, item, { estimate: undefined }) : item;
			});
		});
	}
}
