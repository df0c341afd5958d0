// A break outlasts the prompt cache, and the return pays for the whole context again. A summary before it avoids that.
import type { CacheState } from "../../context/cache.ts";
import { isSelfHosted } from "../../providers/hosts.ts";
import { formatDollars } from "../../text.ts";
import { type Cut, cutKeeping, maySummarise, tokensFreedBy } from "../cut.ts";
import type { Status } from "../status.ts";
import { type EventOf, notify, type Step, startSummary, statusIn } from "./moves.ts";

/** Pi refreshes a cache when a tenth of its life or ten seconds are left. We look later, to see whether it did. */
const LEAD_SHARE_OF_LIFE = 1 / 20;
const MIN_LEAD_MS = 3000;
const MIN_GAIN_SHARE = 1 / 3;
const NOTABLE_COST_DOLLARS = 0.5;
const FIRST_ALARM_MS = 1000;

/** The last good moment to read the cache. */
function lastCachedMoment({ expiresAt, lifeMs }: CacheState): number {
	return lifeMs === Infinity
		? Infinity
		: expiresAt - Math.max(lifeMs * LEAD_SHARE_OF_LIFE, Math.min(MIN_LEAD_MS, lifeMs / 4));
}

/** The cut for a summary before a break, if one is worth buying now. */
function cutForBreak({ job, cache, size, limits, tracker, word, isPiWriter, model }: Status): Cut | undefined {
	const mayWrite = job.kind === "none" && word !== "off" && word !== "paused" && !isPiWriter;
	if (!mayWrite || !model || isSelfHosted(model) || cache.cold || size.tokens < limits.afterBreak) return undefined;
	const cut = cutKeeping(tracker, limits.keepTokens, []);
	return tokensFreedBy(cut, tracker) >= size.tokens * MIN_GAIN_SHARE ? cut : undefined;
}

/** Pi may have refreshed the cache since the alarm was set. The next one is set only by a reply, so a break buys one summary. */
export function atAlarm(s: Step): void {
	const status = statusIn(s);
	const at = lastCachedMoment(status.cache);
	const cut = s.now >= at && cutForBreak(status);
	if (cut && maySummarise(cut, status) && !status.isContinuedElsewhere()) startSummary(s, "break", cut);
	else if (s.now < at) s.effects.push({ type: "setAlarm", at });
}

export function watchCache(s: Step, { sentAt, uncachedCost }: EventOf<"replied">): void {
	const status = statusIn(s);
	// Pi has not stored the reply yet, so the alarm works the true time out when it rings.
	s.effects.push({ type: "setAlarm", at: s.now + FIRST_ALARM_MS });
	const isCovered = status.limits.afterBreak < Infinity || status.whyOff || status.isSubscription;
	const { isUsed, readAt } = status.tracker.cacheUse;
	const hadExpired = isUsed && sentAt >= readAt + status.cache.lifeMs;
	if (!hadExpired || uncachedCost <= NOTABLE_COST_DOLLARS || isCovered) return;
	const text = `The provider's prompt cache had expired, so sending the context again cost ${formatDollars(uncachedCost)}. To have a summary ready after such a break, type /auto-compact settings afterBreak 100k.`;
	notify(s, "warn", text, "cold return");
}
