import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { zstdDecompressSync } from "node:zlib";
import { WebSocketServer } from "ws";
import type { Dialect } from "./dialects.ts";
import { PrefixCache } from "./prefix-cache.ts";
import { kindOf, readTurns } from "./read-request.ts";
import type { Answer, Body, ModelRequest, Protocol, Reply, Script, Turn, WireEvent } from "./types.ts";
import { WRITERS } from "./write-reply.ts";

export interface ModelOptions {
	countTokens?: (text: string) => number;
	/** Characters that each message costs besides its text. */
	framingChars?: number;
	/** `false` reports no cache reads or writes. */
	cache?: boolean;
	/** `false` forgets each request, for long runs. */
	record?: boolean;
	dialects?: readonly Dialect[];
}

const STREAM_CHUNKS = 20;
const PING_MS = 100;
export const CHARS_PER_TOKEN = 3.2;

function protocolOf(url = ""): Protocol {
	if (url.includes("/codex/")) return "openai-codex-responses";
	if (url.includes("/responses")) return "openai-responses";
	return url.includes("/messages") ? "anthropic-messages" : "openai-completions";
}

function split(text: string, parts: number): string[] {
	const size = Math.max(1, Math.ceil(text.length / parts));
	return Array.from({ length: Math.ceil(text.length / size) }, (_, at) => text.slice(at * size, (at + 1) * size));
}

/** A model on loopback that speaks four provider protocols, answers from a script and bills like a caching provider. */
export class ScriptedModel {
	readonly requests: ModelRequest[] = [];
	script: Script;
	private readonly options: ModelOptions;
	private readonly cache: PrefixCache;
	private readonly dialect: Dialect;
	/** What each reply may be continued from: Anthropic threads and Codex WebSockets send only what is new. */
	private readonly continuations = new Map<string, { turns: Turn[]; tools: Body["tools"] }>();
	private readonly http = createServer((request, response) => void this.serveHttp(request, response));
	private readonly sockets = new WebSocketServer({ server: this.http });
	private readonly inFlight = new Set<ModelRequest>();
	private replies = 0;

	private constructor(script: Script, options: ModelOptions) {
		this.script = script;
		this.options = options;
		this.dialect = Object.assign({}, ...(options.dialects ?? []));
		this.cache = new PrefixCache(this.dialect.cacheLifeMs);
		this.sockets.on("connection", (socket, upgrade) => {
			socket.on("message", async (data) => {
				const request = this.receive(JSON.parse(String(data)), upgrade, "websocket");
				const reply = await this.script(request);
				await this.stream(request, reply, "openai-codex-responses", (event) => socket.send(JSON.stringify(event)));
			});
		});
	}

	static async start(script: Script, options: ModelOptions = {}): Promise<ScriptedModel> {
		const model = new ScriptedModel(script, options);
		await once(model.http.listen(0, "127.0.0.1"), "listening");
		return model;
	}

	get url(): string {
		return `http://127.0.0.1:${(this.http.address() as AddressInfo).port}`;
	}

	get agentRequests(): ModelRequest[] {
		return this.requests.filter((request) => request.kind === "agent");
	}

	get summaryRequests(): ModelRequest[] {
		return this.requests.filter((request) => request.kind !== "agent");
	}

	close(): void {
		for (const socket of this.sockets.clients) socket.terminate();
		this.http.closeAllConnections();
		this.http.close();
	}

	private replyTo(request: ModelRequest): Reply | Promise<Reply> {
		for (const other of this.inFlight) if (other.endedAt) this.inFlight.delete(other);
		const error = this.options.dialects?.map((dialect) => dialect.refuse?.(request, this.inFlight.size)).find(Boolean);
		if (error) return { error };
		this.inFlight.add(request);
		return this.script(request);
	}

	private count(text: string): number {
		return Math.ceil(this.options.countTokens?.(text) ?? text.length / CHARS_PER_TOKEN);
	}

