import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { getCurrentTools } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { formatTokens, plural } from "../../text.ts";

export const RECALL_TOOL = "recall_history";

export const WHEN_TO_RECALL =
	"Use it before you ask the user something again, repeat a slow command, or say that you do not know.";

/** A change of tools rewrites the prompt cache, which costs least just after a compaction. */
export function setRecallActive(pi: ExtensionAPI, shouldBeActive: boolean): void {
	const active = pi.getActiveTools();
	if (active.includes(RECALL_TOOL) === shouldBeActive) return;
	pi.setActiveTools(shouldBeActive ? [...active, RECALL_TOOL] : active.filter((name) => name !== RECALL_TOOL));
}

/** Added to each request and never stored, so the summary cannot name a tool that the request lacks. */
export function recallHint(messages: readonly AgentMessage[], hidden: { messages: number; tokens: number }): string {
	const tools = getCurrentTools(messages.filter((message) => message.role === "system"));
	if (hidden.messages === 0 || !tools.some((tool) => tool.name === RECALL_TOOL)) return "";
	const amount = `${plural(hidden.messages, "message")} with about ${formatTokens(hidden.tokens)} tokens`;
	return `\n\nBehind this summary lie ${amount}, tool output included. The ${RECALL_TOOL} tool searches them word for word, and shows an entry by its id. ${WHEN_TO_RECALL}`;
}
