import { hash } from "node:crypto";

/** A prompt cache that never expires: a request reads the longest run of leading segments seen before. */
export class PrefixCache {
	private readonly prefixes = new Set<string>();

	/** Returns how many characters were cached, and stores the request if `write` is set. */
	visit(model: string, segments: string[], write: boolean): number {
		let key = model;
		let cachedChars = 0;
		for (const segment of segments) {
			key = hash("md5", key + segment);
			if (this.prefixes.has(key)) cachedChars += segment.length;
			else if (write) this.prefixes.add(key);
		}
		return cachedChars;
	}
}
