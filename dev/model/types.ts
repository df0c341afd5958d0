export type Protocol = "openai-completions" | "anthropic-messages" | "openai-responses" | "openai-codex-responses";

/** One message of a request, the same for every protocol. */
export interface Turn {
	role: string;
	text: string;
	/** The start of `text` that is reasoning, and its signature. */
	thinking?: string;
	signature?: string;
	callIds: string[];
	resultIds: string[];
}

export interface Tokens {
	input: number;
	output: number;
	cacheRead: number;
	cacheWrite: number;
}

export interface Call {
	id?: string;
	name: string;
	args: Record<string, unknown>;
}

export interface Reply {
	text?: string;
	thinking?: string;
	calls?: Call[];
	cutShort?: boolean;
	error?: { status: number; message: string };
	/** Replaces the counted usage. */
	usage?: Partial<Tokens>;
	/** Sends nothing but pings for this long first. */
	pingMs?: number;
	/** Spreads the text over this long. */
	streamMs?: number;
}

export interface ModelRequest {
	/** An ordinary turn, or a summary request by one of the two routes. */
	kind: "agent" | "cached" | "transcript";
	model: string;
	transport: "http" | "websocket";
	headers: Record<string, unknown>;
	body: Body;
	turns: Turn[];
	toolNames: string[];
	text: string;
	tokens: number;
	/** Tokens that an earlier request left in the prefix cache. */
	cachedTokens: number;
	startedAt: number;
	endedAt?: number;
	usage?: Tokens;
	error?: Reply["error"];
	/** The client hung up before the reply was complete. */
	cancelled: boolean;
}

export type Script = (request: ModelRequest) => Reply | Promise<Reply>;

/** The fields that the protocols use between them for messages, content blocks and tools. */
export interface Part {
	type?: string;
	role?: string;
	id?: string;
	name?: string;
	text?: string;
	thinking?: string;
	signature?: string;
	reasoning_content?: string;
	content?: string | Part[] | null;
	output?: string | Part[];
	input?: unknown;
	arguments?: string;
	function?: Part;
	tool_calls?: Part[];
	tool_call_id?: string;
	tool_use_id?: string;
	call_id?: string;
}

export interface Body {
	model: string;
	system?: Part[];
	instructions?: string;
	messages?: Part[];
	input?: Part[];
	tools?: Part[];
	reasoning_effort?: string;
	max_tokens?: number;
	max_completion_tokens?: number;
	max_output_tokens?: number;
	previous_response_id?: string;
	thread?: { type: string; previous_message_id?: string };
}

/** A reply that is ready for the wire. */
export interface Answer {
	id: string;
	model: string;
	chunks: string[];
	thinking: string;
	signature: string;
	calls: Required<Call>[];
	cutShort: boolean;
	usage: Tokens;
}

export type WireEvent = { type?: string } & Record<string, unknown>;
