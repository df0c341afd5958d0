import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { getCurrentTools } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { stringsIn } from "../../providers/sent-text.ts";
import { formatTokens, plural } from "../../text.ts";

export const RECALL_TOOL = "recall_history";

export const WHAT_RECALL_SEARCHES =
	"Search what compaction removed from this conversation: messages, tool arguments, tool output and earlier summaries.";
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

/** Another extension may take the tool out of the payload, or rename it. */
export function lacksRecall(payload: unknown, hint: string): boolean {
	const texts = stringsIn(payload);
	const declaration = texts.findIndex((text) => text.includes(WHAT_RECALL_SEARCHES) && !text.includes(hint));
	// A tool's name stands beside its description, or within the description of a tool that runs scripts.
	const near = texts.slice(Math.max(0, declaration - 1), declaration + 2);
	return declaration < 0 || !near.some((text) => new RegExp(`(?<![\\w-])${RECALL_TOOL}\\b`).test(text));
}
