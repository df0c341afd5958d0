import type { TokenEstimate } from "./token-estimate.ts";

/** How many tokens one unit of a text feature typically costs, and by how much providers differ in that. */
export interface Term {
	part: keyof TokenEstimate;
	typical: number;
	spread: number;
}

/** Similar texts still differ in tokens by about this share, so one sample moves the weights only so far. */
const SAMPLE_NOISE_SHARE = 0.06;
const SAMPLE_NOISE_TOKENS = 8;
/** A tokenizer can also be denser or lighter on every feature at once, by about this share. */
const SHARED_SPREAD_SHARE = 0.2;
/** Each sample restores this share of the initial uncertainty, so the fit can follow a change of content. */
const DRIFT_SHARE = 0.002;
const ERROR_DECAY_FACTOR = 0.95;

/** Tokens as a weighted sum of a text's features, with the weights learned by a Kalman filter. */
export class LinearFit {
	/** How wrong its recent predictions were, each made before it saw the answer. */
	recentError = 0;
	private readonly terms: readonly Term[];
	private readonly weights: number[];
	/** The covariance of the weights, row after row. */
	private readonly initialCovariance: Float64Array;
	private readonly currentCovariance: Float64Array;

	constructor(terms: readonly Term[]) {
		this.terms = terms;
		this.weights = terms.map((term) => term.typical);
		const covariance = (a: Term, b: Term): number =>
			a.typical * b.typical * SHARED_SPREAD_SHARE ** 2 + (a === b ? a.spread ** 2 : 0);
		this.initialCovariance = Float64Array.from(terms.flatMap((a) => terms.map((b) => covariance(a, b))));
		this.currentCovariance = this.initialCovariance.slice();
	}

	tokens(estimate: TokenEstimate): number {
		return this.terms.reduce((total, { part }, at) => total + estimate[part] * (this.weights[at] as number), 0);
	}

	/** `slack` is how many of the tokens may come from something other than this text. */
	learn(estimate: TokenEstimate, tokens: number, slack: number): void {
		const { terms, weights, currentCovariance, initialCovariance } = this;
		const size = terms.length;
		const predicted = this.tokens(estimate);
		const noise = (SAMPLE_NOISE_SHARE * tokens) ** 2 + SAMPLE_NOISE_TOKENS ** 2 + slack ** 2;
		const trust = (SAMPLE_NOISE_SHARE * tokens) ** 2 / noise;
		this.recentError = this.recentError * ERROR_DECAY_FACTOR + trust * Math.log((predicted + 1) / (tokens + 1)) ** 2;

		const amounts = terms.map(({ part }) => estimate[part]);
		const dot = (values: ArrayLike<number>, from = 0): number =>
			amounts.reduce((total, amount, at) => total + amount * (values[from + at] as number), 0);
		const pulls = terms.map((_, row) => dot(currentCovariance, row * size));
		const variance = dot(pulls) + noise;
		pulls.forEach((pull, row) => {
			const weight = (weights[row] as number) + (pull * (tokens - predicted)) / variance;
			weights[row] = Math.max(0, weight);
			pulls.forEach((other, column) => {
				const at = row * size + column;
				currentCovariance[at] =
					(currentCovariance[at] as number) * (1 - DRIFT_SHARE) - (pull * other * (1 - DRIFT_SHARE)) / variance;
				currentCovariance[at] += DRIFT_SHARE * (initialCovariance[at] as number);
			});
		});
	}

	/** The weights stay as the best guess, but the next samples may move them freely. */
	resetConfidence(): void {
		this.currentCovariance.set(this.initialCovariance);
	}
}
