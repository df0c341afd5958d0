// Settings, model and measurements to the token counts at which things happen.

import type { Snapshot } from "../context/snapshot.ts";
import type { Baseline } from "../context/tracker.ts";
import { PI_CHARS_PER_TOKEN } from "../messages.ts";
import { pricesAt, type RequestLimits, requestLimitsFor } from "../providers/hosts.ts";
import type { ParsedSettings } from "../settings/parse.ts";
import { DEFAULT_THRESHOLD } from "../settings/schema.ts";
import type { Threshold } from "../settings/typed.ts";
import { notesTokensAt } from "../summary/notes.ts";
import { formatTokens } from "../text.ts";
import { type CheapestPoint, cheapestPoint, MIN_AUTO_TRIGGER_TOKENS, type Prices } from "./cheapest.ts";

/** The least trigger at which the agent does not loop, or which leaves alone what an undo brought back. */
export interface RaisedTrigger {
	trigger: number;
	why: keyof typeof RAISED_BY;
	/** The compaction after which the loop was seen. Each raises the trigger once. */
	compactionId?: string;
}

const RAISED_BY = { loop: "the agent, which kept reading again what compaction removed", undo: "/auto-compact undo" };
export const NO_RAISE: RaisedTrigger = { trigger: 0, why: "loop" };

export interface LimitInputs extends Pick<ParsedSettings, "settings" | "sources"> {
	window: number;
	/** What Pi takes the window to be, where a server has shown it to be less. */
	declaredWindow?: number;
	raise?: RaisedTrigger;
	prices?: Prices;
	/** Where Pi itself compacts, unless that is switched off. */
	piLimit?: number;
	/** Pi's `keepRecentTokens`, if the user set it. */
	userPiKeep?: number;
	/** The least history that Pi will compact, where we have Pi run our compactions. */
	leastForPi?: number;
	fixedTokens: number;
	summaryTokens?: number;
	baseline?: Baseline;
}

export interface Limits extends RequestLimits {
	trigger: number;
	/** Which setting or limit decided the trigger, in words. */
	decidedBy: string;
	/** The trigger that the user's choice alone gives. */
	chosen: number;
	/** The agent waits for a late summary here, and no sooner. */
	ceiling: number;
	/** Where Pi itself compacts, if it does. */
	piLimit: number | undefined;
	/** That, or where the window is full. */
	hardLimit: number;
	/** The agent loops at any trigger below Pi's own. */
	isLeftToPi: boolean;
	keepTokens: number;
	/** The size that a compaction is expected to leave. */
	floor: number;
	/** The floor is too close to the chosen trigger, so the trigger was moved up. */
	isRaisedForFloor: boolean;
	/** The trigger is the default, and a compaction waits for Pi to be able to run it. */
	waitsForPi: boolean;
	/** The size above which the model charges more. */
	tier?: number;
	cheapest?: CheapestPoint;
	/** From this size on a summary is written before a break. Infinite where that is off. */
	afterBreak: number;
}

type Choice = Pick<Limits, "trigger" | "decidedBy" | "cheapest">;

const CEILING_FACTOR = 1.25;
/** Room for our estimate's error under a hard limit. */
const SAFE_SHARE_OF_LIMIT = 0.98;
const MAX_DEFAULT_KEEP_TOKENS = 20_000;
/** A lower limit never takes effect, since Pi keeps far more than that. */
const MIN_PI_LIMIT_TOKENS = 8000;
const MAX_FLOOR_SHARE = 0.75;

function keepTokensAt(inputs: LimitInputs, trigger: number): number {
	const byDefault = Math.min(Math.round(trigger / 8), MAX_DEFAULT_KEEP_TOKENS);
	return inputs.settings.keepRecentTokens ?? inputs.userPiKeep ?? byDefault;
}

function lower(choice: Choice, trigger: number, decidedBy: string): Choice {
	return trigger < choice.trigger ? { ...choice, trigger, decidedBy } : choice;
}

function byThreshold(inputs: LimitInputs, threshold: Threshold, source: string): Choice {
	if (threshold !== "auto") {
		if (threshold > 1) return { trigger: threshold, decidedBy: source };
		const percent = Number((threshold * 100).toFixed(2));
		return { trigger: threshold * inputs.window, decidedBy: `${percent}% of the window (${source})` };
	}
	const { prices, fixedTokens, baseline = { fixedTokens } } = inputs;
	const cheapest = prices && cheapestPoint(prices, baseline, (trigger) => keepTokensAt(inputs, trigger));
	const why = cheapest ? "the highest that auto goes" : "auto, but the model has no prices";
	const usual = byThreshold(inputs, DEFAULT_THRESHOLD, `${source}: ${why}`);
	return cheapest ? lower({ ...usual, cheapest }, cheapest.trigger, `the cheapest point (${source}: auto)`) : usual;
}

/** The user's choice, and whether it leaves us free to stay under a price tier. */
function choose(inputs: LimitInputs): Choice & { isFree: boolean } {
	const { settings, sources } = inputs;
	const choice = byThreshold(inputs, settings.threshold, sources.threshold ?? "the default");
	return {
		...lower(choice, settings.maxTokens || Infinity, sources.maxTokens ?? "maxTokens"),
		isFree: settings.threshold === "auto" || (!sources.threshold && settings.maxTokens === 0),
	};
}

