import type { Usage } from "@earendil-works/pi-ai";
import type { Host } from "../pi/host.ts";
import { sum } from "../values.ts";

export interface ModelUsage {
	provider: string;
	model: string;
	usage: Usage;
}

/** Adds the cost to Pi's totals. Returns false where that cannot be done, as on Pi 1.0.3. */
export function recordCost({ pi, file }: Host, kind: string, spent: ModelUsage | undefined, note?: string): boolean {
	if (!spent || !pi.appendUsage || file.isContinuedElsewhere()) return false;
	try {
		file.write(() => pi.appendUsage({ ...spent, kind, note }));
		return true;
	} catch {
		// The summary is worth more than this record, and carries its cost itself.
		return false;
	}
}

/** What one summary has cost so far, over all its requests, failed and unfinished ones too. */
export class Spending {
	/** The provider that was asked last. */
	provider: string | undefined;
	private readonly requests = new Map<object, ModelUsage>();

	begin(provider: string): void {
		this.provider = provider;
	}

	/** Replaces what was known of that request. */
	note(request: object, { provider, model, usage }: ModelUsage): void {
		this.requests.set(request, { provider, model, usage });
	}

	/** Under the name of the model that was asked last. */
	total(): ModelUsage | undefined {
		const all = [...this.requests.values()];
		const tokens = (kind: "input" | "output" | "cacheRead" | "cacheWrite"): number =>
			sum(all, ({ usage }) => usage[kind]);
		const dollars = (kind: "input" | "output" | "cacheRead" | "cacheWrite" | "total"): number =>
			sum(all, ({ usage }) => usage.cost[kind]);
		const counts = {
			input: tokens("input"),
			output: tokens("output"),
			cacheRead: tokens("cacheRead"),
			cacheWrite: tokens("cacheWrite"),
		};
		const totalTokens = sum(Object.values(counts), (count) => count);
		const last = all.at(-1);
		if (!last || totalTokens === 0) return undefined;
		const cost = {
			input: dollars("input"),
			output: dollars("output"),
			cacheRead: dollars("cacheRead"),
			cacheWrite: dollars("cacheWrite"),
			total: dollars("total"),
		};
		return { ...last, usage: { ...counts, totalTokens, cost } };
	}
}
