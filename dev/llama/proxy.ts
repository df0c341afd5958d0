import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { kindOf, readTurns } from "../model/read-request.ts";
import type { Answer, Body, ModelRequest, Reply, Turn } from "../model/types.ts";
import { WRITERS } from "../model/write-reply.ts";
import type { LlamaServer } from "./server.ts";

/** A request, and what the server made of it. */
export interface Exchange {
	kind: ModelRequest["kind"];
	turns: Turn[];
	tokens: number;
	cachedTokens: number;
	/** The body of the server's refusal. */
	error?: string;
}

export type ProxyScript = (exchange: Exchange) => Promise<Pick<Reply, "text" | "thinking" | "calls">>;

interface Completion {
	usage: { prompt_tokens: number };
	timings: { cache_n: number };
}

/** One token, and always a plain letter: a random one may be half a character, which the server fails to parse. */
const ONE_TOKEN = {
	stream: false,
	stream_options: undefined,
	max_tokens: 1,
	max_completion_tokens: undefined,
	temperature: 0,
	logit_bias: [["a", 100]],
};

/** Lets the real server render, count, cache or refuse each request, and then answers it from a script. */
export class ScriptedProxy {
	readonly exchanges: Exchange[] = [];
	private readonly server: LlamaServer;
	private readonly script: ProxyScript;
	private readonly http = createServer((request, response) => {
		this.serve(request, response).catch((error) => response.destroy(error));
	});
	private calls = 0;

	private constructor(server: LlamaServer, script: ProxyScript) {
		this.server = server;
		this.script = script;
	}

	static async start(server: LlamaServer, script: ProxyScript): Promise<ScriptedProxy> {
		const proxy = new ScriptedProxy(server, script);
		await once(proxy.http.listen(0, "127.0.0.1"), "listening");
		return proxy;
	}

	get url(): string {
		return `http://127.0.0.1:${(this.http.address() as AddressInfo).port}`;
	}

	close(): void {
		this.http.closeAllConnections();
		this.http.close();
	}

	private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
		const body = (await json(incoming)) as Body;
		const turns = readTurns(body);
		const exchange: Exchange = { kind: kindOf(turns), turns, tokens: 0, cachedTokens: 0 };
		this.exchanges.push(exchange);
		const real = await this.server.post("/v1/chat/completions", { ...body, ...ONE_TOKEN });
		if (!real.ok) {
			exchange.error = await real.text();
			response.writeHead(real.status, { "content-type": "application/json" }).end(exchange.error);
			return;
		}
		const { usage, timings } = (await real.json()) as Completion;
		exchange.tokens = usage.prompt_tokens;
		exchange.cachedTokens = timings.cache_n;
		response.writeHead(200, { "content-type": "text/event-stream" });
		for (const event of WRITERS["openai-completions"](await this.answer(body.model, exchange))) {
			response.write(`data: ${JSON.stringify(event)}\n\n`);
		}
		response.end("data: [DONE]\n\n");
	}

	private async answer(model: string, exchange: Exchange): Promise<Answer> {
		const { text = "", thinking = "", calls = [] } = await this.script(exchange);
		const content = thinking + text + calls.map((call) => call.name + JSON.stringify(call.args)).join("");
		const said = (await (await this.server.post("/tokenize", { content })).json()) as { tokens: number[] };
		const { tokens, cachedTokens } = exchange;
		return {
			id: `reply_${this.exchanges.indexOf(exchange)}`,
			model,
			chunks: text ? [text] : [],
			thinking,
			signature: "scripted",
			// Mistral's templates take only ids of nine letters and digits.
			calls: calls.map((call) => ({ id: `call${String(++this.calls).padStart(5, "0")}`, ...call })),
			cutShort: false,
			usage: { input: tokens - cachedTokens, cacheRead: cachedTokens, cacheWrite: 0, output: said.tokens.length },
		};
	}
}
