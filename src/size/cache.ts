// Whether the provider still holds the context in its prompt cache.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { BranchView } from "../log/branch-view.ts";
import { nameOf } from "../messages.ts";
import type { LiveRequests } from "../pi/live-requests.ts";
import { cacheLifeMs, type Retention, retentionOf } from "../providers/hosts.ts";

export interface CacheState {
	retention: Retention;
	lifeMs: number;
	/** Infinite if the provider has reported no use of a cache. */
	expiresAt: number;
	/** The next request will find nothing there: the time is up, or it goes to another model. */
	isCold: boolean;
}

export function cacheState(
	{ cacheUse: use }: BranchView,
	model: Model<Api> | undefined,
	live: LiveRequests,
	now: number,
): CacheState {
	if (!model || !use.model) return { retention: "short", lifeMs: Infinity, expiresAt: Infinity, isCold: false };
	const isSameModel = use.model === nameOf(model);
	const retention =
		use.isLong && isSameModel ? "long" : retentionOf(model, isSameModel ? live.answered?.sentPayload : undefined);
	const lifeMs = cacheLifeMs(model, retention);
	const expiresAt = use.isUsed ? Math.max(use.readAt, live.sendingSince ?? 0) + lifeMs : Infinity;
	const isOtherModel = use.isUsed && !isSameModel && live.sendingSince === undefined;
	return { retention, lifeMs, expiresAt, isCold: isOtherModel || now >= expiresAt };
}
