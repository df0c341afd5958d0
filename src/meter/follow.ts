import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { Ledger } from "./ledger.ts";

type Entries = Pick<ExtensionContext["sessionManager"], "getLeafId" | "getEntry">;

/** Keeps a ledger level with the session's leaf. An ordinary turn costs only its new entries. */
export class BranchFollower {
	private readonly session: Entries;
	private ledger: Ledger;
	private leafId: string | null = null;

	constructor(session: Entries) {
		this.session = session;
		this.ledger = this.emptyLedger();
	}

	/** Returns a different ledger than last time if the leaf has left the branch. */
	sync(): Ledger {
		const leafId = this.session.getLeafId();
		const unseen: SessionEntry[] = [];
		let id = leafId;
		while (id !== null && id !== this.leafId) {
			const entry = this.session.getEntry(id);
			if (entry) unseen.push(entry);
			id = entry?.parentId ?? null;
		}
		if (id !== this.leafId) this.ledger = this.emptyLedger();
		this.leafId = leafId;
		for (const entry of unseen.reverse()) this.ledger.add(entry);
		return this.ledger;
	}

	private emptyLedger(): Ledger {
		return new Ledger((id) => this.session.getEntry(id));
	}
}
