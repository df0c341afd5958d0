// Settings, model and measurements to the token counts at which things happen.
import type { Baseline } from "../context/tracker.ts";
import type { Overrides } from "../settings/overrides.ts";
import type { ParsedSettings } from "../settings/parse.ts";
import { DEFAULT_THRESHOLD } from "../settings/schema.ts";
import type { Threshold } from "../settings/typed.ts";
import { formatTokens } from "../text.ts";
import { type CheapestPoint, cheapestPoint, type Prices, TYPICAL_SUMMARY_TOKENS } from "./cheapest.ts";

export interface LimitInputs extends Pick<ParsedSettings, "settings" | "sources"> {
	overrides?: Overrides;
	window: number;
	prices?: Prices;
	/** Where Pi itself compacts, unless that is switched off. */
	piLimit?: number;
	/** Pi's `keepRecentTokens`, if the user set it. */
	userPiKeep?: number;
	fixedTokens: number;
	summaryTokens?: number;
	baseline?: Baseline;
}

export interface Limits {
	trigger: number;
	/** Which setting or limit decided the trigger, in words. */
	decidedBy: string;
	/** The trigger that the user's choice alone gives. */
	chosen: number;
	/** The agent waits for a late summary here, and no sooner. */
	ceiling: number;
	/** Where Pi itself compacts, or the window if it does not. */
	hardLimit: number;
	keepTokens: number;
	/** The size that a compaction is expected to leave. */
	floor: number;
	/** The floor is too close to the chosen trigger, so the trigger was moved up. */
	isCramped: boolean;
	/** The size above which the model charges more. */
	tier?: number;
	cheapest?: CheapestPoint;
}

type Choice = Pick<Limits, "trigger" | "decidedBy" | "cheapest">;

const CEILING_FACTOR = 1.25;
/** Room for our estimate's error under a hard limit. */
const MARGIN = 0.98;
const MOST_KEPT_BY_DEFAULT = 20_000;
const CRAMPED_SHARE = 0.75;

function keepAt(inputs: LimitInputs, trigger: number): number {
	const byDefault = Math.min(Math.round(trigger / 8), MOST_KEPT_BY_DEFAULT);
	return inputs.settings.keepRecentTokens ?? inputs.userPiKeep ?? byDefault;
}

function lower(choice: Choice, trigger: number, decidedBy: string): Choice {
	return trigger < choice.trigger ? { ...choice, trigger, decidedBy } : choice;
}

function byThreshold(inputs: LimitInputs, threshold: Threshold, source: string): Choice {
	if (threshold !== "auto") {
		const percent = Number((threshold * 100).toFixed(2));
		return { trigger: threshold * inputs.window, decidedBy: `${percent}% of the window (${source})` };
	}
	const { prices, fixedTokens, baseline = { fixedTokens } } = inputs;
	const cheapest = prices && cheapestPoint(prices, baseline, (trigger) => keepAt(inputs, trigger));
	const why = cheapest ? "the most that auto allows" : "auto, but the model has no prices";
	const usual = byThreshold(inputs, DEFAULT_THRESHOLD, `${source}: ${why}`);
	return cheapest ? lower({ ...usual, cheapest }, cheapest.trigger, `the cheapest point (${source}: auto)`) : usual;
}

/** The user's choice, and whether it leaves us free to stay under a price tier. */
function choose(inputs: LimitInputs): Choice & { isFree: boolean } {
	const { settings, sources, overrides } = inputs;
	if (overrides?.trigger) {
		const { trigger } = overrides;
		const { source } = trigger;
		if ("tokens" in trigger) return { trigger: trigger.tokens, decidedBy: source, isFree: false };
		return { ...byThreshold(inputs, trigger.threshold, source), isFree: trigger.threshold === "auto" };
	}
	const choice = byThreshold(inputs, settings.threshold, sources.threshold ?? "the default");
	return {
		...lower(choice, settings.maxTokens || Infinity, sources.maxTokens ?? "maxTokens"),
		isFree: settings.threshold === "auto" || (!sources.threshold && settings.maxTokens === 0),
	};
}

export function computeLimits(inputs: LimitInputs): Limits {
	const { settings, sources, window } = inputs;
	const tiers = inputs.prices?.tiers?.map((tier) => tier.inputTokensAbove).filter((tokens) => tokens > 0) ?? [];
	const tier = tiers.length > 0 ? Math.min(...tiers) : undefined;
	const { isFree, ...wish } = choose(inputs);
	let choice: Choice = wish;

	const tierCeiling = isFree && tier ? tier * MARGIN : Infinity;
	choice = lower(choice, tierCeiling / CEILING_FACTOR, `the price tier at ${formatTokens(tier ?? 0)}`);
	if (choice.trigger < settings.minTokens) {
		choice = { ...choice, trigger: settings.minTokens, decidedBy: sources.minTokens ?? "minTokens (the default)" };
	}
	const chosen = Math.round(choice.trigger);

	const hardLimit = inputs.piLimit !== undefined && inputs.piLimit > 0 ? inputs.piLimit : window;
	const reachable = Math.min(chosen, hardLimit);
	const keepTokens = keepAt(inputs, reachable);
	const floor =
		inputs.fixedTokens + keepTokens + (inputs.summaryTokens ?? Math.min(TYPICAL_SUMMARY_TOKENS, reachable / 10));
	const isCramped = floor > reachable * CRAMPED_SHARE;
	if (isCramped) {
		const decidedBy = `the ${formatTokens(floor)} that a compaction leaves, too close to ${formatTokens(chosen)}`;
		choice = { ...choice, trigger: floor + Math.max(reachable, floor) / 2, decidedBy };
	}
	choice = lower(choice, hardLimit, hardLimit === window ? "the window" : "Pi's own limit (compaction.reserveTokens)");

	const trigger = Math.round(choice.trigger);
	const ceiling = Math.round(Math.max(trigger, Math.min(trigger * CEILING_FACTOR, hardLimit * MARGIN, tierCeiling)));
	return { ...choice, trigger, chosen, ceiling, hardLimit, keepTokens, floor, isCramped, tier };
}
