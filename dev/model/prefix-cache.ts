import { hash } from "node:crypto";

/** A prompt cache: a request reads the longest run of leading segments seen before, and so renews them. */
export class PrefixCache {
	private readonly readAt = new Map<string, number>();
	/** The last segment of each request, which a later one may continue. */
	private readonly endings = new Map<string, { chars: number; hash: string }>();
	private readonly lifeMs: number;

	constructor(lifeMs = Infinity) {
		this.lifeMs = lifeMs;
	}

	/** Returns how many characters were cached, and stores the request if `write` is set. */
	visit(model: string, segments: string[], write: boolean): number {
		const now = Date.now();
		const isFresh = (key: string): boolean => now - (this.readAt.get(key) ?? Number.NaN) < this.lifeMs;
		let key = model;
		let cachedChars = 0;
		let isBeforeCached = false;
		for (const [at, segment] of segments.entries()) {
			const before = key;
			key = hash("md5", before + segment);
			const ending = this.endings.get(before);
			if (isFresh(key)) cachedChars += segment.length;
			else if (ending && isBeforeCached && hash("md5", segment.slice(0, ending.chars)) === ending.hash)
				cachedChars += ending.chars;
			isBeforeCached = isFresh(key);
			if (isBeforeCached || write) this.readAt.set(key, now);
			if (write && at === segments.length - 1)
				this.endings.set(before, { chars: segment.length - 1, hash: hash("md5", segment.slice(0, -1)) });
		}
		return cachedChars;
	}
}
