import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { getCurrentTools } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export const RECALL_TOOL = "recall_history";

const HINT = `\n\nThe ${RECALL_TOOL} tool searches the messages, tool calls and tool output that this summary replaced, and shows an entry by its id.`;

/** A change of tools rewrites the prompt cache, which costs least just after a compaction. */
export function setRecallActive(pi: ExtensionAPI, shouldBeActive: boolean): void {
	const active = pi.getActiveTools();
	if (active.includes(RECALL_TOOL) === shouldBeActive) return;
	pi.setActiveTools(shouldBeActive ? [...active, RECALL_TOOL] : active.filter((name) => name !== RECALL_TOOL));
}

/** Added to each request and never stored, so the summary cannot name a tool that the request lacks. */
export function recallHint(messages: readonly AgentMessage[]): string {
	const tools = getCurrentTools(messages.filter((message) => message.role === "system"));
	return tools.some((tool) => tool.name === RECALL_TOOL) ? HINT : "";
}
