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
import { carriedIn, runWithSectionsShown, withCarried } from "./carried.ts";

/** One pass of messages through the handlers. */
interface HandlerPass {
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

function contextOf(view: BranchView): HandlerPass {
	const { entries, items, compaction } = view.context;
	const to = view.entries.length;
	return { view, compaction, entries: { from: to - entries.length, to }, given: [...items] };
}

/** The messages that a stored edit has given a new text, which the handlers have not seen. */
function rewrittenSince({ view, entries }: HandlerPass): Set<string> {
	return new Set(editsIn(view.entries.slice(entries.to)).flatMap((edit) => (edit.replacement ? edit.targetId : [])));
}

/** Where the pass differs from what the branch says. With `onlyAdds`, what was hidden before stays hidden. */
function newChangesIn(run: HandlerPass, onlyAdds: boolean): (MessageChange & { id: string })[] {
	const { view, given, sent } = run;
	const known = view.metadata.changes;
	const unseen = onlyAdds ? undefined : rewrittenSince(run);
	const messages = given.map(({ message }) => withNotesOnly(message));
	const versions = sent ? versionsOf(messages, sent.map(withNotesOnly)) : messages;
	return given.flatMap(({ id, message }, at) => {
		if (isFailedReply(message) || isExcludedFromContext(message)) return [];
		const change = sent ? changeIn(messages[at] ?? message, unseen?.has(id) ? undefined : versions[at]) : NO_CHANGE;
		const before = onlyAdds ? NO_CHANGE : (known.get(id) ?? NO_CHANGE);
		if (isDeepStrictEqual(change, before)) return [];
		const earlier = onlyAdds ? known.get(id) : undefined;
		const fields = change.fields && { ...earlier?.fields, ...change.fields };
		return [{ id, fields, hasImages: change.hasImages && earlier?.hasImages !== false }];
	});
}

export class RequestComparison {
	private readonly host: Host;
	private readonly viewOf: () => BranchView;
	/** That of the last request, and that of the last one that got a good reply. */
	private last: HandlerPass | undefined;
	private answered: HandlerPass | undefined;
	/** What the handlers last made of the whole context, for a request or for us. */
	private newest: readonly AgentMessage[] | undefined;
	/** Between two runs the user may have told an extension to hide something. */
	private hasRunEnded = false;
	private readonly recorded = new WeakSet<HandlerPass>();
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
			this.newest = sent;
			this.hasRunEnded = false;
		};
	}

	noteAnswered(): void {
		this.answered = this.last;
	}

	/** The handlers have since hidden something that the last answered request held, so it must not be repeated. */
	get isAnsweredRequestOutdated(): boolean {
		const { answered, newest = [] } = this;
		if (!answered) return false;
		// What we carry is in no message of the context, so the branch records nothing of it.
		const isCarriedChanged = answered.sent && !isDeepStrictEqual(carriedIn(answered.sent), carriedIn(newest));
		return isCarriedChanged || newChangesIn(answered, false).length > 0;
	}

	runEnded(): void {
		this.hasRunEnded = true;
	}

	/**
	 * Before the context is summarised, up to `lastEntryId` if that is known. An extra pass through the handlers may have
	 * effects of its own, so there is one only if the last request cannot tell. `trust` says how old that request may be.
	 * Throws if a handler does.
	 */
	async compareContext(trust: "lastRequest" | "thisRun" | "nothing", lastEntryId?: string): Promise<void> {
		const view = this.viewOf();
		const last = this.recordLastRequest();
		const end = view.entries.findLastIndex(({ id }) => id === lastEntryId);
		const isCovered = last && end < last.entries.to && rewrittenSince(last).size === 0;
		const isTrusted = trust === "lastRequest" || (trust === "thisRun" && !this.hasRunEnded);
		if (!isCovered || !isTrusted) await this.runHandlers(contextOf(view));
		await this.compareCompacted();
	}

	/** For history that was compacted without us. If a handler throws on it, it stays unquoted, and recall says so. */
	async compareCompacted(): Promise<void> {
		// An extension can also append a compaction itself, of which Pi tells nobody beforehand.
		if (this.last?.compaction !== this.viewOf().context.compaction) this.recordLastRequest();
		const view = this.viewOf();
		const { entries, context, metadata } = view;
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

	private recordLastRequest(): HandlerPass | undefined {
		const { last } = this;
		if (last?.view !== this.viewOf()) return undefined;
		if (!this.recorded.has(last)) this.record(last, false);
		this.recorded.add(last);
		return last;
	}

	/** The context passes the handlers as a request's would. Compacted history can only add to what is hidden. */
	private async runHandlers(run: HandlerPass, isCompacted = false): Promise<void> {
		const { ctx, seam, lifetime } = this.host;
		if (!seam.hasContextHandlers || run.given.length === 0) return this.record(run, isCompacted);
		const { system, context } = run.view;
		const messages = [...(system ? [system] : []), ...run.given.map(({ message }) => message)];
		// Handlers expect the signal of a run, and there is none while Pi is idle.
		const hooks = seam.hookRun({ signal: ctx.signal ?? lifetime.signal });
		const sent = await (isCompacted
			? hooks.messages(messages)
			: runWithSectionsShown(withCarried(messages, context), (each) => hooks.messages(each)));
		if (!isCompacted) this.newest = sent;
		if (run.view === this.viewOf()) this.record({ ...run, sent }, isCompacted);
	}

	/** Stores what the branch does not say already. */
	private record(run: HandlerPass, onlyAdds: boolean): void {
		const changes = newChangesIn(run, onlyAdds);
		const range = run.view.entries.slice(run.entries.from, run.entries.to);
		const isNews = changes.length > 0 || range.some(({ id }) => !run.view.metadata.compared.has(id));
		const [firstEntryId = "", lastEntryId = ""] = [range[0]?.id, range.at(-1)?.id];
		if (isNews) this.host.file.append("as-sent", { range: { firstEntryId, lastEntryId }, changes });
	}
}
