// Finds out what other extensions' `context` handlers make of the history, and records that for log/history.ts.
// It happens once a summary is due, and not at every request: the last request is kept until then.

import { isDeepStrictEqual } from "node:util";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { changeIn, NO_CHANGE, versionsOf } from "../log/as-sent.ts";
import type { BranchView } from "../log/branch-view.ts";
import { editsIn, History } from "../log/history.ts";
import type { Compaction, MessageChange } from "../log/records.ts";
import { withoutSections } from "../log/tags.ts";
import { isExcludedFromContext, isFailedReply } from "../messages.ts";
import type { Host } from "../pi/host.ts";
import { WriteError } from "../pi/session-file.ts";

/** One run of the handlers. */
interface HandlerRun {
	view: BranchView;
	/** The one that was in force. */
	compaction?: Compaction;
	/** The part of the branch that they were given, and the messages of that. */
	entries: { from: number; to: number };
	given: readonly { id: string; message: AgentMessage }[];
	/** What they returned. Absent where there were no handlers. */
	sent?: readonly AgentMessage[];
}

/** The sections are built anew each time, so only the notes of a summary are ever quoted. */
function withNotesOnly(message: AgentMessage): AgentMessage {
	return message.role === "compactionSummary" ? { ...message, summary: withoutSections(message.summary) } : message;
}

function contextOf(view: BranchView): HandlerRun {
	const { entries, items, compaction } = view.context;
	const to = view.entries.length;
	return { view, compaction, entries: { from: to - entries.length, to }, given: [...items] };
}

export class RequestComparison {
	/** The handlers now hide something that the last request held, so that request must not be repeated. */
	isLastRequestOutdated = false;
	private readonly host: Host;
	private readonly viewOf: () => BranchView;
	private last: HandlerRun | undefined;
	/** Between two runs the user may have told an extension to hide something. */
	private hasRunEnded = false;
	private readonly recorded = new WeakSet<HandlerRun>();
	private failedFor: BranchView | undefined;

	constructor(host: Host, viewOf: () => BranchView) {
		this.host = host;
		this.viewOf = viewOf;
	}

	/** To be called before the handlers run on a request. Returns what takes their result. */
	watchRequest(): (sent: readonly AgentMessage[]) => void {
		const run = contextOf(this.viewOf());
		return (sent) => {
			this.last = this.host.seam.hasContextHandlers ? { ...run, sent } : run;
			this.hasRunEnded = false;
			this.isLastRequestOutdated = false;
		};
	}

	runEnded(): void {
		this.hasRunEnded = true;
	}

	/**
	 * Before the context is summarised, up to this entry. The handlers are run only if the last request cannot tell,
	 * as an extra run may have effects of its own. Throws if one of them does.
	 */
	async compareContext(lastEntryId: string, trust: "lastRequest" | "thisRun" | "nothing"): Promise<void> {
		const view = this.viewOf();
		const last = this.recordLastRequest();
		const isCovered = last && view.entries.findLastIndex(({ id }) => id === lastEntryId) < last.entries.to;
		const isTrusted = trust === "lastRequest" || (trust === "thisRun" && !this.hasRunEnded);
		if (!isCovered || !isTrusted) {
			const changed = await this.runHandlers(contextOf(view));
			this.isLastRequestOutdated ||= last?.given.some(({ id }) => changed.has(id)) === true;
		}
		await this.compareCompacted();
	}

	/** For history that was compacted without us. If a handler throws on it, it stays unquoted, and recall says so. */
	async compareCompacted(): Promise<void> {
		const view = this.viewOf();
		const { entries, context, metadata } = view;
		// An extension can also append a compaction itself, of which Pi tells nobody beforehand.
		if (this.last?.compaction !== context.compaction) this.recordLastRequest();
		const to = entries.length - context.entries.length;
		const from = entries.findIndex(({ id }, at) => at >= to || !metadata.compared.has(id));
		if (from < 0 || from >= to || this.failedFor === view) return;
		const given = new History(view).allMessages(from, to).filter(({ id }) => !metadata.compared.has(id));
		// What an earlier release recorded as hidden stays hidden.
		await this.runHandlers({ view, entries: { from, to }, given }, true).catch((error) => {
			if (error instanceof WriteError) throw error;
			this.failedFor = view;
		});
	}

	/** For compacted history that goes to a summariser again. A redactor may have learned a pattern since. */
	async compareAgain(): Promise<void> {
		const view = this.viewOf();
		const to = view.entries.length - view.context.entries.length;
		await this.runHandlers({ view, entries: { from: 0, to }, given: new History(view).allMessages(0, to) }, true);
	}

	private recordLastRequest(): HandlerRun | undefined {
		const { last } = this;
		if (last?.view !== this.viewOf()) return undefined;
		if (!this.recorded.has(last)) this.record(last, false);
		this.recorded.add(last);
		return last;
	}

	private async runHandlers(run: HandlerRun, onlyAdds = false): Promise<Set<string>> {
		const { ctx, seam, lifetime } = this.host;
		if (!seam.hasContextHandlers || run.given.length === 0) return this.record(run, onlyAdds);
		const { system } = run.view;
		const messages = [...(system ? [system] : []), ...run.given.map(({ message }) => message)];
		// Handlers expect the signal of a run, and there is none while Pi is idle.
		const sent = await seam.hookRun({ signal: ctx.signal ?? lifetime.signal }).messages(messages);
		return run.view === this.viewOf() ? this.record({ ...run, sent }, onlyAdds) : new Set();
	}

	/** Stores what the branch does not say already. Returns the ids of the messages whose change is news. */
	private record({ view, entries, given, sent }: HandlerRun, onlyAdds: boolean): Set<string> {
		const { changes: known, compared } = view.metadata;
		const editedSince = new Set(editsIn(view.entries.slice(entries.to)).map(({ targetId }) => targetId));
		const messages = given.map(({ message }) => withNotesOnly(message));
		const versions = sent ? versionsOf(messages, sent.map(withNotesOnly)) : messages;
		const changes = given.flatMap(({ id, message }, at): (MessageChange & { id: string })[] => {
			if (isFailedReply(message) || isExcludedFromContext(message) || (!onlyAdds && editedSince.has(id))) return [];
			const change = sent ? changeIn(messages[at] ?? message, versions[at]) : NO_CHANGE;
			const before = onlyAdds ? NO_CHANGE : (known.get(id) ?? NO_CHANGE);
			if (isDeepStrictEqual(change, before)) return [];
			const earlier = onlyAdds ? known.get(id) : undefined;
			const fields = change.fields && { ...earlier?.fields, ...change.fields };
			return [{ id, fields, hasImages: change.hasImages && earlier?.hasImages !== false }];
		});
		const range = view.entries.slice(entries.from, entries.to);
		const isNews = changes.length > 0 || range.some(({ id }) => !compared.has(id));
		const [firstEntryId = "", lastEntryId = ""] = [range[0]?.id, range.at(-1)?.id];
		if (isNews) this.host.file.append("as-sent", { range: { firstEntryId, lastEntryId }, changes });
		return new Set(changes.map(({ id }) => id));
	}
}