export function computeLimits(inputs: LimitInputs): Limits {
	const { settings, sources, window } = inputs;
	// Staying under a lower tier would take a trigger at which the model forgets too much.
	const lowestTier =
		(Math.min(MIN_AUTO_TRIGGER_TOKENS, window * DEFAULT_THRESHOLD) * CEILING_FACTOR) / SAFE_SHARE_OF_LIMIT;
	const tiers =
		inputs.prices?.tiers
			?.filter(({ input }) => input > (inputs.prices?.input ?? 0))
			.map((tier) => tier.inputTokensAbove)
			.filter((tokens) => tokens > lowestTier) ?? [];
	const tier = tiers.length > 0 ? Math.min(...tiers) : undefined;
	const { isFree, ...wish } = choose(inputs);
	let choice: Choice = wish;

	const tierCeiling = isFree && tier ? tier * SAFE_SHARE_OF_LIMIT : Infinity;
	choice = lower(choice, tierCeiling / CEILING_FACTOR, `the price tier at ${formatTokens(tier ?? 0)}`);
	if (choice.trigger < settings.minTokens) {
		choice = { ...choice, trigger: settings.minTokens, decidedBy: sources.minTokens ?? "minTokens (the default)" };
	}
	const chosen = Math.round(choice.trigger);

	const { raise = NO_RAISE } = inputs;
	if (choice.trigger < raise.trigger) choice = { ...choice, trigger: raise.trigger, decidedBy: RAISED_BY[raise.why] };

	const room = requestLimitsFor(window, inputs.declaredWindow ?? window);
	const piLimit = (inputs.piLimit ?? 0) >= MIN_PI_LIMIT_TOKENS ? inputs.piLimit : undefined;
	const hardLimit = Math.min(piLimit ?? Infinity, room.comfortableRequestTokens);
	const reachable = Math.min(choice.trigger, hardLimit);
	const keepTokens = keepTokensAt(inputs, reachable);
	const floor = inputs.fixedTokens + keepTokens + (inputs.summaryTokens ?? notesTokensAt(reachable));
	const isRaisedForFloor = floor > reachable * MAX_FLOOR_SHARE;
	if (isRaisedForFloor) {
		const decidedBy = `the size after a compaction (${formatTokens(floor)}), which is too close to ${formatTokens(chosen)}`;
		choice = { ...choice, trigger: floor + Math.max(reachable, floor) / 2, decidedBy };
	}
	const heardFrom = floor - keepTokens + (inputs.leastForPi ?? 0);
	const isDefault = !sources.threshold && wish.trigger === window * DEFAULT_THRESHOLD;
	const waitsForPi = isDefault && inputs.leastForPi !== undefined && heardFrom <= hardLimit;
	if (waitsForPi && choice.trigger < heardFrom) {
		const decidedBy =
			"the least history that Pi compacts (compaction.keepRecentTokens), so that other extensions hear of it";
		choice = { ...choice, trigger: heardFrom, decidedBy };
	}
	const limitName = hardLimit === piLimit ? "Pi's own limit (compaction.reserveTokens)" : "the window";
	const byLimit = chosen > hardLimit ? `${limitName}, which leaves no room for ${formatTokens(chosen)}` : limitName;
	choice = lower(
		choice,
		hardLimit,
		chosen < Math.min(raise.trigger, hardLimit) ? `${RAISED_BY[raise.why]}, up to ${limitName}` : byLimit,
	);

	const trigger = Math.round(choice.trigger);
	const ceiling = Math.round(
		Math.max(trigger, Math.min(trigger * CEILING_FACTOR, hardLimit * SAFE_SHARE_OF_LIMIT, tierCeiling)),
	);
	const isLeftToPi = hardLimit === piLimit && raise.why === "loop" && raise.trigger >= hardLimit;
	return {
		...choice,
		...room,
		trigger,
		chosen,
		ceiling,
		piLimit,
		hardLimit,
		isLeftToPi,
		keepTokens,
		floor,
		isRaisedForFloor,
		waitsForPi,
		tier,
		afterBreak: (settings.afterBreak ?? wish.cheapest?.afterBreak) || Infinity,
	};
}

/** Where Pi makes the cut, as in idle mode, it goes by its own setting and its own way of counting. */
export function keptByPi({ piSettings, tracker }: Pick<Snapshot, "piSettings" | "tracker">): number {
	return Math.round(piSettings.keepRecentTokens * PI_CHARS_PER_TOKEN * tracker.rate.tokensPerChar);
}

/** Pi keeps the message that crosses its limit, so the first comes on top. */
function leastForPi(snapshot: Snapshot): number {
	const { tracker } = snapshot;
	const first = tracker.context.items.find(({ message }) => message.role !== "compactionSummary");
	return keptByPi(snapshot) + (first ? tracker.tokensOfItem(first) : 0);
}

export function limitInputsOf(snapshot: Snapshot): LimitInputs {
	const { settings, sources, piSettings, tracker, size, model, cache } = snapshot;
	const declaredWindow = model?.contextWindow ?? 0;
	return {
		settings,
		sources,
		window: size.window,
		declaredWindow,
		prices: model && pricesAt(model, cache.retention),
		piLimit: piSettings.isCompactionEnabled ? declaredWindow - piSettings.reserveTokens : undefined,
		userPiKeep: piSettings.userKeepRecentTokens,
		leastForPi: piSettings.isCompactionEnabled && !snapshot.isVirtualModel ? leastForPi(snapshot) : undefined,
		fixedTokens: size.promptTokens + size.toolTokens,
		summaryTokens: tracker.summaryTokens,
		baseline: tracker.baseline,
	};
}

/** The limits that `/auto-compact <threshold>` would give. */
export function limitsAt(inputs: LimitInputs, threshold: Threshold): Limits {
	const settings = { ...inputs.settings, threshold, maxTokens: 0 };
	return computeLimits({ ...inputs, settings, sources: { threshold: "a trial" } });
}
