// What only a live session shows of a message: who wrote it, and whether it answers a dialog.
// Each is stored as a mark, so that the sections can be rebuilt from the branch alone.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ToolCallEvent } from "@earendil-works/pi-coding-agent";
import type { Host } from "../pi/host.ts";
import { DIALOG_ENTRY, EXTENSION_TEXT_ENTRY } from "../stored.ts";
import { Authorship } from "./authorship.ts";
import { Dialogs } from "./dialogs.ts";

export class Marks {
	readonly authorship = new Authorship();
	readonly dialogs = new Dialogs();
	private readonly host: Host;

	constructor(host: Host) {
		this.host = host;
	}

	/** Pi's own tools ask nothing, so a dialog during one is somebody else's. */
	callAllowed({ toolCallId, toolName, input }: ToolCallEvent): void {
		const tool = this.host.pi.getAllTools().find(({ name }) => name === toolName);
		this.dialogs.callAllowed(toolCallId, input, tool?.sourceInfo.source !== "builtin");
	}

	/** Pi stores the message just after its mark. */
	markMessage(message: AgentMessage): void {
		const extensionText = message.role === "user" && this.authorship.markFor(message);
		if (extensionText) this.host.file.append(EXTENSION_TEXT_ENTRY, extensionText);
		const dialog = message.role === "toolResult" && this.dialogs.markFor(message);
		if (dialog) this.host.file.append(DIALOG_ENTRY, dialog);
	}
}
