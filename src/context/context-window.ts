import type { AgentMessage } from "@earendil-works/pi-agent-core";
import {
	buildSessionProjection,
	type CompactionEntry,
	type ContextEditEntry,
	type SessionEntry,
	sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { imageMessage } from "../memory/carried/images.ts";
import { hiddenImages, hidesAnything } from "../memory/shown.ts";
import { withSections } from "../memory/tags.ts";
import { charsOf, PI_CHARS_PER_TOKEN } from "../messages.ts";
import {
	type CarriedSections,
	carriedSectionsOf,
	compactionOf,
	compactionRecordOf,
	imageRefsIn,
	NAME,
	revisionOf,
	type Shown,
	shownOf,
} from "../stored.ts";
import { sum } from "../values.ts";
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

/** What one entry did to the context, unless it was a compaction. */
export interface ContextChange {
	appended?: ContextItem;
	/** An earlier message as it was and as it is now. Either may be absent. */
	rewritten?: { before?: ContextItem; after?: ContextItem };
}

function withoutSystem(messages: readonly AgentMessage[]): AgentMessage[] {
	return messages.filter(({ role }) => role !== "system");
}

/**
 * The messages that the model sees, kept up to date entry by entry.
 * Pi's projection walks the whole session; this hands it only the entries that have changed.
 */
export class ContextWindow {
	/** From the first kept entry to the leaf. */
	entries: SessionEntry[] = [];
	/** The compaction in force. */
	compaction: CompactionEntry | undefined;
	/** The same as Pi stored it, unless it is still pending. */
	storedCompaction: CompactionEntry | undefined;
	/** The sections that requests put into its summary. */
	carried: (CarriedSections & { timestamp: number }) | undefined;
	/** A redactor has begun to hide a word that the sections may hold. */
	hasStaleSections = false;
	/** The message that requests put behind its summary. Its size counts as the summary's. */
	images: AgentMessage | undefined;
	/** What lies before the cut. It is fixed at the compaction, since it goes into every request. */
	hidden = { messages: 0, tokens: 0 };
	private readonly total = { messages: 0, chars: 0 };
	/** The entries that context edits have changed. */
	readonly editedIds = new Set<string>();
	/** What requests showed of the entries that other extensions change. */
	readonly shown = new Map<string, Shown>();
	/** In the order of the context. An entry that has no message, or whose message an edit omitted, keeps its place. */
	private itemsById = new Map<string, ContextItem | undefined>();
	private itemList: ContextItem[] | undefined;
	/** Where Pi's own view starts. */
	private storedFirstKeptId: string | undefined;
	private readonly lookup: EntryLookup;

	constructor(lookup: EntryLookup) {
		this.lookup = lookup;
	}

	get items(): ContextItem[] {
		this.itemList ??= [...this.itemsById.values()].filter((item) => item !== undefined);
		return this.itemList;
	}

	/** Whether requests hide anything, and not just to save room. */
	get hasRedactions(): boolean {
		return [...this.shown.values()].some((shown) => hidesAnything(shown) && !shown.isPruned);
	}

	/** The latest compaction, if Pi or another extension wrote it. */
	get foreignCompaction(): CompactionEntry | undefined {
		return this.compaction && !compactionRecordOf(this.compaction) ? this.compaction : undefined;
	}

	/** A compaction that our requests obey already, and that Pi has yet to store. */
	get pendingCompaction(): CompactionEntry | undefined {
		return this.storedCompaction ? undefined : this.compaction;
	}

	/** The context as Pi sees it, which differs from `items` while a compaction is pending. */
	get messagesInPi(): AgentMessage[] {
		if (!this.pendingCompaction) return this.items.map((item) => item.message);
		const entries = this.pathTo(this.lookup(this.entries.at(-1)?.id ?? ""), this.storedFirstKeptId);
		return withoutSystem(buildSessionProjection(entries).messages);
	}

	/** What an undo has brought back, while Pi has not stored that and so does not send it. */
	get restored(): ContextItem[] {
		if (revisionOf(this.pendingCompaction) === undefined) return [];
		const cut = this.entries.findIndex((entry) => entry.id === this.storedFirstKeptId);
		const ids = new Set(this.entries.slice(0, Math.max(0, cut)).map((entry) => entry.id));
		return this.items.filter((item) => ids.has(item.id));
	}

	add(entry: SessionEntry): ContextChange {
		if (entry.type === "compaction") {
			this.storedFirstKeptId = this.lookup(entry.firstKeptEntryId) ? entry.firstKeptEntryId : entry.id;
		}
		if (entry.type === "compaction" && this.isPending(entry)) {
			this.storedCompaction = entry;
			// The context has been cut already, so this entry only keeps the chain of parents whole.
			this.entries.push({ ...entry, type: "custom", customType: NAME });
			return {};
		}
		this.entries.push(entry);
		const compaction = compactionOf(entry);
		if (compaction) {
			this.storedCompaction = entry.type === "compaction" ? entry : undefined;
			this.cutAt(compaction);
			return {};
		}
		const shown = shownOf(entry);
		if (shown) this.shown.set(shown.targetId, shown);
		if (shown?.words && this.compaction) this.hasStaleSections = true;
		if (shown && !shown.hasImages && this.images) return this.refreshSummary();
		const carried = carriedSectionsOf(entry);
		if (carried && carried.compactionId === this.compaction?.id) {
			this.hasStaleSections = false;
			this.carried = { ...carried, timestamp: Date.parse(entry.timestamp) };
			return this.refreshSummary();
		}
		if (entry.type === "context_edit") return this.applyEdit(entry);
		const [message] = withoutSystem(sessionEntryToContextMessages(entry));
		const appended = message && { id: entry.id, message, chars: charsOf(message) };
		this.itemsById.set(entry.id, appended);
		if (!appended) return {};
		this.itemList?.push(appended);
		this.total.messages++;
		this.total.chars += appended.chars;
		return { appended };
	}

	private isPending(entry: CompactionEntry): boolean {
		const id = this.pendingCompaction && compactionRecordOf(this.pendingCompaction)?.summaryId;
		return id !== undefined && id === compactionRecordOf(entry)?.summaryId;
	}

	/** The entries from `firstId`, or else from the root, up to `last`. */
	private pathTo(last: SessionEntry | undefined, firstId: string | undefined): SessionEntry[] {
		const path: SessionEntry[] = [];
		for (let entry = last; entry; entry = entry.parentId ? this.lookup(entry.parentId) : undefined) {
			path.push(entry);
			if (entry.id === firstId) break;
		}
		return path.reverse();
	}

	/** Follows parents, because an undo or another extension may keep more than the last compaction did. */
	private cutAt(compaction: CompactionEntry): void {
		const kept = this.pathTo(compaction, compaction.firstKeptEntryId);
		this.entries = kept[0]?.id === compaction.firstKeptEntryId ? kept : [compaction];
		this.compaction = compaction;
		this.carried = undefined;
		this.hasStaleSections = false;
		const inView = withoutSystem(
			this.entries.flatMap((entry) => (entry.type === "compaction" ? [] : sessionEntryToContextMessages(entry))),
		);
		const tokens = (this.total.chars - sum(inView, charsOf)) / PI_CHARS_PER_TOKEN;
		this.hidden = { messages: this.total.messages - inView.length, tokens };
		const known = this.itemsById;
		this.itemsById = new Map();
		this.itemList = undefined;
		for (const { sourceEntry, messages } of buildSessionProjection(this.entries).entries) {
			this.itemsById.set(sourceEntry.id, known.get(sourceEntry.id));
			this.rewrite(sourceEntry.id, withoutSystem(messages)[0]);
		}
		this.refreshSummary();
	}

	/** A session may hold thousands of edits, so Pi's projection gets the edited entry alone. */
	private applyEdit(edit: ContextEditEntry): ContextChange {
		this.editedIds.add(edit.targetId);
		const target = this.itemsById.has(edit.targetId) && this.lookup(edit.targetId);
		// The target is older than the cut, but its image may still be shown behind the summary.
		if (!target) return this.images ? this.refreshSummary() : {};
		const { messages } = buildSessionProjection([target, { ...edit, parentId: target.id }]);
		return this.rewrite(target.id, withoutSystem(messages)[0]);
	}

	/** Gives the summary's item the carried sections, and the size of the images that follow it. */
	private refreshSummary(): ContextChange {
		const { carried, compaction } = this;
		const message = compaction && this.itemsById.get(compaction.id)?.message;
		if (!compaction || message?.role !== "compactionSummary") return {};
		const refs = imageRefsIn(carried ?? compactionRecordOf(compaction));
		this.images = imageMessage(
			refs,
			(id) => (this.editedIds.has(id) ? undefined : this.lookup(id)),
			hiddenImages(refs.length > 0 ? this.shown.values() : [], this.lookup),
		);
		const summary = carried?.sections ? withSections(compaction.summary, carried.sections) : compaction.summary;
		return this.rewrite(compaction.id, { ...message, summary }, this.images ? charsOf(this.images) : 0);
	}

	/** An item whose length stays the same keeps its identity, and so what has been measured of it. */
	private rewrite(id: string, message: AgentMessage | undefined, imageChars = 0): ContextChange {
		const before = this.itemsById.get(id);
		if (before?.message === message) return {};
		const after = message && { id, message, chars: charsOf(message) + imageChars };
		if (before && before.chars === after?.chars) {
			Object.assign(before, after, { estimate: undefined });
			return {};
		}
		this.itemsById.set(id, after);
		this.itemList = undefined;
		return { rewritten: { before, after } };
	}
}
