// Ways in which real providers are stricter than the scripted model. Each gives the error, where it would give one.
import type { ModelRequest, Reply } from "./types.ts";

export interface Dialect {
	/** `inFlight` counts the other requests that are being answered. */
	refuse?(request: ModelRequest, inFlight: number): Reply["error"];
}

export const oneAtATime: Dialect = {
	refuse: (_, inFlight) => (inFlight > 0 ? { status: 429, message: "Too many concurrent requests." } : undefined),
};

/** Real windows by model, with llama.cpp's error. */
export function windows(sizes: Record<string, number>): Dialect {
	return {
		refuse({ model, tokens }) {
			const message = `request (${tokens} tokens) exceeds the available context size (${sizes[model]} tokens), try increasing it`;
			return tokens > (sizes[model] ?? Infinity) ? { status: 400, message } : undefined;
		},
	};
}
