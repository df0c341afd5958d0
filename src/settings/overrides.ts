// What the command, the flag and the environment say: the top layers of the settings.
import { oneLine } from "../text.ts";
import type { Layer } from "./parse.ts";
import type { SettingName, Settings } from "./schema.ts";
import { type Source, sourceInWords, VARIABLE } from "./source.ts";
import { readChoice, readTrigger } from "./typed.ts";

export interface Choices {
	typed: Partial<Settings>;
	/** Settings that the typed ones need in order to work, such as `enabled`. `save` writes them only if it must. */
	implied: Partial<Settings>;
}

export const NO_CHOICES: Choices = { typed: {}, implied: {} };
/** Whoever asks for compaction by hand means it for the model in use, however small. */
export const ON: Choices = { typed: { enabled: true }, implied: { minContextWindow: 0 } };
export const OFF: Choices = { typed: { enabled: false }, implied: {} };

export function valuesOf({ typed, implied }: Choices): Partial<Settings> {
	return { ...implied, ...typed };
}

export function namesIn(choices: Choices): SettingName[] {
	return Object.keys(valuesOf(choices)) as SettingName[];
}

/** `later` replaces `earlier` name by name. A name without a value drops that choice. */
export function combined(earlier: Choices, later: Choices): Choices {
	const names: string[] = namesIn(later);
	const merge = (part: keyof Choices): Partial<Settings> => {
		const kept = Object.entries(earlier[part]).filter(([name]) => !names.includes(name));
		return Object.fromEntries([...kept, ...Object.entries(later[part])].filter(([, value]) => value !== undefined));
	};
	return { typed: merge("typed"), implied: merge("implied") };
}

/** Reads `on`, `off` or a trigger. A trigger replaces both `threshold` and `maxTokens`, and switches compaction on. */
export function readOverrides(text: string): Choices | undefined {
	const position = readChoice(text, ["on", "off"]);
	if (position) return position === "on" ? ON : OFF;
	const threshold = readTrigger(text);
	return threshold === undefined ? undefined : { typed: { threshold }, implied: { ...valuesOf(ON), maxTokens: 0 } };
}

function textLayer(source: Source, text: string | boolean | undefined): Layer {
	const choices = text === undefined ? NO_CHOICES : readOverrides(String(text));
	const problem = `${sourceInWords(source)} is "${oneLine(String(text), 60)}", but it must be off, on, auto, 60% or 120k. It is ignored.`;
	return { values: valuesOf(choices ?? NO_CHOICES), source, problems: choices ? [] : [problem] };
}

/** The variable ranks just below the flag. Unlike the flag, it reaches the subagents that Pi starts. */
export function launchLayers(flag: string | boolean | undefined): Layer[] {
	return [
		textLayer({ layer: "variable" }, process.env[VARIABLE]?.trim() || undefined),
		textLayer({ layer: "flag" }, flag),
	];
}

export function commandLayer(choices: Choices): Layer {
	return { values: valuesOf(choices), source: { layer: "command" } };
}
