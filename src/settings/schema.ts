import { MIN_TRIGGER_TOKENS, readChoice, readCount, readSwitch, readTrigger, type Threshold } from "./typed.ts";

export const SETTINGS_KEY = "autoCompactPct";
export const MODELS_KEY = "models";
export const DEFAULT_THRESHOLD = 0.4;

/** As `enabled`: on, even where Pi's `compaction.enabled` is false. */
export const ALWAYS = "always";
/** As `summaryModel`: always a digest. */
export const NO_MODEL = "none";

export const MAX_INSTRUCTION_CHARS = 10_000;

const MODES = ["auto", "background", "blocking", "pi", "idle"] as const;
export type Mode = Exclude<(typeof MODES)[number], "auto">;

export interface Settings {
	enabled: boolean | typeof ALWAYS;
	threshold: Threshold;
	maxTokens: number;
	/** 0 is off. Unset, it is off too, unless the threshold is auto. */
	afterBreak: number | undefined;
	minContextWindow: number;
	minTokens: number;
	debounceTurns: number;
	barWidth: number;
	compactionInstructions: string;
	/** Unset, it follows Pi's setting or the trigger. */
	keepRecentTokens: number | undefined;
	showBar: boolean | "widget";
	mode: Mode | "auto";
	summaryModel: string;
	recall: boolean | "originals";
}

export type SettingName = keyof Settings;

export const DEFAULTS: Settings = {
	enabled: true,
	threshold: DEFAULT_THRESHOLD,
	maxTokens: 0,
	afterBreak: undefined,
	minContextWindow: 32_000,
	minTokens: 8000,
	debounceTurns: 5,
	barWidth: 20,
	compactionInstructions: "Focus on the most recent work, decisions, and in-progress tasks.",
	keepRecentTokens: undefined,
	showBar: true,
	mode: "auto",
	summaryModel: "",
	recall: true,
};

interface Field<T> {
	read(value: unknown): T | undefined;
	expected: string;
	/** The value as a settings file best holds it, where that is not the value itself. */
	write?(value: NonNullable<T>): string | number | boolean;
	/** All its values, if they are few. */
	choices?: readonly string[];
	/** What holds while it has no value. */
	unset?: string;
	help: string;
}

type Kind<T> = Omit<Field<T>, "help">;

const MAX_BAR_WIDTH = 200;
const writeCount = (count: number): string | number => (count > 0 && count % 1000 === 0 ? `${count / 1000}k` : count);

const TOKENS: Kind<number> = { read: readCount, write: writeCount, expected: 'a token count such as 80000 or "80k"' };
const SIZE_OR_OFF: Kind<number> = {
	read(value) {
		const count = readSwitch(value) === false ? 0 : readCount(value);
		// 150 is a slip for 150k, and would compact all the time.
		return count && count < MIN_TRIGGER_TOKENS ? undefined : count;
	},
	write: (count) => count > 0 && writeCount(count),
	expected: 'at least 1,000 tokens, such as "150k", or false',
};

/** In the order of the settings panel. */
export const FIELDS: { [Name in SettingName]: Field<Settings[Name]> } = {
	enabled: {
		read: (value) => readChoice(value, [ALWAYS] as const) ?? readSwitch(value),
		choices: ["true", "false", ALWAYS],
		expected: 'true, false or "always"',
		help: `Whether to compact automatically. Switching Pi's own compaction off switches this off too, unless it is "always".`,
	},
	threshold: {
		read: readTrigger,
		write(value) {
			if (value === "auto") return value;
			return value > 1 ? writeCount(value) : `${Number((value * 100).toFixed(6))}%`;
		},
		expected: '"40%", "120k" or "auto"',
		help: "The trigger, which is the size at which to compact. Examples are 40%, 120k, or auto for the lowest bill.",
	},
	maxTokens: {
		...SIZE_OR_OFF,
		help: "A cap on the trigger. With 150k, every model compacts at 150k tokens at the latest. With false, there is no cap.",
	},
	afterBreak: {
		...SIZE_OR_OFF,
		unset: "false, unless the threshold is auto",
		help: "If you pause with at least this many tokens, a summary is written before the prompt cache expires. That makes coming back cheaper.",
	},
	summaryModel: {
		read(value) {
			const name = typeof value === "string" && /^([^/]+\/.+)?$/.test(value.trim()) ? value.trim() : undefined;
			return name ?? readChoice(value, [NO_MODEL]);
		},
		expected: '"provider/id" or "none"',
		unset: "the session's model",
		help: "The model that writes summaries. With none, a plain log of the work is kept instead, which is free but keeps less.",
	},
	keepRecentTokens: {
		...TOKENS,
		unset: "automatic",
		help: "How many tokens of the latest turns stay as they are. By default that is an eighth of the trigger, or 2k with auto. If you have set Pi's own keepRecentTokens, that is used.",
	},
	compactionInstructions: {
		read: (value) => (typeof value === "string" && value.length <= MAX_INSTRUCTION_CHARS ? value : undefined),
		expected: "text of at most 10,000 characters",
		help: "Your own instructions for every summary.",
	},
	mode: {
		read: (value) => readChoice(value, MODES),
		choices: MODES,
		expected: '"auto", "background", "blocking", "pi" or "idle"',
		help: `With "background", the agent works on while the summary is written. With "blocking", it waits. The default, "auto", waits for a local model and works on with others. With "pi", Pi writes the summary, and with "idle" it does so only between runs.`,
	},
	recall: {
		read: (value) => readChoice(value, ["originals"] as const) ?? readSwitch(value),
		choices: ["true", "originals", "false"],
		expected: 'true, false or "originals"',
		help: `Give the model a tool that searches what compaction removed. With "originals", it also finds tool results that another extension has pruned or hidden.`,
	},
	showBar: {
		read: (value) => readChoice(value, ["widget"] as const) ?? readSwitch(value),
		choices: ["true", "widget", "false"],
		expected: 'true, false or "widget"',
		help: `Whether to show the bar in the footer. With "widget", it goes under the editor instead.`,
	},
	barWidth: {
		read(value) {
			const width = readCount(value);
			return width !== undefined && width <= MAX_BAR_WIDTH ? width : undefined;
		},
		expected: `a whole number from 0 to ${MAX_BAR_WIDTH}`,
		help: "The width of the bar, in characters.",
	},
	debounceTurns: {
		read: readCount,
		expected: "a whole number of turns",
		help: "The fewest turns between two compactions.",
	},
	minTokens: { ...TOKENS, help: "Never compact a smaller context than this." },
	minContextWindow: { ...TOKENS, help: "Stay off on a model with a smaller window than this." },
};

/** People seldom change this one, and those after it. */
export const FIRST_RARE_SETTING: SettingName = "keepRecentTokens";
export const RARE_HEADING = "Rarely needed";

export const NAMES = Object.keys(FIELDS) as SettingName[];

/** As a settings file holds it. */
export function written<Name extends SettingName>(name: Name, value: Settings[Name]): unknown {
	return value === undefined ? undefined : (FIELDS[name].write?.(value) ?? value);
}
