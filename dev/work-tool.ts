import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { filler } from "./model/text.ts";

/** An extension with one tool, `work`, whose output has the size and the middle that the caller asks for. */
export default function workTool(pi: ExtensionAPI): void {
	pi.registerTool({
		name: "work",
		label: "Work",
		description: "Produce output.",
		parameters: Type.Object({
			chars: Type.Number(),
			/** Base64, so that the planted text appears in the output alone. */
			middle: Type.Optional(Type.String()),
			terminate: Type.Optional(Type.Boolean()),
		}),
		async execute(id, { chars, middle = "", terminate }) {
			const half = filler(Math.floor(chars / 2), chars);
			const text = `[${id}] ${half} ${Buffer.from(middle, "base64").toString()} ${half}`;
			return { content: [{ type: "text", text }], details: {}, terminate };
		},
	});
}
