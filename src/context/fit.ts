import type { Bulk } from "./bulk.ts";

/** What one part of a bulk typically costs, and by how much providers differ in that. */
export interface Term {
	part: keyof Bulk;
	typical: number;
	spread: number;
}

/** Like texts still differ by about this share, so no single sample is taken at its word. */
const SCATTER = 0.06;
const SCATTER_TOKENS = 8;
/** Providers also differ in all parts at once. */
const SHARED_SPREAD = 0.2;
/** Each sample gives back this much of the first doubt, so the fit follows a change of content. */
const DRIFT = 0.002;
const MISS_MEMORY = 0.95;

/** Tokens as a weighted sum of a bulk's parts, with the weights learned by a Kalman filter. */
export class Fit {
	/** How wrong its recent predictions were, each made before it saw the answer. */
	misses = 0;
	private readonly terms: readonly Term[];
	private readonly weights: number[];
	/** The covariance of the weights, row after row. */
	private readonly firstDoubt: Float64Array;
	private readonly doubt: Float64Array;

	constructor(terms: readonly Term[]) {
		this.terms = terms;
		this.weights = terms.map((term) => term.typical);
		const covariance = (a: Term, b: Term): number =>
			a.typical * b.typical * SHARED_SPREAD ** 2 + (a === b ? a.spread ** 2 : 0);
		this.firstDoubt = Float64Array.from(terms.flatMap((a) => terms.map((b) => covariance(a, b))));
		this.doubt = this.firstDoubt.slice();
	}

	tokens(bulk: Bulk): number {
		return this.terms.reduce((total, { part }, at) => total + bulk[part] * (this.weights[at] as number), 0);
	}

	/** `slack` is how many of the tokens may have another cause than this bulk. */
	learn(bulk: Bulk, tokens: number, slack: number): void {
		const { terms, weights, doubt, firstDoubt } = this;
		const size = terms.length;
		const predicted = this.tokens(bulk);
		const noise = (SCATTER * tokens) ** 2 + SCATTER_TOKENS ** 2 + slack ** 2;
		const trust = (SCATTER * tokens) ** 2 / noise;
		this.misses = this.misses * MISS_MEMORY + trust * Math.log((predicted + 1) / (tokens + 1)) ** 2;

		const amounts = terms.map(({ part }) => bulk[part]);
		const dot = (values: ArrayLike<number>, from = 0): number =>
			amounts.reduce((total, amount, at) => total + amount * (values[from + at] as number), 0);
		const pulls = terms.map((_, row) => dot(doubt, row * size));
		const variance = dot(pulls) + noise;
		pulls.forEach((pull, row) => {
			const weight = (weights[row] as number) + (pull * (tokens - predicted)) / variance;
			weights[row] = Math.max(0, weight);
			pulls.forEach((other, column) => {
				const at = row * size + column;
				doubt[at] = (doubt[at] as number) * (1 - DRIFT) - (pull * other * (1 - DRIFT)) / variance;
				doubt[at] += DRIFT * (firstDoubt[at] as number);
			});
		});
	}

	/** The weights stay as the best guess, but the next samples may move them freely. */
	reopen(): void {
		this.doubt.set(this.firstDoubt);
	}
}
