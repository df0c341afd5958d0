// How much of a window a request may fill.

/** Pi keeps this much of the declared window free, and cuts `max_tokens` down to 1 to do so (`simple-options.js`). */
const PI_MARGIN = 4096;
const SHORTEST_REPLY = 256;
const MOST_REPLY_ROOM = 4096;

export interface Room {
	/** A larger request leaves too little for an ordinary reply. */
	roomy: number;
	/** A larger request gets no usable reply at all. */
	most: number;
}

/** `window` is the real one, which a server may have shown to be less than the `declared`. */
export function roomIn(window: number, declared: number): Room {
	const full = Math.max(window / 2, Math.min(window, declared - PI_MARGIN));
	return { roomy: Math.round(full - Math.min(window / 16, MOST_REPLY_ROOM)), most: Math.round(full - SHORTEST_REPLY) };
}
