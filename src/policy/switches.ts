import type { ParsedSettings } from "../settings/parse.ts";
import type { Steering } from "../settings/steering.ts";
import { formatTokens } from "../text.ts";

export interface Switches extends Pick<ParsedSettings, "settings" | "sources"> {
	steering?: Steering;
	isPiCompactionEnabled: boolean;
	window: number;
}

/** Why automatic compaction is off and what to do about it, or `undefined` when it is on. */
export function whyOff({ settings, sources, steering, isPiCompactionEnabled, window }: Switches): string | undefined {
	const remedy = "/auto-compact on turns it on for this session.";
	if (steering?.enabled === false) return `Switched off by ${steering.source}. ${remedy}`;
	if (!steering && !isPiCompactionEnabled) return `Off, because Pi's compaction.enabled is false. ${remedy}`;
	if (!steering && !settings.enabled) return `Off, because ${sources.enabled} is false. ${remedy}`;
	if (window > 0 && window < settings.minContextWindow) {
		const sizes = `${formatTokens(window)} window is under minContextWindow (${formatTokens(settings.minContextWindow)})`;
		return `Off, because this model's ${sizes}. Lower that setting to compact here.`;
	}
	return undefined;
}
