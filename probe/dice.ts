// Seeded values and seeded filler for the probe's history.
import { seededRandom } from "../dev/model/text.ts";

const NOUNS = "order invoice account session batch report ledger coupon tenant webhook schedule product refund".split(
	" ",
);
const VERBS = "load parse merge validate format resolve retry archive sync count".split(" ");
const FIELDS = "id total status owner createdAt currency items note".split(" ");

const capital = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);

export class Dice {
	private readonly random: () => number;
	private readonly used = new Set<string>();

	constructor(seed: number) {
		this.random = seededRandom(seed);
	}

	pick<T>(items: ArrayLike<T>): T {
		return items[Math.floor(this.random() * items.length)] as T;
	}

	/** A word that no model can guess. It is no exact term, so code carries it only inside text that it carries. */
	word(): string {
		return this.fresh(() => this.syllable() + this.syllable() + this.syllable() + this.pick("nlrx"));
	}

	number(): string {
		return this.fresh(() => String(10_000 + Math.floor(this.random() * 50_000)));
	}

	code(): string {
		return `${(this.syllable() + this.pick("kqxz")).toUpperCase()}-${this.number()}`;
	}

	path(): string {
		return `src/${this.pick(NOUNS)}/${this.pick(VERBS)}.ts`;
	}

	source(chars: number): string {
		return this.repeated(chars, () => {
			const [noun, verb, field, other] = [NOUNS, VERBS, FIELDS, FIELDS].map((words) => this.pick(words)) as [
				string,
				string,
				string,
				string,
			];
			const body = this.pick([
				`const rows = await db.${noun}s.where({ ${field}: input.${field} });\n  return rows.map((row) => row.${other});`,
				`if (!input.${field}) throw new Error("The ${noun} has no ${field}.");\n  return store.${verb}(input);`,
				`for (const item of input.items) {\n    if (item.${field} !== input.${other}) await queue.push(item);\n  }`,
			]);
			return `export async function ${verb}${capital(noun)}(input: ${capital(noun)}) {\n  ${body}\n}\n\n`;
		});
	}

	testOutput(chars: number): string {
		const line = (): string =>
			`ok - can ${this.pick(VERBS)} each ${this.pick(NOUNS)} by its ${this.pick(FIELDS)} (${Math.ceil(this.random() * 90)} ms)\n`;
		return this.repeated(chars, line);
	}

	private syllable(): string {
		return this.pick("bdfgkmprstvz") + this.pick("aeiou");
	}

	private fresh(make: () => string): string {
		const value = make();
		if (this.used.has(value)) return this.fresh(make);
		this.used.add(value);
		return value;
	}

	private repeated(chars: number, piece: () => string): string {
		let text = piece();
		while (text.length < chars) text += piece();
		return text;
	}
}