	private receive(body: Body, incoming: IncomingMessage, transport: ModelRequest["transport"]): ModelRequest {
		const earlier = this.continuations.get(body.previous_response_id ?? body.thread?.previous_message_id ?? "");
		const turns = [...(earlier?.turns ?? []), ...readTurns(body)];
		const tools = body.tools ?? earlier?.tools ?? [];
		const declarations = JSON.stringify(tools, (key, value) => (key === "cache_control" ? undefined : value));
		const frame = (role: string): string => `${role}: `.padEnd(this.options.framingChars ?? 0);
		const segments = [
			declarations,
			...(this.dialect.render?.(turns) ?? turns).map((turn) => `${frame(turn.role)}${turn.text}\n`),
		];
		const kind = kindOf(turns);
		const text = segments.join("");
		const cachedChars = this.options.cache === false ? 0 : this.cache.visit(body.model, segments, kind === "agent");
		const request: ModelRequest = {
			kind,
			model: body.model,
			transport,
			headers: incoming.headers,
			body,
			turns,
			toolNames: tools.flatMap((tool) => tool.function?.name ?? tool.name ?? []),
			text,
			tokens: this.count(text),
			cachedTokens: this.count(text.slice(0, cachedChars)),
			startedAt: performance.now(),
			cancelled: false,
		};
		if (this.options.record !== false) this.requests.push(request);
		return request;
	}

	/** A reply over the request's `max_tokens` stops there. */
	private withinLimit({ body }: ModelRequest, reply: Reply): Reply {
		const most = body.max_tokens ?? body.max_completion_tokens ?? body.max_output_tokens ?? Infinity;
		const text = (reply.text ?? "") + (reply.calls ? JSON.stringify(reply.calls) : "");
		return this.count(text) > most ? { text: text.slice(0, most), cutShort: true } : reply;
	}

	private answer(request: ModelRequest, reply: Reply): Answer {
		const id = `reply_${++this.replies}`;
		const calls = (reply.calls ?? []).map((call, at) => ({ id: `call_${this.replies}_${at}`, ...call }));
		const { text = "", thinking = "" } = reply;
		const said = thinking + text + calls.map((call) => call.name + JSON.stringify(call.args)).join("");
		const uncached = request.tokens - request.cachedTokens;
		const cacheWrite = request.kind === "agent" && this.options.cache !== false ? uncached : 0;
		const counted = { input: uncached - cacheWrite, cacheRead: request.cachedTokens, cacheWrite };
		if (request.transport === "websocket" || request.body.thread) {
			const turn = { role: "assistant", text: said, callIds: calls.map((call) => call.id), resultIds: [] };
			const tools = request.body.tools ?? this.continuations.get(request.body.thread?.previous_message_id ?? "")?.tools;
			this.continuations.set(id, { turns: [...request.turns, turn], tools });
		}
		return {
			id,
			model: request.model,
			chunks: split(text, reply.streamMs ? STREAM_CHUNKS : 1),
			thinking,
			signature: this.dialect.sign?.(request) ?? "scripted",
			calls,
			cutShort: reply.cutShort ?? false,
			usage: { ...counted, output: this.count(said), ...reply.usage },
		};
	}

	private async stream(
		request: ModelRequest,
		reply: Reply,
		protocol: Protocol,
		send: (event: WireEvent) => void,
	): Promise<void> {
		const answer = this.answer(request, this.withinLimit(request, reply));
		request.usage = answer.usage;
		for (const event of WRITERS[protocol](answer)) {
			if (reply.streamMs) await sleep(reply.streamMs / STREAM_CHUNKS);
			if (request.cancelled) return;
			send(event);
		}
		request.endedAt = performance.now();
	}

	private async serveHttp(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
		const raw = await buffer(incoming).catch(() => undefined);
		if (!raw) return;
		const json = incoming.headers["content-encoding"] === "zstd" ? zstdDecompressSync(raw) : raw;
		const request = this.receive(JSON.parse(json.toString()), incoming, "http");
		response.on("close", () => {
			request.cancelled = request.endedAt === undefined;
			request.endedAt ??= performance.now();
		});
		const reply = await this.replyTo(request);
		if (request.cancelled) return;
		if (reply.error) {
			request.error = reply.error;
			request.endedAt = performance.now();
			response.writeHead(reply.error.status, { "content-type": "application/json" });
			response.end(JSON.stringify({ error: { type: "error", message: reply.error.message } }));
			return;
		}
		response.writeHead(200, { "content-type": "text/event-stream" });
		for (let ms = 0; ms < (reply.pingMs ?? 0); ms += PING_MS) await sleep(PING_MS, response.write(": ping\n\n"));
		await this.stream(request, reply, protocolOf(incoming.url), (event) => {
			response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
		});
		response.end();
	}
}
