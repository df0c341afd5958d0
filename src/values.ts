export function isRecord(value: unknown): value is Record<string, unknown> {
	return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function sum<T>(items: Iterable<T>, amount: (item: T) => number): number {
	let total = 0;
	for (const item of items) total += amount(item);
	return total;
}

export function clamp(value: number, least: number, most: number): number {
	return Math.max(least, Math.min(most, value));
}

function isPlain(value: unknown): value is Record<string, unknown> {
	return isRecord(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** A deep copy, with each string changed. What is no plain data, such as an abort signal, is shared. */
export function mapStrings<T>(value: T, change: (text: string) => string = (text) => text): T {
	if (typeof value === "string") return change(value) as T;
	if (Array.isArray(value)) return value.map((item) => mapStrings(item, change)) as T;
	if (!isPlain(value)) return value;
	const copy: Record<string, unknown> = { ...value };
	for (const key of Object.keys(copy)) copy[key] = mapStrings(copy[key], change);
	return copy as T;
}

export function stringsIn(value: unknown): string[] {
	if (typeof value === "string") return [value];
	return Array.isArray(value) || isPlain(value) ? Object.values(value).flatMap(stringsIn) : [];
}
