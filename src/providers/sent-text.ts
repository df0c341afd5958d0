// The text of a request, whatever the provider's format, so that we can tell what other extensions took out of it.
import { isRecord } from "../values.ts";

export const WITHHELD = "[withheld]";

function isPlain(value: unknown): value is Record<string, unknown> {
	return isRecord(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** A deep copy, with each string changed. What is no plain data, such as Google's abort signal, is shared. */
export function mapStrings<T>(value: T, change: (text: string) => string = (text) => text): T {
	if (typeof value === "string") return change(value) as T;
	if (Array.isArray(value)) return value.map((item) => mapStrings(item, change)) as T;
	if (!isPlain(value)) return value;
	const copy: Record<string, unknown> = { ...value };
	for (const key of Object.keys(copy)) copy[key] = mapStrings(copy[key], change);
	return copy as T;
}

function parsedOrText(json: string): unknown {
	try {
		return JSON.parse(json);
	} catch {
		return json;
	}
}

/** OpenAI's formats hold a call's arguments as JSON in a string, and Bedrock's holds images as bytes. */
export function stringsIn(value: unknown, found: string[] = []): string[] {
	if (typeof value === "string") found.push(value);
	else if (Array.isArray(value)) for (const item of value) stringsIn(item, found);
	else if (value instanceof Uint8Array) found.push(Buffer.from(value).toString("base64"));
	else if (isPlain(value)) {
		for (const key of Object.keys(value)) {
			const inner = value[key];
			stringsIn(key === "arguments" && typeof inner === "string" ? parsedOrText(inner) : inner, found);
		}
	}
	return found;
}

export class SentText {
	private readonly strings: readonly string[];
	/** Nearly every text is sent as it is, and this finds it without reading the others. */
	private readonly byLength: Map<number, string[]>;
	/** Each word, and each two in a row. Made only once something is missing. */
	private phrases: Set<string> | undefined;

	constructor(strings: readonly string[]) {
		this.strings = strings;
		this.byLength = Map.groupBy(strings, ({ length }) => length);
	}

	has(text: string): boolean {
		return Boolean(this.byLength.get(text.length)?.includes(text)) || this.strings.some((each) => each.includes(text));
	}

	/** The text with a mark in place of whatever the request lacks. */
	partOf(text: string): string {
		if (this.has(text)) return text;
		const lines = text.split("\n").map((line) => this.partOfLine(line));
		return lines.filter((line, at) => line !== WITHHELD || lines[at - 1] !== WITHHELD).join("\n");
	}

	/** A word stays if the request has it behind the same neighbour. So a secret made of common words goes too. */
	private partOfLine(line: string): string {
		this.phrases ??= new Set(
			this.strings.flatMap((each) => each.split(/\s+/).flatMap((word, at, all) => [word, `${all[at - 1]} ${word}`])),
		);
		let previous = "";
		let balance = 0;
		const masked = line.replace(/\S+/g, (word) => {
			const isSent = this.phrases?.has(previous ? `${previous} ${word}` : word);
			previous = isSent ? word : "";
			balance += isSent ? 1 : -1;
			return isSent ? word : WITHHELD;
		});
		// What is left of a line that was mostly hidden is there by chance.
		return balance < 0 ? WITHHELD : masked;
	}
}

/** Collects the strings of the parts in which two values differ. It allocates nothing for what is the same. */
function collectChanges(before: unknown, after: unknown, gone: string[], added: string[], key = ""): void {
	if (before === after) return;
	if (Array.isArray(before) && Array.isArray(after)) {
		for (let at = 0; at < Math.max(before.length, after.length); at++)
			collectChanges(before[at], after[at], gone, added);
	} else if (isPlain(before) && isPlain(after)) {
		for (const each in before) collectChanges(before[each], after[each], gone, added, each);
		for (const each in after) if (!(each in before)) stringsIn({ [each]: after[each] }, added);
	} else {
		stringsIn({ [key]: before }, gone);
		stringsIn({ [key]: after }, added);
	}
}

export function hasSameText(one: unknown, other: unknown): boolean {
	const changed: string[] = [];
	collectChanges(one, other, changed, changed);
	return changed.length === 0;
}

/** Whether the handlers between the two payloads took any text out, as opposed to only adding some. */
export function hasLostText(before: unknown, after: unknown): boolean {
	const sent = new SentText(stringsIn(after));
	return !stringsIn(before).every((text) => sent.has(text));
}
