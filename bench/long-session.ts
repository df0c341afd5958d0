import type { AssistantMessage } from "@earendil-works/pi-ai";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { markCompared } from "../dev/compared.ts";
import { CHARS_PER_TOKEN } from "../dev/model/server.ts";
import { blankSummary, filler } from "../dev/model/text.ts";
import { PROVIDER } from "../dev/sandbox.ts";

const TURNS_PER_COMPACTION = 100;

/** A session of about this many entries, compacted every hundred turns, the last time fifty turns ago. */
export function longSession(
	cwd: string,
	entries: number,
	output: (turn: number) => string,
	isEdited = false,
): SessionManager {
	const session = SessionManager.inMemory(cwd);
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
	let input = 2000;
	for (let turn = Math.floor(entries / 2.2); turn > 0; turn--) {
		const timestamp = Date.now() - turn * 5000;
		if (turn % 10 === 0) session.appendMessage({ role: "user", content: filler(120, turn), timestamp });
		const reply: AssistantMessage = {
			role: "assistant",
			api: "openai-completions",
			provider: PROVIDER,
			model: "main",
			content: [{ type: "toolCall", id: `old_${turn}`, name: "work", arguments: { chars: turn } }],
			usage: { input, output: 10, cacheRead: 0, cacheWrite: 0, totalTokens: input + 10, cost },
			stopReason: "toolUse",
			timestamp,
		};
		const id = session.appendMessage(reply);
		const content = [{ type: "text" as const, text: output(turn) }];
		const resultId = session.appendMessage({
			role: "toolResult",
			toolCallId: `old_${turn}`,
			toolName: "work",
			content,
			isError: false,
			timestamp,
		});
		input += Math.ceil((content[0]?.text.length ?? 0) / CHARS_PER_TOKEN) + 10;
		if (isEdited) session.appendContextEdit(resultId, { content: "[pruned]" });
		if (isEdited || turn % TURNS_PER_COMPACTION !== 50) continue;
		session.appendCompaction(blankSummary(4000), id, input);
		input = 4000;
	}
	markCompared(session);
	return session;
}

/** As a pruning extension leaves one: never compacted, with a context edit for each tool result. */
export function editedSession(cwd: string, edits: number): SessionManager {
	return longSession(cwd, Math.ceil(edits * 2.2), (turn) => filler(400, turn), true);
}
