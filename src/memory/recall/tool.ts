import { contentText } from "@earendil-works/pi-ai";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { Text, TruncatedText } from "@earendil-works/pi-tui";
import { Type } from "typebox";
import { importInTurn } from "../../pi/modules.ts";
import { oneLine, printable } from "../../text.ts";
import { RECALL_TOOL, WHAT_RECALL_SEARCHES, WHEN_TO_RECALL } from "./activation.ts";

const parameters = Type.Object({
	query: Type.Optional(Type.String({ description: "Plain words, rare ones best" })),
	id: Type.Optional(Type.String({ description: "Read this entry instead, with its images" })),
	offset: Type.Optional(Type.Number({ description: "With id: first character" })),
});

export const recallTool: ToolDefinition<typeof parameters, undefined> = {
	name: RECALL_TOOL,
	label: "Recall",
	description: `${WHAT_RECALL_SEARCHES} ${WHEN_TO_RECALL} Files may have changed since.`,
	parameters,
	defaultActive: false,
	annotations: { readOnlyHint: true },

	async execute(_callId, request, _signal, _onUpdate, ctx) {
		const { recall, recalledForModel } = await importInTurn(() => import("./recall.ts"));
		const recalled = recall(ctx.sessionManager.getBranch(), request);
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
};
