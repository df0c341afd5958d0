/** An amount of text and the number of messages that it comes in. */
export interface Bulk {
	chars: number;
	messages: number;
}

const TYPICAL_CHARS_PER_TOKEN = 3;
const TYPICAL_TOKENS_PER_MESSAGE = 10;
/** Each sample fades by this much when the next arrives, so the fit follows a change of content or model. */
const MEMORY = 0.99;

/** Tokens as `a × characters + b × messages`, fitted to this session's usage by weighted least squares. */
export class TokenRate {
	tokensPerChar = 1 / TYPICAL_CHARS_PER_TOKEN;
	private tokensPerMessage = TYPICAL_TOKENS_PER_MESSAGE;
	private readonly sums = { cc: 0, cm: 0, mm: 0, ct: 0, mt: 0 };

	tokens({ chars, messages }: Bulk): number {
		return chars * this.tokensPerChar + messages * this.tokensPerMessage;
	}

	learn({ chars, messages }: Bulk, tokens: number): void {
		// Outside this range something other than the text moved the count, such as dropped thinking.
		if (messages === 0 || tokens < chars / 8 || tokens > chars * 2 + messages * 200) return;
		// The scatter grows with the size, so one huge result must not outvote the rest.
		const weight = 1 / (chars + 1000);
		const { sums } = this;
		sums.cc = sums.cc * MEMORY + weight * chars * chars;
		sums.cm = sums.cm * MEMORY + weight * chars * messages;
		sums.mm = sums.mm * MEMORY + weight * messages * messages;
		sums.ct = sums.ct * MEMORY + weight * chars * tokens;
		sums.mt = sums.mt * MEMORY + weight * messages * tokens;
		this.fit();
	}

	/** The typical figures enter as two faint samples, which keeps the system solvable from the first real one. */
	private fit(): void {
		const [charPrior, messagePrior] = [100, 0.001];
		const { cm } = this.sums;
		const cc = this.sums.cc + charPrior;
		const mm = this.sums.mm + messagePrior;
		const ct = this.sums.ct + charPrior / TYPICAL_CHARS_PER_TOKEN;
		const mt = this.sums.mt + messagePrior * TYPICAL_TOKENS_PER_MESSAGE;
		this.tokensPerMessage = Math.max(0, (mt * cc - ct * cm) / (cc * mm - cm * cm));
		this.tokensPerChar = Math.max(1 / 8, (ct - this.tokensPerMessage * cm) / cc);
	}
}
