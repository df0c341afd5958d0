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
