// Plays the story through the real Pi in one set-up, and asks the questions.
import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import {
	type AgentSession,
	createAgentSession,
	DefaultResourceLoader,
	type ModelRuntime,
	SessionManager,
	SettingsManager,
	type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import earlyCompact from "../src/index.ts";
import { PI_CHARS_PER_TOKEN, toolCallsOf } from "../src/messages.ts";
import { type Cue, type Exchange, GoBetween } from "./go-between.ts";
import { CHARS_PER_TOKEN, type Fact, type Request, type Story, type Turn } from "./story.ts";

export const SET_UPS = ["extension", "pi", "uncompacted"] as const;
export type SetUp = (typeof SET_UPS)[number];

export interface Setting {
	runtime: ModelRuntime;
	model: Model<Api>;
	summaryModel: string;
	story: Story;
	/** The size of the context at a compaction. What code carries scales with it. */
	trigger: number;
	scratch: string;
	signal: AbortSignal;
	progress(text: string): void;
}

export interface Played {
	exchanges: Exchange[];
	entries: ReturnType<SessionManager["getEntries"]>;
	/** The model's last reply to each, if it gave one. */
	answers: { fact: Fact; reply: AssistantMessage | undefined }[];
}

/** The least that every provider takes. */
const WARMING_TOKENS = 16;
/** Enough to search, to open a hit and to answer. */
const MOST_REQUESTS_A_QUESTION = 4;
const TOOLS: Record<string, string[]> = {
	read: ["Read a file.", "path"],
	edit: ["Replace text in a file.", "path", "oldText", "newText"],
	bash: ["Run a shell command.", "command"],
};

/** None of them does anything, whatever the model asks for. */
function scriptedTools({ requests, resume }: Story, run: () => Promise<string>): ToolDefinition[] {
	// A recorded session's calls have arguments of any shape, so its tools declare none.
	const recorded = requests.flatMap(({ turns }) =>
		turns.flatMap(({ call }) => (call ? [[call.name, [call.name]]] : [])),
	);
	const tools: typeof TOOLS = resume ? TOOLS : Object.fromEntries(recorded);
	return Object.entries(tools).map(([name, [description = "", ...fields]]) => ({
		name,
		label: name,
		description,
		promptSnippet: description,
		parameters: Type.Object(Object.fromEntries(fields.map((field) => [field, Type.String()]))),
		execute: async () => ({ content: [{ type: "text", text: await run() }], details: undefined }),
	}));
}

async function openSession(
	setUp: SetUp,
	setting: Setting,
	runtime: ModelRuntime,
	tools: ToolDefinition[],
): Promise<AgentSession> {
	const { scratch: cwd, model, summaryModel, story, trigger } = setting;
	const settings = {
		compaction: {
			enabled: false,
			keepRecentTokens: Math.round((story.keepTokens * CHARS_PER_TOKEN) / PI_CHARS_PER_TOKEN),
		},
		retry: { maxRetries: 2, baseDelayMs: 500 },
		cacheWarming: "off" as const,
		// A local model may read a long prompt for minutes before its first word.
		httpIdleTimeoutMs: 0,
		autoCompactPct: { mode: "blocking", threshold: trigger, keepRecentTokens: story.keepTokens, summaryModel },
	};
	const common = { cwd, agentDir: cwd, settingsManager: SettingsManager.inMemory(settings) };
	const extensionFactories = setUp === "extension" ? [earlyCompact] : [];
	const resourceLoader = new DefaultResourceLoader({
		...common,
		extensionFactories,
		noExtensions: true,
		noSkills: true,
		noContextFiles: true,
	});
	await resourceLoader.reload();
	const { session } = await createAgentSession({
		...{ ...common, resourceLoader, model, modelRuntime: runtime, sessionManager: SessionManager.inMemory(cwd) },
		// Scripted replies have no reasoning, which some providers demand of a turn that reasons.
		thinkingLevel: "off",
		noTools: "builtin",
		customTools: tools,
	});
	await session.bindExtensions({});
	return session;
}

/** The extension repeats a request only if it has just seen the provider read its cache, which takes two real ones. */
function cuesOf({ turns }: Request, { requests, resume }: Story, setUp: SetUp): Cue[] {
	const all = requests.flatMap((request) => request.turns);
	return turns.map((turn): Cue => {
		const next = all[all.indexOf(turn) + 1];
		if (resume && !next) return { turn, heard: { purpose: "resume" } };
		// The summary request inherits the limit of the request that it repeats.
		const maxTokens = turn.compacts ? undefined : WARMING_TOKENS;
		const warms = setUp === "extension" && (turn.compacts || next?.compacts);
		return { turn, heard: warms ? { purpose: "warming", maxTokens } : undefined };
	});
}

export async function play(setUp: SetUp, setting: Setting): Promise<Played> {
	const { story, signal, model, progress } = setting;
	const between = new GoBetween(setting.runtime, ({ purpose, reply }) => {
		if (reply.stopReason === "error") progress(`${setUp}: a request failed: ${reply.errorMessage}`);
		else if (purpose === "summary") progress(`${setUp}: got a summary of ${reply.usage.output} tokens`);
	});
	let current: Turn | undefined;
	// Both compact between two turns of a run, as they do when left to themselves.
	const letPiCompact = (enabled: boolean): void =>
		session.settingsManager.applyOverrides({ compaction: { enabled, reserveTokens: model.contextWindow - 1 } });
	const tools = scriptedTools(story, async () => {
		if (current?.compacts && setUp !== "uncompacted") progress(`${setUp}: compacting`);
		if (current?.compacts && setUp === "extension") await session.prompt("/auto-compact now");
		if (current?.compacts && setUp === "pi") letPiCompact(true);
		return current?.call?.output ?? "Files and commands are not available now. Answer from what you know.";
	});
	const session = await openSession(setUp, setting, between.runtime, tools);
	between.sessionId = session.sessionId;
	const abort = (): void => void session.abort();
	signal.addEventListener("abort", abort);
	const lastReply = (purpose: Exchange["purpose"], from: number): AssistantMessage | undefined =>
		between.exchanges.slice(from).findLast((each) => each.purpose === purpose)?.reply;

	const answers: Played["answers"] = [];
	try {
		progress(`${setUp}: playing the history`);
		for (const request of story.requests) {
			const cues = cuesOf(request, story, setUp);
			between.nextCue = () => {
				letPiCompact(false);
				const cue = cues.shift();
				current = cue?.turn;
				return cue;
			};
			if (!signal.aborted) await session.prompt(request.prompt);
		}
		if (!signal.aborted && story.resume) answers.push({ fact: story.resume, reply: lastReply("resume", 0) });

		// Each question starts from the same point, so that no answer helps with the next.
		const end = session.sessionManager.getLeafId() ?? "";
		current = undefined;
		for (const [at, fact] of story.facts.entries()) {
			if (signal.aborted) break;
			progress(`${setUp}: question ${at + 1} of ${story.facts.length}`);
			const from = between.exchanges.length;
			const calls = (): number =>
				between.exchanges.slice(from).filter(({ reply }) => toolCallsOf(reply).length > 0).length;
			between.nextCue = () => (calls() >= MOST_REQUESTS_A_QUESTION ? { turn: { text: "No answer." } } : undefined);
			if (setUp === "extension" && fact.withoutRecall !== story.facts[at - 1]?.withoutRecall) {
				await session.prompt(`/auto-compact settings recall ${!fact.withoutRecall}`);
			}
			await session.prompt(`${fact.question} ${story.howToAnswer}`);
			if (!signal.aborted) answers.push({ fact, reply: lastReply("question", from) });
			await session.navigateTree(end);
		}
		return { exchanges: between.exchanges, entries: session.sessionManager.getEntries(), answers };
	} finally {
		signal.removeEventListener("abort", abort);
		await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
		session.dispose();
	}
}
