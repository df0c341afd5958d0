import type { Overrides } from "../settings/overrides.ts";
import type { ParsedSettings } from "../settings/parse.ts";
import { formatTokens } from "../text.ts";

export interface Switches extends Pick<ParsedSettings, "settings" | "sources"> {
	overrides?: Overrides;
	isPiCompactionEnabled: boolean;
	window: number;
}

/** Why automatic compaction is off and what to do about it, or `undefined` when it is on. */
export function whyOff({ settings, sources, overrides, isPiCompactionEnabled, window }: Switches): string | undefined {
	const remedy = "/auto-compact on turns it on for this session.";
	if (overrides?.enabled === false) return `Switched off by ${overrides.source}. ${remedy}`;
	if (!overrides && !isPiCompactionEnabled) return `Off, because Pi's compaction.enabled is false. ${remedy}`;
	if (!overrides && !settings.enabled) return `Off, because ${sources.enabled} is false. ${remedy}`;
	if (window > 0 && window < settings.minContextWindow) {
		const sizes = `${formatTokens(window)} window is under minContextWindow (${formatTokens(settings.minContextWindow)})`;
		return `Off, because this model's ${sizes}. Lower that setting to compact here.`;
	}
	return undefined;
}
