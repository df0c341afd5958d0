// What real providers do now and then. Each row: whose request it hits, and the reply in place of the usual one.
const error = (status, message) => () => ({ error: { status, message } });
const reporting = (usageOf) => (request, usual) => ({ ...usual(), usage: usageOf(request) });
const miss = reporting(({ tokens }) => ({ input: tokens, cacheRead: 0, cacheWrite: 0 }));
const tokensAMinute = error(429, "Rate limit reached for tokens per minute");
const fromSmallBackend = ({ tokens }, usual) =>
	tokens > 16_384 ? error(400, "This model's maximum context length is 16384 tokens.")() : usual();

export const ODDITIES = {
	"a summary misses the cache": ["summary", miss],
	"a summary meets a 529": ["summary", error(529, "Overloaded")],
	"a summary meets a 429": ["summary", tokensAMinute],
	"a summary meets a filter": ["summary", error(400, "Content filtered")],
	"a summary is a tool call": ["summary", () => ({ calls: [{ name: "work", args: { chars: 1 } }] })],
	"a summary is empty": ["summary", () => ({ text: "" })],
	"a reply misses the cache": ["agent", miss],
	"a reply meets a 429": ["agent", tokensAMinute],
	"a reply comes from a small backend": ["agent", fromSmallBackend],
	"a reply reports too much": ["agent", reporting(({ tokens }) => ({ input: Math.round(tokens * 1.1) }))],
	"a reply reports too little": ["agent", reporting(() => ({ input: 2500, cacheRead: 0, cacheWrite: 0 }))],
};

/** Wraps a script for `side`, so that its request number `at` gets the odd reply. */
export function withOddity({ name, at }, side, script) {
	const [oddSide, reply] = ODDITIES[name] ?? [];
	let requests = 0;
	return async (request, ...rest) => {
		const isOdd = side === oddSide && ++requests === (side === "agent" ? at : 1 + (at % 3));
		if (!isOdd) return script(request, ...rest);
		const { error: refusal } = reply(request, () => ({}));
		if (refusal) return { error: refusal };
		const usual = await script(request, ...rest);
		return reply(request, () => usual);
	};
}

const uncachedAs = (input) => ({ input: Math.round(input), cacheRead: 0, cacheWrite: 0 });

/** Servers that always report usage in an odd way. Each gives it for a request and its number. */
export const ODD_SERVERS = {
	"reports only uncached tokens": ({ tokens, cachedTokens }) => uncachedAs(tokens - cachedTokens),
	"rounds its count": ({ tokens }) => uncachedAs(Math.ceil(tokens / 1024) * 1024),
	"has back ends that count 3% apart": ({ tokens }, at) => uncachedAs(tokens * (at % 2 ? 1 : 1.03)),
};
