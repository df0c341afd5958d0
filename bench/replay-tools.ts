// Tools for a replay, which touch nothing. Pi's own keep the size of their declarations, but take any arguments.
import {
	createBashToolDefinition,
	createEditToolDefinition,
	createReadToolDefinition,
	createWriteToolDefinition,
	type ExtensionFactory,
} from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import type { Output } from "./workload.ts";

const CREATORS = [
	createReadToolDefinition,
	createBashToolDefinition,
	createEditToolDefinition,
	createWriteToolDefinition,
];

export function replayTools(names: readonly string[], outputOf: (callId: string) => Promise<Output>): ExtensionFactory {
	const own = CREATORS.map((create) => create(process.cwd()));
	return (pi) => {
		for (const name of new Set([...own.map((tool) => tool.name), ...names])) {
			const {
				description = name,
				parameters = {},
				promptSnippet,
				promptGuidelines,
			} = own.find((tool) => tool.name === name) ?? {};
			pi.registerTool({
				...{ name, label: name, promptSnippet, promptGuidelines },
				description: description + JSON.stringify(parameters).replaceAll('"', "'"),
				parameters: Type.Object({}),
				async execute(id) {
					const { text, isError } = await outputOf(id);
					if (isError) throw new Error(text);
					return { content: [{ type: "text", text }], details: {} };
				},
			});
		}
	};
}
