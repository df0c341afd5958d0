import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { charsOf, textsOf } from "../messages.ts";
import { type Spelling, spellingOf } from "./spelling.ts";

/** An amount of text, by all that decides its tokens. */
export interface Bulk extends Spelling {
	chars: number;
	messages: number;
}

/** Pi gives an image a length in characters, which stands for about this many a token. */
const IMAGE_CHARS_PER_TOKEN = 3.5;

export const NO_BULK: Readonly<Bulk> = { chars: 0, messages: 0, plain: 0, digits: 0, han: 0, foreign: 0 };

export function plus(a: Bulk, b: Bulk, times = 1): Bulk {
	return {
		chars: a.chars + b.chars * times,
		messages: a.messages + b.messages * times,
		plain: a.plain + b.plain * times,
		digits: a.digits + b.digits * times,
		han: a.han + b.han * times,
		foreign: a.foreign + b.foreign * times,
	};
}

export function bulkOfText(text: string): Bulk {
	const { plain, digits, han, foreign } = spellingOf(text);
	return { chars: text.length, messages: 0, plain, digits, han, foreign };
}

/** What the message adds to a request, with its thinking. `chars` spares a caller who has it the counting. */
export function bulkOfMessage(message: AgentMessage, chars = charsOf(message)): Bulk {
	if (chars === 0) return NO_BULK;
	const text = textsOf(message).reduce((total, each) => plus(total, bulkOfText(each)), NO_BULK);
	const images = Math.max(0, chars - text.chars) / IMAGE_CHARS_PER_TOKEN;
	return { ...text, chars, messages: 1, plain: text.plain + images };
}
