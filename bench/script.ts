// Turns a workload's sizes into prompts and replies of those sizes.
import { filler } from "../dev/model/text.ts";
import type { Call, Reply } from "../dev/model/types.ts";
import { isReply, type ReplyStep, type Step } from "./workload.ts";

export interface Turn {
	step: ReplyStep;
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

export function runsOf(steps: readonly Step[]): Run[] {
	const runs: Run[] = [];
	let said: string[] = [];
	let pauseMs = 0;
	for (const [at, step] of steps.entries()) {
		if (!isReply(step)) {
			said.push(filler(Math.max(1, step.user), at));
			pauseMs += step.ms;
			continue;
		}
		const last = runs.at(-1)?.turns.at(-1);
		if (last?.step.calls.length) last.steering = said.join("\n") || undefined;
		else runs.push({ prompt: said.join("\n") || "continue", pauseMs, turns: [] });
		runs.at(-1)?.turns.push({ step });
		[said, pauseMs] = [[], 0];
	}
	const turns = runs.at(-1)?.turns;
	if (turns?.at(-1)?.step.calls.length) turns.push({ step: CLOSING_REPLY });
	return runs;
}

/** Any other tool is replayed as `bash`, with a comment for its command. */
function callOf({ tool, args: size, result }: ReplyStep["calls"][number], seed: number): Call {
	const path = `packages/app/src/module_${seed % DISTINCT_FILES}.ts`;
	const shapes: Record<string, (text: string) => Call["args"]> = {
		read: (note) => ({ path, note }),
		write: (content) => ({ path, content }),
		edit: (newText) => ({ path, edits: [{ oldText: "x", newText }] }),
	};
	const shape = shapes[tool] ?? ((text: string) => ({ command: `#${text}` }));
	const padding = filler(Math.max(0, size - JSON.stringify(shape("")).length), seed).replaceAll("\n", " ");
	return { id: `call_${seed}_${result}`, name: tool in shapes ? tool : "bash", args: shape(padding) };
}

export function replyOf(step: ReplyStep, turn: number): Reply {
	return {
		text: filler(step.calls.length > 0 ? step.text : Math.max(1, step.text), turn),
		thinking: filler(step.thinking, -turn),
		calls: step.calls.map((call, at) => callOf(call, turn * 101 + at)),
	};
}
