// Values as people type them. Each reader gives `undefined` for what it cannot take.

/** A share of the window up to 1, or a token count. */
export type Threshold = number | "auto";

export const MIN_TRIGGER_TOKENS = 1000;
/** No value is longer, and the patterns below need not cope with more. */
const MAX_VALUE_CHARS = 40;

function typed(value: unknown): string {
	const isScalar = ["string", "number", "boolean"].includes(typeof value);
	const text = isScalar ? String(value).trim() : "";
	return text.length <= MAX_VALUE_CHARS ? text.normalize("NFKC").toLowerCase() : "";
}

function decimal(text: string): number | undefined {
	return /^(\d+([.,]\d+)?|[.,]\d+)$/.test(text) ? Number(text.replace(",", ".")) : undefined;
}

function readShare(value: unknown): Threshold | undefined {
	const text = typed(value);
	if (text === "auto") return "auto";
	const number = decimal(text.replace(/\s*%$/, ""));
	if (number === undefined) return undefined;
	const isPercent = text.endsWith("%") || (Number.isInteger(number) && number >= 5);
	const fraction = isPercent ? number / 100 : number;
	return fraction > 0 && fraction <= 1 ? fraction : undefined;
}

export function readCount(value: unknown): number | undefined {
	const text = typed(value);
	// A JSON number has no thousands separator: 1.234 is a fraction.
	if (typeof value === "string" && /^[1-9]\d{0,2}([,.'’ _])\d{3}(\1\d{3})*$/.test(text)) {
		return Number(text.replace(/\D/g, ""));
	}
	const [, digits = "", unit] = /^(.*?)\s*([km])?$/.exec(text) ?? [];
	// "1,500k" is 1.5k to some and 1.5M to others.
	const number = /,\d{3}$/.test(digits) ? undefined : decimal(digits);
	if (number === undefined || (!unit && /\D/.test(digits))) return undefined;
	const count = unit ? Math.round(number * (unit === "k" ? 1e3 : 1e6)) : number;
	return Number.isSafeInteger(count) ? count : undefined;
}

export function readSwitch(value: unknown): boolean | undefined {
	const text = typed(value);
	if (["true", "on", "yes", "1"].includes(text)) return true;
	return ["false", "off", "no", "0"].includes(text) ? false : undefined;
}

export function readChoice<T extends string>(value: unknown, choices: readonly T[]): T | undefined {
	return choices.find((choice) => choice === typed(value));
}

/** A count comes first, because 80,000 also reads as 80.000%. Only 1.000 is more likely the whole window. */
export function readTrigger(value: unknown): Threshold | undefined {
	const tokens = typed(value) === "1.000" ? undefined : readCount(value);
	return tokens !== undefined && tokens >= MIN_TRIGGER_TOKENS ? tokens : readShare(value);
}
