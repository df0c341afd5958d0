import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { ContextTracker } from "./tracker.ts";

type Entries = Pick<ExtensionContext["sessionManager"], "getLeafId" | "getEntry">;

/** Keeps a tracker level with the session's leaf. An ordinary turn costs only its new entries. */
export class BranchFollower {
	private readonly session: Entries;
	private tracker: ContextTracker;
	private leafId: string | null = null;

	constructor(session: Entries) {
		this.session = session;
		this.tracker = this.emptyTracker();
	}

	/** Returns a different tracker than last time if the leaf has left the branch. */
	sync(): ContextTracker {
		const leafId = this.session.getLeafId();
		const unseen: SessionEntry[] = [];
		let id = leafId;
		while (id !== null && id !== this.leafId) {
			const entry = this.session.getEntry(id);
			if (entry) unseen.push(entry);
			id = entry?.parentId ?? null;
		}
		if (id !== this.leafId) this.tracker = this.emptyTracker();
		this.leafId = leafId;
		for (const entry of unseen.reverse()) this.tracker.add(entry);
		return this.tracker;
	}

	private emptyTracker(): ContextTracker {
		return new ContextTracker((id) => this.session.getEntry(id));
	}
}
