// Plays one workload through the real Pi, in one set-up. It runs as a process of its own, on a virtual clock.
import { once } from "node:events";
import type { ExtensionFactory, SessionEntry } from "@earendil-works/pi-coding-agent";
import { EmbeddedPi } from "../dev/embedded.ts";
import { cacheLife } from "../dev/model/dialects.ts";
import { CHARS_PER_TOKEN, ScriptedModel } from "../dev/model/server.ts";
import { blankSummary, filler } from "../dev/model/text.ts";
import type { Call, ModelRequest, Reply } from "../dev/model/types.ts";
import { ROOT, Sandbox } from "../dev/sandbox.ts";
// The extension loads this on first use, and the clock would not wait for the disk.
import "../src/summary/summariser.ts";
import { NOTES_MS_PER_CHAR } from "../src/costs/model.ts";
import { VirtualClock } from "./clock.ts";
import { measure } from "./measures.ts";
import { replayTools } from "./replay-tools.ts";
import { type Run, rereading, type Turn } from "./script.ts";

export interface Job {
	runs: Run[];
	hasExtension: boolean;
	settings: Record<string, unknown>;
	window: number;
	/** Of the system prompt and the tools. */
	promptTokens: number;
	framingChars: number;
	rereadTokens: number;
}

export interface Played {
	job: Job;
	requests: ModelRequest[];
	entries: SessionEntry[];
	stalledMs: number;
	/** Runs that ended early, or whose prompt was refused. */
	broken: number;
}

/** What a large model writes when Pi asks. Our requests name their own length. */
const PI_SUMMARY_CHARS = 8000;
const BARE_PROMPT_TOKENS = 2000;
const CACHE_LIFE_MS = 5 * 60_000;

async function play(job: Job): Promise<Played> {
	const clock = new VirtualClock();
	let turnsLeft: Turn[] = [];
	let rereads: Turn[] = [];
	let current: Turn | undefined;
	let [replies, summaries, rounds, broken, busyMs, requestsPerSummary] = [0, 0, 0, 0, 0, 1];
	let calls: Call[] = [];
	let lastSummary: string | undefined;
	const work = (ms: number): Promise<void> => {
		busyMs += Math.max(1, Math.round(ms));
		return clock.wait(ms);
	};

	const summarise = async (asked: string | undefined): Promise<Reply> => {
		const chars = asked ? Number(asked.replaceAll(",", "")) : PI_SUMMARY_CHARS / requestsPerSummary;
		await clock.wait(chars * NOTES_MS_PER_CHAR);
		return { text: blankSummary(chars, ++summaries) };
	};
	const script = async (request: ModelRequest): Promise<Reply> => {
		// Each compaction, a digest too, puts another text behind the system prompt.
		const first = request.turns[1]?.text ?? "";
		const summary = first.includes("<summary>") ? first.replace(/\n\nBehind this summary.*/s, "") : undefined;
		const shown = new Set(request.turns.flatMap((turn) => turn.callIds));
		const asked = /carry on, in about ([\d,]+) characters/.exec(request.turns.at(-1)?.text ?? "")?.[1];
		// Only the sizes are needed later, and the text of a long replay would fill the memory.
		Object.assign(request, { text: "", turns: [], body: {} });
		if (request.kind !== "agent") return summarise(asked);
		if (summary !== lastSummary) {
			const removed = calls.filter((call) => !shown.has(call.id ?? ""));
			calls = calls.filter((call) => shown.has(call.id ?? ""));
			const isKept = (call: Call): boolean => calls.some(({ args }) => args.path && args.path === call.args.path);
			const forgotten = removed.filter((call) => !isKept(call)).map(({ name, args }) => ({ name, args }));
			// A set-up that compacts at every turn would otherwise never get back to the work.
			if (!rereads.some((turn) => turn === current)) {
				rereads = rereading(job.rereadTokens * CHARS_PER_TOKEN, forgotten, ++rounds);
				turnsLeft.unshift(...rereads);
			}
		}
		lastSummary = summary;
		current = turnsLeft.shift();
		if (!current) return { error: { status: 400, message: "A request that the workload does not hold." } };
		const { reply, steering, replyMs } = current;
		if (steering) await pi.send("steer", { message: steering });
		await work(replyMs);
		replies++;
		const made = (reply.calls ?? []).map((call, at) => ({
			...call,
			id: `call_${replies}_${at}`,
		}));
		calls.push(...made);
		return { ...reply, calls: made };
	};

	const names = job.runs.flatMap((run) =>
		run.turns.flatMap(({ reply }) => reply.calls?.map((call) => call.name) ?? []),
	);
	const tools = replayTools(names, async (id) => {
		const { outputs = [], toolMs = 0 } = current ?? {};
		const at = Number(id.split("_")[2]);
		if (at === 0 && toolMs >= 1000) await work(toolMs);
		return outputs[at] ?? { text: "", isError: true };
	});
	// Pi summarises a split turn in two requests, which share the length of one summary.
	const splitWatcher: ExtensionFactory = (api) => {
		api.on("session_before_compact", ({ preparation: { isSplitTurn, messagesToSummarize } }) => {
			requestsPerSummary = isSplitTurn && messagesToSummarize.length > 0 ? 2 : 1;
		});
	};

	const model = await ScriptedModel.start(script, {
		framingChars: job.framingChars,
		dialects: [cacheLife(CACHE_LIFE_MS)],
	});
	const sandbox = new Sandbox({
		url: model.url,
		settings: job.settings,
		models: [{ id: "main", contextWindow: job.window }],
	});
	const rulesChars = Math.round((job.promptTokens - BARE_PROMPT_TOKENS) * CHARS_PER_TOKEN);
	if (rulesChars > 0) sandbox.write("project/AGENTS.md", filler(rulesChars));
	const args = job.hasExtension ? ["-e", ROOT] : [];
	const pi: EmbeddedPi = new EmbeddedPi(sandbox, args, job.hasExtension ? [tools] : [tools, splitWatcher]);
	try {
		await pi.send("get_state");
		let runningMs = 0;
		for (const run of job.runs) {
			await clock.wait(run.pauseMs);
			turnsLeft = [...run.turns];
			const from = clock.now;
			await pi.prompt(run.prompt).catch(() => {});
			runningMs += clock.now - from;
			if (turnsLeft.length > 0) broken++;
			pi.lines.length = 0;
		}
		return { job, requests: model.requests, entries: await pi.entries(), stalledMs: runningMs - busyMs, broken };
	} finally {
		await pi.close();
		model.close();
		sandbox.remove();
	}
}

const [job] = await once(process, "message");
const played = await play(job);
process.send?.(measure(played), () => process.exit(0));
