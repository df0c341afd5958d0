// Stands between Pi and the model: it speaks the scripted replies, and notes every real request.
import {
	type AssistantMessage,
	createAssistantMessageEventStream,
	fauxAssistantMessage,
	type ToolCall,
} from "@earendil-works/pi-ai";
import type { ModelRuntime } from "@earendil-works/pi-coding-agent";
import type { Turn } from "./story.ts";

type Request = Parameters<ModelRuntime["streamSimple"]>;

export interface Cue {
	turn: Turn;
	/** The model gets the request too. Its reply is noted and not used. */
	heard?: { purpose: Purpose; maxTokens?: number };
}

export type Purpose = "warming" | "summary" | "resume" | "question";

export interface Exchange {
	purpose: Purpose;
	reply: AssistantMessage;
}

export class GoBetween {
	readonly exchanges: Exchange[] = [];
	/** What Pi is given in place of the user's runtime. */
	readonly runtime: ModelRuntime;
	/** Gives the agent's next reply, or nothing to leave it to the model. */
	nextCue: () => Cue | undefined = () => undefined;
	sessionId = "";
	private calls = 0;
	private readonly real: ModelRuntime;
	private readonly onExchange: (exchange: Exchange) => void;

	constructor(real: ModelRuntime, onExchange: (exchange: Exchange) => void) {
		[this.real, this.onExchange] = [real, onExchange];
		this.runtime = new Proxy(real, {
			get: (target, key) => {
				const value = key === "streamSimple" ? (...request: Request) => this.answer(request) : Reflect.get(target, key);
				return typeof value === "function" ? value.bind(target) : value;
			},
		});
	}

	private answer(request: Request): ReturnType<ModelRuntime["streamSimple"]> {
		const [, , options] = request;
		const isAgent = options?.sessionId === this.sessionId && !options.disableContinuation;
		const cue = isAgent ? this.nextCue() : undefined;
		if (!cue) return this.pass(request, isAgent ? "question" : "summary");
		const stream = createAssistantMessageEventStream();
		void this.speak(cue, request).then((message) => {
			stream.push({ type: "done", reason: cue.turn.call ? "toolUse" : "stop", message });
			stream.end(message);
		});
		return stream;
	}

	private pass(request: Request, purpose: Purpose): ReturnType<ModelRuntime["streamSimple"]> {
		const stream = this.real.streamSimple(...request);
		void stream.result().then((reply) => {
			const exchange = { purpose, reply };
			this.exchanges.push(exchange);
			this.onExchange(exchange);
		});
		return stream;
	}

	private async speak(
		{ turn: { text, call }, heard }: Cue,
		[model, context, options]: Request,
	): Promise<AssistantMessage> {
		const message = { ...fauxAssistantMessage([]), api: model.api, provider: model.provider, model: model.id };
		if (text) message.content.push({ type: "text", text });
		// Mistral takes only ids of nine letters and digits.
		const id = `call${String(++this.calls).padStart(5, "0")}`;
		if (call)
			message.content.push({ type: "toolCall", id, name: call.name, arguments: call.args as ToolCall["arguments"] });
		const real =
			heard && (await this.pass([model, context, { ...options, maxTokens: heard.maxTokens }], heard.purpose).result());
		// The reply that stays is the scripted one, so the real one's length must not count.
		const usage = real
			? { ...real.usage, output: 0, totalTokens: real.usage.totalTokens - real.usage.output }
			: message.usage;
		return { ...message, usage, stopReason: call ? "toolUse" : "stop" };
	}
}
