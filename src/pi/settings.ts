// The settings of Pi's own that bear on us, with Pi's defaults and per-model overrides applied.
import type { Api, Model, RetryPolicy } from "@earendil-works/pi-ai";
import { DEFAULT_COMPACTION_SETTINGS, type ExtensionAPI, SettingsManager } from "@earendil-works/pi-coding-agent";

export type RawSettings = ReturnType<ExtensionAPI["getSettings"]>;

export interface PiSettings {
	isCompactionEnabled: boolean;
	reserveTokens: number;
	keepRecentTokens: number;
	/** The same, but only if the user set it. */
	userKeepRecentTokens: number | undefined;
	retry: RetryPolicy;
	/** As Pi passes them with each request. */
	requestOptions: { maxRetries?: number; maxRetryDelayMs?: number; timeoutMs: number };
}

/** What Pi passes when its timeout is switched off. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

/** Pi throws on an invalid value of its own, and reports it itself. */
function orDefault<T>(read: () => T, fallback: T): T {
	try {
		return read();
	} catch {
		return fallback;
	}
}

export function readPiSettings(raw: RawSettings, model: Model<Api> | undefined): PiSettings {
	const manager = SettingsManager.inMemory(raw);
	const compaction = orDefault(() => manager.getCompactionSettings(model), DEFAULT_COMPACTION_SETTINGS);
	const override = raw.compaction?.modelOverrides?.[`${model?.provider}/${model?.id}`];
	const isKeepSet = (override?.keepRecentTokens ?? raw.compaction?.keepRecentTokens) !== undefined;
	const { timeoutMs, ...providerRetry } = manager.getProviderRetrySettings();
	const silenceMs = timeoutMs ?? orDefault(() => manager.getHttpIdleTimeoutMs(), 0);
	return {
		isCompactionEnabled: manager.getCompactionEnabled(),
		reserveTokens: compaction.reserveTokens,
		keepRecentTokens: compaction.keepRecentTokens,
		userKeepRecentTokens: isKeepSet ? compaction.keepRecentTokens : undefined,
		retry: manager.getRetrySettings(),
		requestOptions: { ...providerRetry, timeoutMs: Math.min(silenceMs || NO_TIMEOUT_MS, NO_TIMEOUT_MS) },
	};
}
