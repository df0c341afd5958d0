import { readChoice, readCount, readSwitch, readThreshold, type Threshold } from "./typed.ts";

export const SETTINGS_KEY = "autoCompactPct";
export const DEFAULT_THRESHOLD = 0.4;

export const MOST_INSTRUCTION_CHARS = 10_000;

const MODES = ["auto", "background", "blocking", "idle"] as const;
export type Mode = Exclude<(typeof MODES)[number], "auto">;

export interface Settings {
	enabled: boolean;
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
	showBar: boolean;
	mode: Mode | "auto";
	summaryModel: string;
	recall: boolean;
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
}

const MAX_BAR_WIDTH = 200;
const SWITCH: Field<boolean> = { read: readSwitch, expected: "true or false" };
const TOKENS: Field<number> = { read: readCount, expected: 'a token count such as 80000 or "80k"' };
const TOKENS_OR_OFF: Field<number> = {
	...TOKENS,
	read: (value) => (readSwitch(value) === false ? 0 : readCount(value)),
};

export const FIELDS: { [Name in SettingName]: Field<Settings[Name]> } = {
	enabled: SWITCH,
	threshold: { read: readThreshold, expected: '0.4, "40%" or "auto" (a token count goes in maxTokens)' },
	maxTokens: TOKENS_OR_OFF,
	afterBreak: { ...TOKENS_OR_OFF, expected: 'a token count such as "100k", or false' },
	minContextWindow: TOKENS,
	minTokens: TOKENS,
	debounceTurns: { read: readCount, expected: "a whole number of turns" },
	barWidth: {
		read(value) {
			const width = readCount(value);
			return width !== undefined && width <= MAX_BAR_WIDTH ? width : undefined;
		},
		expected: `a whole number from 0 to ${MAX_BAR_WIDTH}`,
	},
	compactionInstructions: {
		read: (value) => (typeof value === "string" && value.length <= MOST_INSTRUCTION_CHARS ? value : undefined),
		expected: "text of at most 10,000 characters",
	},
	keepRecentTokens: TOKENS,
	showBar: SWITCH,
	mode: { read: (value) => readChoice(value, MODES), expected: '"auto", "background", "blocking" or "idle"' },
	summaryModel: {
		read: (value) => (typeof value === "string" && /^([^/]+\/.+)?$/.test(value.trim()) ? value.trim() : undefined),
		expected: '"provider/id"',
	},
	recall: SWITCH,
};
