// Builds session branches for the unit tests, with Pi's own session manager.

import { SessionManager } from "@earendil-works/pi-coding-agent";
import { markCompared } from "../dev/compared.ts";
import { BranchView } from "../src/log/branch-view.ts";

export const SEEDED = { seed: 20_261_225, numRuns: 200 };

export function usage(input, output = 0, cacheRead = 0) {
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
	return { input, output, cacheRead, cacheWrite: 0, totalTokens: input + output + cacheRead, cost };
}

export class Branch {
	session = SessionManager.inMemory("/project");
	clock = 0;

	get view() {
		return BranchView.of(this.comparedEntries);
	}

	/** The entries, once all of them may be quoted. */
	get comparedEntries() {
		markCompared(this.session);
		return this.entries;
	}

	get entries() {
		return this.session.getBranch();
	}

	add(message) {
		this.clock += 1000;
		return this.session.appendMessage({ timestamp: this.clock, ...message });
	}

	user(content) {
		return this.add({ role: "user", content });
	}

	reply(fields = {}) {
		const content = [{ type: "text", text: "ok" }];
		return this.add({
			role: "assistant",
			provider: "p",
			model: "m",
			stopReason: "stop",
			content,
			usage: usage(0),
			...fields,
		});
	}

	/** A call and its result. Returns the result's id. */
	tool(name, args, text = "ok", fields = {}) {
		const id = `call-${this.clock}`;
		this.reply({ stopReason: "toolUse", content: [{ type: "toolCall", id, name, arguments: args }], ...fields });
		return this.add({
			role: "toolResult",
			toolCallId: id,
			toolName: name,
			content: [{ type: "text", text }],
			isError: false,
		});
	}

	/** Compacts all there is. Returns the first kept id. */
	compact(summary = "Summary.") {
		const kept = this.reply();
		this.session.appendCompaction(summary, kept, 0);
		return kept;
	}
}
