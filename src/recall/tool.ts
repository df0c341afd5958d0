// The `recall_history` tool: what the model is told of it, and when it is active.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText, getCurrentTools } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { Text, TruncatedText } from "@earendil-works/pi-tui";
import { Type } from "typebox";
import type { BranchView } from "../log/branch-view.ts";
import type { Originals } from "../log/history.ts";
import { RECALL_TOOL } from "../log/records.ts";
import { importInTurn } from "../pi/lifetime.ts";
import { formatTokens, oneLine, plural, printable } from "../text.ts";
import { isRecord, stringsIn } from "../values.ts";
import { coverageOf } from "./coverage.ts";

const WHAT_RECALL_SEARCHES =
	"Search what compaction removed from this conversation: messages, tool arguments, tool output and earlier summaries.";
const WHEN_TO_RECALL =
	"Use it before you ask the user something again, repeat a slow command, or say that you do not know.";

const parameters = Type.Object({
	query: Type.Optional(Type.String({ description: "Plain words, rare ones best" })),
	id: Type.Optional(Type.String({ description: "Read this entry instead, with its images" })),
	offset: Type.Optional(Type.Number({ description: "With id: first character" })),
});

export const recallTool = (
	sourceOf: (ctx: ExtensionContext) => { view: BranchView; originals: Originals },
): ToolDefinition<typeof parameters, undefined> => ({
	name: RECALL_TOOL,
	label: "Recall",
	description: `${WHAT_RECALL_SEARCHES} ${WHEN_TO_RECALL}`,
	parameters,
	defaultActive: false,
	annotations: { readOnlyHint: true },

	async execute(_callId, request, _signal, _onUpdate, ctx) {
		const { recall, recalledForModel } = await importInTurn(() => import("./recall.ts"));
		const { view, originals } = sourceOf(ctx);
		const recalled = recall(view, ctx.cwd, request, originals);
		return {
			content: [{ type: "text", text: recalledForModel(recalled) }, ...(recalled.images ?? [])],
			details: undefined,
		};
	},

	renderCall({ query, id, offset }, theme) {
		const subject = oneLine(String(id ? `${id} from ${offset ?? 0}` : (query ?? "")), 200);
		return new TruncatedText(`${theme.fg("toolTitle", theme.bold("recall"))} ${theme.fg("accent", subject)}`);
	},

	renderResult(result, { expanded }, theme, { isError }) {
		const text = printable(contentText(result.content));
		return new Text(theme.fg(isError ? "error" : "toolOutput", expanded ? text : (text.split("\n", 1)[0] ?? "")), 0, 0);
	},
});

/** `--tools` can leave it out, and another extension can take it away. */
export function canUseRecall(pi: ExtensionAPI, view: BranchView): boolean {
	return view.recallRemovals === 0 && pi.getAllTools().some(({ name }) => name === RECALL_TOOL);
}

/** A change of tools rewrites the prompt cache, which costs least just after a compaction. */
export function setRecallActive(pi: ExtensionAPI, shouldBeActive: boolean): void {
	const active = pi.getActiveTools();
	if (active.includes(RECALL_TOOL) === shouldBeActive) return;
	pi.setActiveTools(shouldBeActive ? [...active, RECALL_TOOL] : active.filter((name) => name !== RECALL_TOOL));
}

/** Added to each request and never stored, so the summary cannot name a tool that the request lacks. */
export function recallHint(messages: readonly AgentMessage[], view: BranchView, originals: Originals): string {
	const tools = getCurrentTools(messages.filter((message) => message.role === "system"));
	const { count = 0, limits = "" } = tools.some((tool) => tool.name === RECALL_TOOL) ? coverageOf(view, originals) : {};
	if (count === 0) return "";
	const amount = `${plural(count, "message")} with about ${formatTokens(view.context.compactedTokens)} tokens`;
	return `\n\nBehind this summary lie ${amount}, tool output included. The ${RECALL_TOOL} tool searches them word for word, and shows an entry by its id.${limits} ${WHEN_TO_RECALL}`;
}

/** Another extension may take the tool out of the payload, or rename it. */
export function lacksRecall(payload: unknown, hint: string): boolean {
	// Most formats list the tools apart, which spares reading the messages.
	if (isRecord(payload) && payload.tools && !lacksRecall(payload.tools, hint)) return false;
	const texts = stringsIn(payload);
	const declaration = texts.findIndex((text) => text.includes(WHAT_RECALL_SEARCHES) && !text.includes(hint));
	// A tool's name stands beside its description, or within the description of a tool that runs scripts.
	const near = texts.slice(Math.max(0, declaration - 1), declaration + 2);
	return declaration < 0 || !near.some((text) => new RegExp(`(?<![\\w-])${RECALL_TOOL}\\b`).test(text));
}
