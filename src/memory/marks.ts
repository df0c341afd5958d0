// What only a live session shows of a message: who wrote it, whether it answers a dialog, and what requests hid of it.
// Each is stored as a mark, so that the sections can be rebuilt from the branch alone.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ExtensionAPI, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import { DIALOG_ENTRY, EXTENSION_TEXT_ENTRY } from "../stored.ts";
import { Authorship } from "./authorship.ts";
import { Dialogs } from "./dialogs.ts";
import { Redactions } from "./redactions.ts";

export class Marks {
	readonly authorship = new Authorship();
	readonly dialogs = new Dialogs();
	private readonly redactions = new Redactions();
	private readonly pi: ExtensionAPI;

	constructor(pi: ExtensionAPI) {
		this.pi = pi;
	}

	/** Pi's own tools ask nothing, so a dialog during one is somebody else's. */
	callAllowed({ toolCallId, toolName, input }: ToolCallEvent): void {
		const tool = this.pi.getAllTools().find(({ name }) => name === toolName);
		this.dialogs.callAllowed(toolCallId, input, tool?.sourceInfo.source !== "builtin");
	}

	/** Pi stores the message just after its mark. */
	markMessage(message: AgentMessage): void {
		const extensionText = message.role === "user" && this.authorship.markFor(message);
		if (extensionText) this.pi.appendEntry(EXTENSION_TEXT_ENTRY, extensionText);
		const dialog = message.role === "toolResult" && this.dialogs.markFor(message);
		if (dialog) this.pi.appendEntry(DIALOG_ENTRY, dialog);
	}

	markRedactions(...request: Parameters<Redactions["findNew"]>): void {
		for (const finding of this.redactions.findNew(...request)) this.pi.appendEntry(...finding);
	}
}
