// What one summary stands for, and whether that still holds.
import type { ContextEditEntryDraft, SessionBoundaryDraft } from "@earendil-works/pi-coding-agent";
import type { View } from "../gauge.ts";
import { editsIn } from "../memory/history.ts";
import type { Item } from "../meter/context-window.ts";
import type { Ledger } from "../meter/ledger.ts";
import { findCut } from "./cut.ts";

export interface Plan {
	/** A different ledger means that the leaf has left the branch. */
	ledger: Ledger;
	previousCompactionId: string | undefined;
	/** Includes the previous summary. */
	replaced: Item[];
	firstKept: Item;
	/** How many edits to the replaced range the summariser saw. */
	edits: number;
	draftEdits: ContextEditEntryDraft[];
}

/** Below this share of the trigger, a compaction costs more than it saves. */
const LEAST_GAIN = 1 / 5;

function editsBefore({ context }: Ledger, firstKeptId: string, drafts: readonly SessionBoundaryDraft[]): number {
	const edits = editsIn([...context.entries, ...drafts]);
	if (edits.length === 0) return 0;
	const cut = context.entries.findIndex((entry) => entry.id === firstKeptId);
	const kept = new Set(context.entries.slice(cut).map((entry) => entry.id));
	return edits.filter((edit) => !kept.has(edit.targetId)).length;
}

/** `untilCommit` is the growth still to come, which will be kept too. */
export function makePlan(view: View, untilCommit: number, drafts: readonly SessionBoundaryDraft[]): Plan | undefined {
	const { ledger } = view;
	const { items, compaction } = ledger.context;
	const cut = findCut(items, view.limits.keepTokens - untilCommit, (item) => ledger.tokensOfItem(item));
	const firstKept = cut === undefined ? undefined : items[cut];
	if (!firstKept) return undefined;
	const edits = editsBefore(ledger, firstKept.id, drafts);
	return {
		ledger,
		previousCompactionId: compaction?.id,
		replaced: items.slice(0, cut),
		firstKept,
		edits,
		draftEdits: editsIn(drafts),
	};
}

/** The plan for an automatic compaction, if one would free enough. */
export function worthwhilePlan(view: View, drafts: readonly SessionBoundaryDraft[] = []): Plan | undefined {
	const { ledger, limits, reading } = view;
	// The commit comes at the first boundary past the trigger, so about one turn beyond it.
	const toTrigger = limits.trigger - reading.tokens;
	const plan = makePlan(view, toTrigger > 0 ? toTrigger + (ledger.pace.tokensPerTurn.value ?? 0) : 0, drafts);
	const gain = plan ? ledger.tokensOf(plan.replaced) - (ledger.summaryTokens ?? 0) : 0;
	return gain >= limits.trigger * LEAST_GAIN ? plan : undefined;
}

export type BasisLoss = "the branch changed" | "another compaction" | "an edit to the summarised history";

/** Committing on a lost basis would drop messages silently, since Pi does not check `firstKeptEntryId`. */
export function lostBasis(plan: Plan, ledger: Ledger, drafts: readonly SessionBoundaryDraft[]): BasisLoss | undefined {
	if (ledger !== plan.ledger) return "the branch changed";
	const isCompacted = ledger.context.compaction?.id !== plan.previousCompactionId;
	if (isCompacted || drafts.some((draft) => draft.type === "compaction")) return "another compaction";
	return editsBefore(ledger, plan.firstKept.id, drafts) > plan.edits ? "an edit to the summarised history" : undefined;
}

/** The items that stay. Goes by entries, because an edit may have removed the first kept message itself. */
export function keptItems({ ledger, replaced }: Plan): Item[] {
	const gone = new Set(replaced.map((item) => item.id));
	return ledger.context.items.filter((item) => !gone.has(item.id));
}
