// How much of a window a request may fill.

/** Pi keeps this much of the declared window free, and cuts `max_tokens` down to 1 to do so (`simple-options.js`). */
const PI_MARGIN_TOKENS = 4096;
/** Where no reply has usage, that is how Pi counts a request for this (`utils/estimate.js`). */
export const PI_MARGIN_CHARS_PER_TOKEN = 3.5;
const MIN_REPLY_TOKENS = 256;
const MAX_REPLY_RESERVE_TOKENS = 4096;

export interface RequestLimits {
	/** A larger request leaves too little for an ordinary reply. */
	comfortableRequestTokens: number;
	/** A larger request gets no usable reply at all. */
	maxRequestTokens: number;
}

/** `window` is the real one, which a server may have shown to be less than the `declared`. */
export function requestLimitsFor(window: number, declared: number): RequestLimits {
	const full = Math.max(window / 2, Math.min(window, declared - PI_MARGIN_TOKENS));
	return {
		comfortableRequestTokens: Math.round(full - Math.min(window / 16, MAX_REPLY_RESERVE_TOKENS)),
		maxRequestTokens: Math.round(full - MIN_REPLY_TOKENS),
	};
}
