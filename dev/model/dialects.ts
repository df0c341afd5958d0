// Ways in which real providers are stricter than the scripted model.
import { hash } from "node:crypto";
import type { ModelRequest, Reply, Turn } from "./types.ts";

export interface Dialect {
	/** `inFlight` counts the other requests that are being answered. */
	refuse?(request: ModelRequest, inFlight: number): Reply["error"];
	/** The prompt that the model gets from these messages. */
	render?(turns: Turn[]): Turn[];
	/** The signature of the reply's thinking. */
	sign?(request: ModelRequest): string;
	cacheLifeMs?: number;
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

/** Mistral's templates: a user message follows only the start or a reply without calls. */
export const alternatingRoles: Dialect = {
	refuse({ turns }) {
		const spoken = turns.filter(
			({ role, callIds }) => role === "user" || (role === "assistant" && callIds.length === 0),
		);
		const isBroken = spoken.some(({ role }, at) => (role === "user") !== (at % 2 === 0));
		const message = "After the optional system message, conversation roles must alternate user and assistant roles.";
		return isBroken ? { status: 400, message } : undefined;
	},
};

/** Qwen's templates and older Claude models: only the reasoning behind the last user message is in the prompt. */
export const userDropsReasoning: Dialect = {
	render(turns) {
		const start = turns.findLastIndex((turn) => turn.role === "user");
		return turns.map((turn, at) => (at < start ? { ...turn, text: turn.text.slice(turn.thinking?.length) } : turn));
	},
};

/** OpenAI from GPT-6.2 on: reasoning is silently left out once the start of the conversation has changed. */
export function compactionDropsReasoning(): Dialect {
	/** For each reply in turn, the first message of the request that it answered. */
	const starts: (string | undefined)[] = [];
	return {
		sign({ kind, turns }) {
			if (kind === "agent") starts.push(turns[1]?.text);
			return "scripted";
		},
		render(turns) {
			const fresh = starts.filter((start) => start === turns[1]?.text).length;
			const replies = turns.filter(({ role }) => role === "assistant");
			const stale = replies.slice(0, replies.length - fresh);
			return turns.map((turn) =>
				stale.includes(turn) ? { ...turn, text: turn.text.slice(turn.thinking?.length) } : turn,
			);
		},
	};
}

function signatureFor(turns: readonly Turn[], toolNames: readonly string[]): string {
	return hash("md5", JSON.stringify([toolNames, turns.map(({ text, thinking }) => text.slice(thinking?.length))]));
}

/** Anthropic's preserved thinking: a signature holds only behind the prompt that it was made for. */
export const boundThinking: Dialect = {
	sign: ({ turns, toolNames }) => signatureFor(turns, toolNames),
	refuse({ turns, toolNames }) {
		const at = turns.findIndex(
			({ signature }, at) => signature && signature !== signatureFor(turns.slice(0, at), toolNames),
		);
		const message = `messages.${at}.content.0: Invalid \`signature\` in \`thinking\` block. The block is bound to a different conversation.`;
		return at < 0 ? undefined : { status: 400, message };
	},
};

/** Copilot: a request with an image must say so in a header. */
export const visionHeader: Dialect = {
	refuse: ({ body, headers }) =>
		JSON.stringify(body).includes('"image_url"') && !headers["copilot-vision-request"]
			? { status: 400, message: "missing required Copilot-Vision-Request header for vision requests" }
			: undefined,
};

export function needsHeader(name: string): Dialect {
	return { refuse: ({ headers }) => (headers[name] ? undefined : { status: 403, message: "Forbidden" }) };
}

/** A model that is slower than the SDKs' own timeout. They announce theirs in a header. */
export const slowerThanTenMinutes: Dialect = {
	refuse: ({ headers }) =>
		Number(headers["x-stainless-timeout"] ?? 600) > 600 ? undefined : { status: 408, message: "Request timed out." },
};

export function needsReasoning(model: string): Dialect {
	const error = { status: 400, message: "Reasoning is mandatory for this endpoint and cannot be disabled." };
	return { refuse: (request) => (request.model === model && !request.body.reasoning_effort ? error : undefined) };
}

export function cacheLife(ms: number): Dialect {
	return { cacheLifeMs: ms };
}
