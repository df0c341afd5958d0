// What the command and the flag say: the two top layers of the settings.
import { oneLine } from "../text.ts";
import type { Layer } from "./parse.ts";
import type { Settings } from "./schema.ts";
import { readChoice, readTrigger } from "./typed.ts";

export const FLAG = "auto-compact";
export const COMMAND = "auto-compact";

/** Whoever asks for compaction by hand means it for the model in use, however small. */
export const ON: Partial<Settings> = { enabled: true, minContextWindow: 0 };
export const OFF: Partial<Settings> = { enabled: false };

/** Reads `on`, `off` or a trigger. A trigger replaces both `threshold` and `maxTokens`, and switches compaction on. */
export function readOverrides(text: string): Partial<Settings> | undefined {
	const position = readChoice(text, ["on", "off"]);
	if (position) return position === "on" ? ON : OFF;
	const threshold = readTrigger(text);
	return threshold === undefined ? undefined : { ...ON, threshold, maxTokens: 0 };
}

export function flagLayer(flag: string | boolean | undefined): Layer {
	const values = flag === undefined ? {} : readOverrides(String(flag));
	const problem = `--${FLAG} is "${oneLine(String(flag), 60)}"; expected off, on, auto, 60% or 120k. Using the settings.`;
	return { values: values ?? {}, sourceOf: () => `--${FLAG}`, problems: values ? [] : [problem] };
}

export function commandLayer(values: Partial<Settings>): Layer {
	return { values, sourceOf: () => `/${COMMAND}` };
}
