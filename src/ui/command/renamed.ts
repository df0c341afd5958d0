// If another extension has a command of our name, Pi renames both, and sends the bare name to the model as a prompt.
import type { ExtensionAPI, InputEvent } from "@earendil-works/pi-coding-agent";
import type { Host } from "../../pi/host.ts";
import { COMMAND } from "../../settings/source.ts";
import { DESCRIPTION } from "./usage.ts";

const BARE_COMMAND = new RegExp(`^/${COMMAND}(?:\\s|$)`);

function renamedCommands(pi: ExtensionAPI): ReturnType<ExtensionAPI["getCommands"]> {
	return pi.getCommands().filter(({ name, source }) => source === "extension" && name.startsWith(`${COMMAND}:`));
}

/** The arguments, if this prompt is our command under the name that it has lost. */
export function argumentsIfRenamed(pi: ExtensionAPI, { text, source }: InputEvent): string | undefined {
	const isOurs = source !== "extension" && BARE_COMMAND.test(text) && renamedCommands(pi).length > 0;
	return isOurs ? text.replace(BARE_COMMAND, "") : undefined;
}

export function warnIfRenamed({ pi, notices }: Host): void {
	const commands = renamedCommands(pi);
	const ours = commands.find(({ description }) => description === DESCRIPTION);
	const other = commands.find((command) => command !== ours)?.sourceInfo;
	if (!ours || !other) return;
	const remedy = other.origin === "package" ? `run: pi remove ${other.source}` : `stop loading ${other.path}`;
	const name = `Another extension has a /${COMMAND} too, so Pi now calls this one /${ours.name}`;
	notices.warnOnce(`${name}. The plain name still works. To remove the other, ${remedy}`);
}
