// Where a setting's value comes from.
import { oneLine } from "../text.ts";
export const FLAG = "auto-compact";
export const VARIABLE = "PI_AUTO_COMPACT";
export const COMMAND = "auto-compact";

/** From the weakest layer to the strongest. A default has none. */
export type Source =
	/** `pattern`: its key under `models`, if it stands there. */
	{ layer: "file"; pattern?: string } | { layer: "piSwitch" | "variable" | "flag" | "command" };

const WORDS = {
	piSwitch: "Pi's compaction.enabled",
	variable: VARIABLE,
	flag: `--${FLAG}`,
	command: `/${COMMAND}`,
};

/** `file`: which settings file, where the caller knows that. */
export function sourceInWords(source: Source | undefined, file = "your settings"): string {
	if (!source) return "the default";
	if (source.layer !== "file") return WORDS[source.layer];
	return source.pattern === undefined ? file : `${file} for ${oneLine(source.pattern, 60)}`;
}

export function patternOf(source: Source | undefined): string | undefined {
	return source?.layer === "file" ? source.pattern : undefined;
}
