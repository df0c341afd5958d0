// Repeats the live request with one instruction added, so the provider reads it from its cache.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { Quirks } from "../log/quirks.ts";
import { CHARS_PER_TOKEN, promptTokens } from "../messages.ts";
import type { LiveRequest } from "../pi/live-requests.ts";
import { isSelfHosted } from "../providers/hosts.ts";
import { type InstructionPlacement, withInstruction, withOwnSignal } from "../providers/payload.ts";
import { headersFor, keepsReasoning } from "../providers/rules.ts";
import type { CacheState } from "../size/cache.ts";
import type { SummaryClient } from "./client.ts";
import { instructionFor, type SummaryOptions } from "./notes.ts";

/** A live request that holds everything to be summarised, from a provider that reports cache reads. */
export interface CachedRequest extends LiveRequest {
	cache: CacheState;
	/** What it holds behind its last user message. */
	turn: { tokens: number; hasReasoning: boolean };
}

export interface CachedRoutePlan {
	live: CachedRequest;
	placement: InstructionPlacement;
	/** How many of its tokens the provider should find in its cache. */
	cachedTokens: number;
}

/** The window must have this much to spare, and twice the notes' length on top of half of it. */
const MIN_SPARE_TOKENS = 8000;
/** The cache must outlive the request's way to the provider, taken as the shorter of these two. */
const ARRIVAL_SHARE_OF_LIFE = 0.03;
const MAX_ARRIVAL_MS = 5000;
/** The cached route shows the summariser everything, which is worth a somewhat higher price. */
const MAX_PRICE_FACTOR = 1.5;
/** Without prices, what a request costs is the time for the tokens that are not cached. */
const PRICES_AS_TIME = { input: 1, cacheRead: 0 };

const OPENING =
	"Pause the task. This conversation is about to be shortened, and what you write now will stand in for it. Call no tool, and answer no earlier message.";

function wouldDropTurn({ turn }: CachedRequest, model: Model<Api>, quirks: Quirks): boolean {
	// Chat templates mark the running turn's replies even where they hold no reasoning.
	const hasTemplate = model.api === "openai-completions";
	const isKnown = quirks.applies(model, "userDropsReasoning") && (turn.hasReasoning || hasTemplate);
	// A server's own name for its model says little, and most templates that take reasoning drop it.
	const isLikely = hasTemplate && turn.hasReasoning && isSelfHosted(model) && !keepsReasoning(model);
	return turn.tokens > 0 && (isKnown || isLikely);
}

/** Models heed a user message best, so that is the shape unless it breaks a rule or the prefix. */
function choosePlacement(live: CachedRequest, model: Model<Api>, quirks: Quirks): CachedRoutePlan | undefined {
	const tokens = promptTokens(live.reply.usage);
	const has = (shape: InstructionPlacement): boolean =>
		withInstruction(model.api, live.payload, shape, "") !== undefined;
	const [mustAlternate, dropsTurn] = [quirks.applies(model, "alternatingRoles"), wouldDropTurn(live, model, quirks)];
	if ((mustAlternate || dropsTurn) && has("inTurn")) {
		return { live, placement: "inTurn", cachedTokens: tokens };
	}
	if (mustAlternate || !has("user")) return undefined;
	return { live, placement: "user", cachedTokens: dropsTurn ? Math.max(0, tokens - live.turn.tokens) : tokens };
}

/** How to repeat the request, if it is likely still cached and not clearly dearer than a transcript. */
export function planCachedRoute(
	live: CachedRequest,
	model: Model<Api>,
	quirks: Quirks,
	transcriptTokens: number,
	{ chars }: SummaryOptions,
): CachedRoutePlan | undefined {
	const tokens = promptTokens(live.reply.usage);
	const isFresh =
		live.cache.expiresAt - Date.now() > Math.min(live.cache.lifeMs * ARRIVAL_SHARE_OF_LIFE, MAX_ARRIVAL_MS);
	const spare = Math.max(MIN_SPARE_TOKENS, MIN_SPARE_TOKENS / 2 + (2 * chars) / CHARS_PER_TOKEN);
	const isPossible = isFresh && tokens + spare <= model.contextWindow;
	const repeat = isPossible ? choosePlacement(live, model, quirks) : undefined;
	if (!repeat) return undefined;
	const { input, cacheRead } = model.cost.input > 0 ? model.cost : PRICES_AS_TIME;
	const price = repeat.cachedTokens * cacheRead + (tokens - repeat.cachedTokens) * input;
	return price <= MAX_PRICE_FACTOR * transcriptTokens * input ? repeat : undefined;
}

export function askFromCache(
	client: SummaryClient,
	{ live, placement }: CachedRoutePlan,
	model: Model<Api>,
	sessionId: string,
	order: SummaryOptions,
): Promise<AssistantMessage> {
	const text = `${OPENING}\n\n${instructionFor(order)}`;
	const { thinkingLevel } = live.reply;
	// The payload built from this context is thrown away, so nothing withheld from the live request can slip in.
	const context = { messages: [{ role: "user" as const, content: text, timestamp: Date.now() }] };
	return client.ask(model, context, {
		repeat: (own) => withOwnSignal(withInstruction(model.api, live.payload, placement, text), own),
		headers: headersFor(model, live.payload),
		sessionId,
		reasoning: thinkingLevel === "off" ? undefined : thinkingLevel,
		// Without this the summary would use up the live Anthropic thread.
		disableContinuation: true,
	});
}
