// A workload is a session's messages and times. A trace or a generated one has only their sizes.
import { readFileSync } from "node:fs";
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import { convertToLlm, parseSessionEntries, SessionManager } from "@earendil-works/pi-coding-agent";
import { CHARS_PER_TOKEN } from "../dev/model/server.ts";
import { seededRandom } from "../dev/model/text.ts";
import type { Reply } from "../dev/model/types.ts";
import { BranchView } from "../src/log/branch-view.ts";
import { History } from "../src/log/history.ts";
import { isFailedReply, promptTokens, toolCallsOf } from "../src/messages.ts";
import { isRecord, sum } from "../src/values.ts";
import { median } from "./stats.ts";

export interface Output {
	text: string;
	isError: boolean;
}

export interface UserStep {
	user: number;
	said?: string;
	ms: number;
}

export interface ReplyStep {
	text: number;
	thinking: number;
	calls: { tool: string; args: number; result: number }[];
	ms: number;
	toolMs?: number;
	recorded?: { reply: Reply; outputs: Output[] };
	/** What the provider really billed, where that is known. */
	input?: number;
	output?: number;
}

export type Step = UserStep | ReplyStep;

export function isReply(step: Step | undefined): step is ReplyStep {
	return step !== undefined && "calls" in step;
}

function isStep(line: unknown): line is Step {
	const hasSizes = (value: unknown, ...keys: string[]): boolean =>
		isRecord(value) && keys.every((key) => typeof value[key] === "number" && value[key] >= 0);
	if (!isRecord(line) || !Array.isArray(line.calls)) return hasSizes(line, "user", "ms");
	return hasSizes(line, "text", "thinking", "ms") && line.calls.every((call) => hasSizes(call, "args", "result"));
}

function fromTrace(lines: string[]): Step[] {
	return lines.flatMap((line, at) => {
		if (line.trim() === "") return [];
		try {
			const step: unknown = JSON.parse(line);
			if (isStep(step)) return step;
		} catch {
			// Reported below, with the line's number.
		}
		throw new Error(`line ${at + 1} is neither a Pi session's header nor a trace's message`);
	});
}

function replyStep(reply: AssistantMessage, ms: number): ReplyStep {
	const calls = toolCallsOf(reply).map((call) => ({ name: call.name, args: call.arguments }));
	const thinking = reply.content.map((block) => (block.type === "thinking" ? block.thinking : "")).join("");
	const text = contentText(reply.content);
	return {
		text: text.length,
		thinking: thinking.length,
		calls: calls.map(({ name, args }) => ({ tool: name, args: JSON.stringify(args).length, result: 0 })),
		ms,
		recorded: { reply: { text, thinking, calls }, outputs: calls.map(() => ({ text: "", isError: true })) },
		input: promptTokens(reply.usage),
		output: reply.usage?.output,
	};
}

/** Opens the session in memory, because opening the file would let Pi migrate and rewrite it. */
function fromSession(text: string): Step[] {
	const branch = SessionManager.inMemory(process.cwd(), undefined, parseSessionEntries(text)).getBranch();
	const damaged = branch.find(
		(entry, at) => (at === 0 && entry.parentId) || (entry.type === "message" && !entry.message),
	);
	if (damaged) throw new Error(`the session is damaged at or just before entry ${damaged.id}`);
	const times = new Map(
		branch.flatMap((entry) => (entry.type === "message" ? [[entry.id, Date.parse(entry.timestamp)]] : [])),
	);
	// The probe sends these to a model, so what was edited out or kept out of requests stays out.
	// The user has named the file, so it need not be one that we have compared with its requests.
	const messages = new History(BranchView.of(branch))
		.allMessages(0)
		.filter(({ id, message }) => times.has(id) && !isFailedReply(message))
		.flatMap((each) => convertToLlm([each.message]).map((message) => ({ message, at: times.get(each.id) ?? 0 })));
	const steps: Step[] = [];
	let last: { step: ReplyStep; callIds: string[] } | undefined;
	for (const [index, { message, at }] of messages.entries()) {
		const ms = Math.max(0, at - (messages[index - 1]?.at ?? at)) || 0;
		const text = contentText(message.content);
		if (message.role === "user") steps.push({ user: text.length, said: text, ms });
		if (message.role === "assistant") {
			last = { step: replyStep(message, ms), callIds: toolCallsOf(message).map((call) => call.id) };
			steps.push(last.step);
		}
		if (message.role !== "toolResult" || !last) continue;
		const call = last.callIds.indexOf(message.toolCallId);
		Object.assign(last.step.calls[call] ?? {}, { result: text.length });
		Object.assign(last.step.recorded?.outputs[call] ?? {}, { text, isError: message.isError });
		last.step.toolMs = (last.step.toolMs ?? 0) + ms;
	}
	return steps;
}

/** For a workload without usage. */
const TYPICAL_FRAMING_CHARS = 50;
const SHORT_RESULT_CHARS = 300;

/**
 * What a message costs besides its text, in characters. Between two replies the billed input grows by the first
 * one's output and by its result; where that is short, what its text does not explain is framing.
 */
export function framingOf(steps: readonly Step[]): number {
	const samples = steps.flatMap((step, at) => {
		const next = steps[at + 1];
		if (!isReply(step) || !isReply(next) || !step.input || !next.input || step.calls.length !== 1) return [];
		const chars = sum(step.calls, (call) => call.result);
		const added = next.input - step.input - (step.output ?? 0);
		return chars <= SHORT_RESULT_CHARS && added > 0 ? added * CHARS_PER_TOKEN - chars : [];
	});
	return samples.length >= 5 ? Math.max(0, Math.round(median(samples))) : TYPICAL_FRAMING_CHARS;
}

export function readWorkload(file: string): Step[] {
	const text = readFileSync(file, "utf8").replace(/^\uFEFF/, "");
	const lines = text.split("\n");
	const steps = /"type":\s*"session"/.test(lines[0] ?? "") ? fromSession(text) : fromTrace(lines);
	if (!steps.some(isReply)) throw new Error("it holds no model reply");
	return steps;
}

/** Coding work with mostly small steps and a few large ones. */
export function generatedWorkload(replies = 240): Step[] {
	const random = seededRandom(7);
	const skewed = (least: number, most: number): number => Math.round(least * (most / least) ** (random() ** 1.5));
	const steps: Step[] = [];
	for (let reply = 0; reply < replies; reply++) {
		const last = steps.at(-1);
		if (!last || (isReply(last) && last.calls.length === 0)) steps.push({ user: skewed(30, 1500), ms: 10_000 });
		const kind = reply === replies - 1 ? 1 : random();
		const call =
			(kind < 0.3 && { tool: "read", args: 60, result: skewed(1500, 45_000) }) ||
			(kind < 0.65 && { tool: "bash", args: skewed(40, 400), result: skewed(100, 12_000) }) ||
			(kind < 0.92 && { tool: "edit", args: skewed(300, 6000), result: 90 });
		const text = call ? skewed(20, 400) : skewed(400, 4000);
		steps.push({ text, thinking: 0, calls: call ? [call] : [], ms: 2500 + 6 * (text + (call ? call.args : 0)) });
	}
	return steps;
}
