// An extension for replays. Pi's tools keep their declarations but touch nothing: the call id holds the result's size.
import {
	createBashToolDefinition,
	createEditToolDefinition,
	createReadToolDefinition,
	createWriteToolDefinition,
	type ExtensionAPI,
} from "@earendil-works/pi-coding-agent";
import { filler } from "../dev/model/text.ts";

export default function replayTools(pi: ExtensionAPI): void {
	const creators = [
		createReadToolDefinition,
		createBashToolDefinition,
		createEditToolDefinition,
		createWriteToolDefinition,
	];
	for (const create of creators) {
		const { name, label, description, parameters, promptSnippet, promptGuidelines } = create(process.cwd());
		pi.registerTool({
			...{ name, label, description, parameters, promptSnippet, promptGuidelines },
			async execute(id) {
				const [, seed, chars] = id.split("_").map(Number);
				return { content: [{ type: "text", text: filler(chars ?? 0, seed) }], details: {} };
			},
		});
	}
}
