// A summary that is ready is stored, so that quitting does not waste it.
import type { Snapshot } from "../context/snapshot.ts";
import { FORMAT_VERSION, type ReadySummary } from "../stored.ts";
import { spentBy } from "../summary/spending.ts";
import { cutAfter } from "./cut.ts";
import type { Ready } from "./state.ts";

export function toStored(
	{ cause, tokens, trigger, startedAt, cut, summary }: Ready,
	{ cache }: Snapshot,
): ReadySummary {
	const { id, text, files, images, route, model, summaryMs, spent } = summary;
	const written = { id, text, files, images, route, model, summaryMs, usage: spent?.usage };
	const place = { lastEntryId: cut.lastEntryId ?? "", edits: cut.edits };
	return {
		version: FORMAT_VERSION,
		...written,
		...place,
		cause,
		tokens,
		trigger,
		startedAt,
		retention: cache.retention,
	};
}

export function storedJob({ tracker }: Snapshot): Ready | undefined {
	const { ready } = tracker;
	const cut = ready && cutAfter(tracker, ready.lastEntryId, ready.edits);
	if (!ready || !cut) return undefined;
	const { id, text, files, images, route, model, summaryMs, usage, cause, tokens, trigger, startedAt } = ready;
	const summary = { id, text, files, images, route, model, summaryMs, waitedMs: 0, spent: spentBy(model, usage) };
	return { kind: "ready", cause, tokens, trigger, startedAt, cut, summary, isResumed: true };
}
