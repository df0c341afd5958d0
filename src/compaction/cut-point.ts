// Where to cut the context: what a summary replaces, and what stays word for word.
import type { ContextItem } from "../context/context-window.ts";
import { isFailedReply } from "../messages.ts";

/**
 * The index of the first item to keep, or `undefined` when nothing is old enough.
 * The tail holds at most `keepTokens`, but always the last reply and what follows it: the model
 * has not seen those yet, and the cached request ends just before them. With `mayTakeUnseen`
 * the limit holds for those too, and the tail may be empty.
 */
export function findCutPoint(
	items: readonly ContextItem[],
	keepTokens: number,
	tokensOf: (item: ContextItem) => number,
	mayTakeUnseen = false,
): number | undefined {
	const oldest = items[0]?.message.role === "compactionSummary" ? 1 : 0;
	let cut = mayTakeUnseen && items.length > oldest ? items.length : undefined;
	let tail = 0;
	let hasReply = mayTakeUnseen;
	let hasResultsWithoutCall = false;
	for (let at = items.length - 1; at >= oldest; at--) {
		const item = items[at] as ContextItem;
		tail += tokensOf(item);
		if (tail > keepTokens && cut !== undefined) return cut;
		// Providers reject a tool result whose call is missing.
		if (item.message.role === "toolResult") hasResultsWithoutCall = true;
		if (item.message.role === "assistant" && !isFailedReply(item.message)) {
			hasReply = true;
			hasResultsWithoutCall = false;
		}
		if (hasReply && !hasResultsWithoutCall) cut = at;
	}
	return undefined;
}
