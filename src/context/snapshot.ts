// Reads Pi's state into one Snapshot: the measure step of event → measure → decide → act → show.
import type { Api, Model } from "@earendil-works/pi-ai";
import { computeLimits, type Limits } from "../compaction/limits.ts";
import { whyOff } from "../compaction/switches.ts";
import { resolveMode } from "../compaction/timing.ts";
import { PI_CHARS_PER_TOKEN } from "../messages.ts";
import type { Host } from "../pi/host.ts";
import { nameOf, physicalModel } from "../pi/models.ts";
import { type PiSettings, readPiSettings } from "../pi/settings.ts";
import { FLAG, type Overrides, readOverrides } from "../settings/overrides.ts";
import { type ParsedSettings, parseSettings } from "../settings/parse.ts";
import type { Mode, Settings } from "../settings/schema.ts";
import { formatTokens, oneLine } from "../text.ts";
import { BranchFollower } from "./follow.ts";
import { type ContextSize, measureSize } from "./size.ts";
import type { ContextTracker } from "./tracker.ts";
import { unrecordedPrompt } from "./unrecorded.ts";

export interface Snapshot {
	tracker: ContextTracker;
	size: ContextSize;
	limits: Limits;
	settings: Settings;
	piSettings: PiSettings;
	model: Model<Api> | undefined;
	mode: Mode;
	whyOff: string | undefined;
}

type Configuration = ParsedSettings & { key: string; piSettings: PiSettings };

export class Gauge {
	private readonly host: Host;
	private readonly follower: BranchFollower;
	private configuration: Configuration | undefined;
	private overrides: Overrides | undefined;

	constructor(host: Host) {
		this.host = host;
		this.follower = new BranchFollower(host.ctx.sessionManager);
		const flag = host.pi.getFlag(FLAG);
		if (flag === undefined) return;
		this.overrides = readOverrides(String(flag), `--${FLAG}`);
		if (!this.overrides) {
			const found = oneLine(String(flag), 60);
			host.notices.warn(`--${FLAG} is "${found}"; expected off, on, auto, 60% or 120k. Using the settings.`);
		}
	}

	/** Switching on or off leaves a trigger chosen earlier in place. */
	steer(overrides: Overrides): void {
		this.overrides = { ...this.overrides, ...overrides };
	}

	read(): Snapshot {
		const { pi, ctx } = this.host;
		const tracker = this.follower.sync();
		const model = physicalModel(ctx, tracker.lastReply);
		const { settings, sources, piSettings } = this.configure(model);
		const window = model?.contextWindow ?? 0;
		const size = measureSize(tracker, window, unrecordedPrompt(pi, ctx, tracker.fixed));
		const common = { settings, sources, overrides: this.overrides, window };
		const piLimit = piSettings.isCompactionEnabled ? window - piSettings.reserveTokens : undefined;
		const mode = resolveMode(settings.mode, model);
		// In idle mode Pi makes the cut, by its own setting and its own way of counting.
		const keptByPi = Math.round(piSettings.keepRecentTokens * PI_CHARS_PER_TOKEN * tracker.rate.tokensPerChar);
		const limits = computeLimits({
			...common,
			settings: mode === "idle" ? { ...settings, keepRecentTokens: keptByPi } : settings,
			prices: model?.cost,
			piLimit,
			userPiKeep: piSettings.userKeepRecentTokens,
			fixedTokens: size.promptTokens + size.toolTokens,
			summaryTokens: tracker.summaryTokens,
			baseline: tracker.baseline,
		});
		const snapshot: Snapshot = {
			tracker,
			size,
			limits,
			settings,
			piSettings,
			model,
			mode,
			whyOff: whyOff({ ...common, isPiCompactionEnabled: piSettings.isCompactionEnabled }),
		};
		if (window > 0 && !snapshot.whyOff) this.warnOfLimits(snapshot, piLimit);
		return snapshot;
	}

	private configure(model: Model<Api> | undefined): Configuration {
		const { pi, ctx, notices } = this.host;
		const raw = pi.getSettings();
		const modelNames = [ctx.model, model].flatMap((each) => (each ? nameOf(each) : []));
		const key = JSON.stringify([raw, modelNames]);
		if (this.configuration?.key !== key) {
			this.configuration = { ...parseSettings(raw, modelNames), key, piSettings: readPiSettings(raw, ctx.model) };
			for (const problem of this.configuration.problems) notices.warnOnce(problem);
		}
		return this.configuration;
	}

	private warnOfLimits({ limits, size }: Snapshot, piLimit: number | undefined): void {
		const { notices } = this.host;
		const chosen = formatTokens(limits.chosen);
		if (piLimit !== undefined && piLimit < limits.chosen) {
			const limit = `${formatTokens(Math.max(0, piLimit))}: the window less compaction.reserveTokens`;
			notices.warnOnce(`Pi's own limit (${limit}) comes before the trigger (${chosen}), so compaction happens there.`);
		}
		if (limits.isCramped && size.tokens >= Math.max(limits.chosen, limits.floor)) {
			const fixed = formatTokens(size.promptTokens + size.toolTokens);
			notices.warnOnce(
				`Compacting cannot get well below the ${chosen} trigger: system prompt and tools take ${fixed}, and ` +
					`${formatTokens(limits.keepTokens)} of recent history stays. Waiting until ${formatTokens(limits.trigger)}.`,
				`cramped at ${limits.chosen}`,
			);
		}
	}
}
