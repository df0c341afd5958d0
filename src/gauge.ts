// Reads Pi's state into one View: the measure step of event → measure → decide → act → show.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { Host } from "./host/host.ts";
import { nameOf, physicalModel } from "./host/models.ts";
import { type PiSettings, readPiSettings } from "./host/pi-settings.ts";
import { unrecordedPrompt } from "./host/unrecorded.ts";
import { BranchFollower } from "./meter/follow.ts";
import type { Ledger } from "./meter/ledger.ts";
import { PI_CHARS_PER_TOKEN } from "./meter/messages.ts";
import { type Reading, takeReading } from "./meter/reading.ts";
import { computeLimits, type Limits } from "./policy/limits.ts";
import { whyOff } from "./policy/switches.ts";
import { resolveMode } from "./policy/timing.ts";
import { type ParsedSettings, parseSettings } from "./settings/parse.ts";
import type { Mode, Settings } from "./settings/schema.ts";
import { FLAG, readSteering, type Steering } from "./settings/steering.ts";
import { formatTokens, oneLine } from "./text.ts";

export interface View {
	ledger: Ledger;
	reading: Reading;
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
	private steering: Steering | undefined;

	constructor(host: Host) {
		this.host = host;
		this.follower = new BranchFollower(host.ctx.sessionManager);
		const flag = host.pi.getFlag(FLAG);
		if (flag === undefined) return;
		this.steering = readSteering(String(flag), `--${FLAG}`);
		if (!this.steering) {
			const found = oneLine(String(flag), 60);
			host.notices.warn(`--${FLAG} is "${found}"; expected off, on, auto, 60% or 120k. Using the settings.`);
		}
	}

	/** Switching on or off leaves a trigger chosen earlier in place. */
	steer(steering: Steering): void {
		this.steering = { ...this.steering, ...steering };
	}

	read(): View {
		const { pi, ctx } = this.host;
		const ledger = this.follower.sync();
		const model = physicalModel(ctx, ledger.lastReply);
		const { settings, sources, piSettings } = this.configure(model);
		const window = model?.contextWindow ?? 0;
		const reading = takeReading(ledger, window, unrecordedPrompt(pi, ctx, ledger.fixed));
		const common = { settings, sources, steering: this.steering, window };
		const piLimit = piSettings.isCompactionEnabled ? window - piSettings.reserveTokens : undefined;
		const mode = resolveMode(settings.mode, model);
		// In idle mode Pi makes the cut, by its own setting and its own way of counting.
		const keptByPi = Math.round(piSettings.keepRecentTokens * PI_CHARS_PER_TOKEN * ledger.rate.tokensPerChar);
		const limits = computeLimits({
			...common,
			settings: mode === "idle" ? { ...settings, keepRecentTokens: keptByPi } : settings,
			prices: model?.cost,
			piLimit,
			userPiKeep: piSettings.userKeepRecentTokens,
			fixedTokens: reading.promptTokens + reading.toolTokens,
			summaryTokens: ledger.summaryTokens,
			baseline: ledger.baseline,
		});
		const view: View = {
			ledger,
			reading,
			limits,
			settings,
			piSettings,
			model,
			mode,
			whyOff: whyOff({ ...common, isPiCompactionEnabled: piSettings.isCompactionEnabled }),
		};
		if (window > 0 && !view.whyOff) this.warnOfLimits(view, piLimit);
		return view;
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

	private warnOfLimits({ limits, reading }: View, piLimit: number | undefined): void {
		const { notices } = this.host;
		const chosen = formatTokens(limits.chosen);
		if (piLimit !== undefined && piLimit < limits.chosen) {
			const limit = `${formatTokens(Math.max(0, piLimit))}: the window less compaction.reserveTokens`;
			notices.warnOnce(`Pi's own limit (${limit}) comes before the trigger (${chosen}), so compaction happens there.`);
		}
		if (limits.isCramped && reading.tokens >= Math.max(limits.chosen, limits.floor)) {
			const fixed = formatTokens(reading.promptTokens + reading.toolTokens);
			notices.warnOnce(
				`Compacting cannot get well below the ${chosen} trigger: system prompt and tools take ${fixed}, and ` +
					`${formatTokens(limits.keepTokens)} of recent history stays. Waiting until ${formatTokens(limits.trigger)}.`,
				`cramped at ${limits.chosen}`,
			);
		}
	}
}
