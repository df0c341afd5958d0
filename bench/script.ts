// Turns a workload into runs of prompts and replies. Where it has only sizes, the text is made up.
import { filler } from "../dev/model/text.ts";
import type { Call, Reply } from "../dev/model/types.ts";
import { isReply, type Output, type ReplyStep, type Step } from "./workload.ts";

export interface Turn {
	reply: Reply;
	/** One for each call. */
	outputs: Output[];
	replyMs: number;
	toolMs: number;
	/** What the user typed while this turn's tools ran. */
	steering?: string;
}

export interface Run {
	prompt: string;
	pauseMs: number;
	turns: Turn[];
}

const DISTINCT_FILES = 60;
const CLOSING_REPLY: ReplyStep = { text: 5, thinking: 0, calls: [], ms: 0 };
/** Pi would give up on a longer silence, so the rest counts as the tools' time. */
const LONGEST_REPLY_MS = 240_000;
const [REREAD_TURNS, REREAD_TURN_MS] = [3, 4000];

/** Any other tool is replayed as `bash`, with a comment for its command. */
function callOf({ tool, args: size }: ReplyStep["calls"][number], seed: number): Call {
	const path = `packages/app/src/module_${seed % DISTINCT_FILES}.ts`;
	const shapes: Record<string, (text: string) => Call["args"]> = {
		read: (note) => ({ path, note }),
		write: (content) => ({ path, content }),
		edit: (newText) => ({ path, edits: [{ oldText: "x", newText }] }),
	};
	const shape = shapes[tool] ?? ((text: string) => ({ command: `#${text}` }));
	const padding = filler(Math.max(0, size - JSON.stringify(shape("")).length), seed).replaceAll("\n", " ");
	return { name: tool in shapes ? tool : "bash", args: shape(padding) };
}

function turnOf(step: ReplyStep, seed: number): Turn {
	const madeUp = (): Pick<Turn, "reply" | "outputs"> => ({
		reply: {
			text: filler(step.text, seed),
			thinking: filler(step.thinking, -seed),
			calls: step.calls.map((call, at) => callOf(call, seed * 101 + at)),
		},
		outputs: step.calls.map((call, at) => ({ text: filler(call.result, seed * 101 + at), isError: false })),
	});
	const { reply, outputs } = step.recorded ?? madeUp();
	const replyMs = Math.min(step.ms, LONGEST_REPLY_MS);
	const text = reply.text || (outputs.length > 0 ? "" : ".");
	return { reply: { ...reply, text }, outputs, replyMs, toolMs: (step.toolMs ?? 0) + step.ms - replyMs };
}

export function runsOf(steps: readonly Step[]): Run[] {
	const runs: Run[] = [];
	let said: string[] = [];
	let pauseMs = 0;
	for (const [at, step] of steps.entries()) {
		if (!isReply(step)) {
			said.push(step.said?.trim() || filler(Math.max(1, step.user), at));
			pauseMs += step.ms;
			continue;
		}
		const last = runs.at(-1)?.turns.at(-1);
		// The space keeps Pi from taking recorded text for a command.
		const typed = said.join("\n").replace(/^\//, " /");
		if (last?.outputs.length) Object.assign(last, { steering: typed || undefined, toolMs: last.toolMs + pauseMs });
		else runs.push({ prompt: typed || "continue", pauseMs: pauseMs + (last?.toolMs ?? 0), turns: [] });
		runs.at(-1)?.turns.push(turnOf(step, at));
		[said, pauseMs] = [[], 0];
	}
	const turns = runs.at(-1)?.turns;
	if (turns?.at(-1)?.outputs.length) turns.push(turnOf(CLOSING_REPLY, 0));
	return runs;
}

/** The turns that follow a compaction. They repeat the oldest of the calls that it removed, reads first, with made-up output. */
export function rereading(chars: number, removed: readonly Call[], round: number): Turn[] {
	const bySubject = new Map(
		removed.map((call) => [call.name === "read" ? call.args.path : JSON.stringify(call), call]),
	);
	const calls = [...bySubject.values()].sort((a, b) => Number(b.name === "read") - Number(a.name === "read"));
	return Array.from({ length: chars > 0 ? REREAD_TURNS : 0 }, (_, at) => {
		const { name = "read", args } = calls[at] ?? {};
		return {
			reply: {
				calls: [{ name, args: name === "read" ? { path: args?.path ?? "notes.md", offset: round } : { ...args } }],
			},
			outputs: [{ text: filler(Math.round(chars / REREAD_TURNS), round * REREAD_TURNS + at), isError: false }],
			replyMs: REREAD_TURN_MS,
			toolMs: 0,
		};
	});
}
