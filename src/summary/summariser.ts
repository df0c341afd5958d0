// Chooses the model and the route for one summary, and falls back from the cached route.
import type { Api, Model } from "@earendil-works/pi-ai";
import { modelOfReply } from "../messages.ts";
import type { Host } from "../pi/host.ts";
import type { LiveRequest } from "../pi/live-requests.ts";
import { nameOf } from "../pi/models.ts";
import { faultKindOf, ProviderError } from "../providers/errors.ts";
import type { Route } from "../stored.ts";
import { oneLine } from "../text.ts";
import { checkedSummary, textOf } from "./answer.ts";
import { askFromCache, isWorthRepeating, missedCache } from "./cached-route.ts";
import type { SummaryClient } from "./client.ts";
import { summaryWriter } from "./summary-model.ts";
import { summariseTranscript, type Transcript, transcriptTokens, type Writer } from "./transcript-route.ts";

export interface SummaryRequest {
	transcript: Transcript;
	/** With its real window. */
	model: Model<Api>;
	summaryModel: string;
	focus: string;
	/** A live request that holds everything to be summarised, from a provider that reports cache reads. */
	repeatable: LiveRequest | undefined;
}

export interface Written {
	text: string;
	route: Route;
	model: string;
}

/** `cacheMisses` names the models for which the cached route has missed in this session. */
export async function writeSummary(
	host: Host,
	order: SummaryRequest,
	client: SummaryClient,
	cacheMisses: Set<string>,
): Promise<Written> {
	const { transcript, model, focus, repeatable } = order;
	const tokens = transcriptTokens(transcript);
	const chosen = chosenWriter(host, order.summaryModel, tokens);
	const writer = chosen ?? { model, thinkingLevel: host.pi.getThinkingLevel() };

	const name = nameOf(model);
	const mayRepeat = repeatable && !chosen && modelOfReply(repeatable.reply) === name && !cacheMisses.has(name);
	if (mayRepeat && isWorthRepeating(repeatable, model, tokens, Date.now())) {
		try {
			const reply = await askFromCache(client, repeatable, model, host.ctx.sessionManager.getSessionId(), focus);
			if (missedCache(reply)) cacheMisses.add(name);
			return { text: checkedSummary(textOf(reply), false), route: "cached", model: name };
		} catch (error) {
			client.signal.throwIfAborted();
			// The transcript route gets one try, unless it would only meet the same wait.
			if (error instanceof ProviderError && ["timeout", "rateLimit"].includes(faultKindOf(error.message))) throw error;
		}
	}
	const text = await summariseTranscript(client, transcript, writer, focus);
	return { text, route: "transcript", model: nameOf(writer.model) };
}

function chosenWriter({ ctx, notices }: Host, setting: string, tokens: number): Writer | undefined {
	if (!setting) return undefined;
	const writer = summaryWriter(ctx.modelRegistry, setting, tokens);
	if (!("problem" in writer)) return writer;
	const warning = `summaryModel "${oneLine(setting, 80)}" ${writer.problem}. Using the session's model.`;
	notices.warnOnce(warning, `summaryModel ${setting}`);
	return undefined;
}
