// What the command and the flag say, over the settings.
import { readChoice, readTrigger, type TriggerChoice } from "./typed.ts";

export const FLAG = "auto-compact";

export interface Overrides {
	enabled: boolean;
	/** Where each choice came from, as the status names it. */
	source: string;
	trigger?: TriggerChoice & { source: string };
}

/** Reads `on`, `off` or a trigger. Choosing a trigger also switches compaction on. */
export function readOverrides(text: string, source: string): Overrides | undefined {
	const position = readChoice(text, ["on", "off"]);
	if (position) return { enabled: position === "on", source };
	const trigger = readTrigger(text);
	return trigger && { enabled: true, source, trigger: { ...trigger, source } };
}
