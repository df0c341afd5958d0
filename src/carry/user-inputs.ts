// What the user and extensions said, which reply each follows, and which request is still running.
import { contentText } from "@earendil-works/pi-ai";
import { parseSkillBlock } from "@earendil-works/pi-coding-agent";
import { callInWords, callOf, callsBehind, plainText } from "../log/calls.ts";
import type { HistoryMessage } from "../log/history.ts";
import { PIN_MESSAGE } from "../log/records.ts";
import { imagesOf, isCompleteReply, isFailedReply, toolCallsOf } from "../messages.ts";
import { plural } from "../text.ts";
import { type Quote, tokensByBytes } from "./lines.ts";
import type { SplitHistory } from "./split-history.ts";

export interface UserInput extends Quote {
	id: string;
	/** The reply before it, or the question of its dialog. */
	asked?: { id: string; text: string };
	/** Each with its path on the first line. */
	attachments: string[];
	/** Absent where the run has ended. `stopped` holds only until the run that followed has ended too. */
	phase?: "stopped" | "running";
	/** The user has said little since, so the task may well be the one that it set. */
	isRecent?: boolean;
	/** For a message that steered a run: how long ago that was, and how the agent's next reply began. */
	steering?: { age: string; answer?: { id: string; text: string } };
	/** How the run was broken off, if this was its last input. */
	stop?: string;
	/** It stays in the context, so only what it answers has to be carried. */
	isKept?: boolean;
}

const STOPPED = "[The run was stopped here, before it finished.]";
const FAILED = "[The run broke off here, before it finished.]";
/** A message is recent until the user has sent this many more, and this much text. */
const RECENT = { messages: 2, tokens: 250 };
const ATTACHMENT = /^<file name="((?:\/|[A-Za-z]:\\)[^"\n]{1,1000})">/gm;
const WORD = /[\p{L}\p{N}]+/gu;
const END_OF_ATTACHMENT = "</file>\n";

/** Pi puts the files named with `@` into the message. One ends at its last closing tag, as it may hold some itself. */
function splitAttachments(sent: string): Pick<UserInput, "text" | "attachments"> {
	const starts = [...sent.matchAll(ATTACHMENT)];
	const attachments: string[] = [];
	let text = sent.slice(0, starts[0]?.index);
	for (const [at, { index, 0: tag, 1: path }] of starts.entries()) {
		const part = sent.slice(index, starts[at + 1]?.index);
		const end = `${part}\n`.lastIndexOf(END_OF_ATTACHMENT);
		if (end >= 0) attachments.push(`${path}\n${part.slice(tag.length, end).trim()}`);
		text += end < 0 ? part : `[attached: ${path}]\n${part.slice(end + END_OF_ATTACHMENT.length)}`;
	}
	return { text, attachments };
}

function userInputOf({ id, message, isFromExtension }: HistoryMessage): UserInput {
	const sent = "content" in message ? contentText(message.content) : "";
	const skill = parseSkillBlock(sent);
	const { text, attachments } = splitAttachments(
		skill ? `/skill:${skill.name} ${skill.userMessage ?? ""}`.trim() : sent,
	);
	const { length: images } = imagesOf(message);
	const tag = message.role === "user" && !isFromExtension ? "said" : "extension-said";
	return { id, tag, text: images > 0 ? `${text}\n[with ${plural(images, "image")}]`.trimStart() : text, attachments };
}

export function questionOf(title: string, args: string): string {
	return args.includes(title) ? args : `${title}\n${args}`;
}

/** A script may keep what it is told to itself, as with a password. So only the words that the model saw are left. */
function asFarAsShown(text: string, shown: string): string {
	// A script often prints JSON, whose escapes would join a letter to the next word.
	const words = new Set(`${shown} ${shown.replace(/\\[nrt]/g, " ")}`.match(WORD));
	const masked = text.replace(WORD, (word) => (words.has(word) ? word : "\0"));
	return masked.search(WORD) < 0 ? "" : masked.replace(/\0(?:[^\p{L}\p{N}]*\0)?/gu, "…");
}

/** Those of the calls behind this result that asked the user something. */
function dialogAnswersIn({ id, message, dialogTitle }: HistoryMessage, reply: HistoryMessage | undefined): UserInput[] {
	if (message.role !== "toolResult" || !reply) return [];
	if (dialogTitle === undefined && !message.nestedCalls) return [];
	const calls = callsBehind(message, reply.message);
	const [args, output] = [plainText(calls.at(-1)?.args), contentText(message.content)];
	return calls.flatMap(({ name, dialog, result }): UserInput[] => {
		// No request shows the title, which may repeat what was hidden in the arguments.
		const question = dialog
			? asFarAsShown(dialog.question, `${args} ${output}`)
			: questionOf(reply.isChanged ? "" : (dialogTitle ?? ""), args);
		const text = dialog ? asFarAsShown(dialog.answer, output) : result && dialogTitle !== undefined && output;
		// The dialog may have been that of a permission gate, so this says no more than we know.
		const asked = { id: reply.id, text: `(${name} ran with a dialog) ${question}`.trim() };
		return text ? [{ id, tag: "said-in-dialog", text, asked, attachments: [] }] : [];
	});
}

/** Extensions also add messages for context, mostly hidden ones. They are the request only where nothing else is. */
function requestAmong(opening: readonly HistoryMessage[]): HistoryMessage[] {
	const custom = opening.filter(({ message }) => message.role === "custom" && message.customType !== PIN_MESSAGE);
	const kinds = [
		opening.filter(({ message }) => message.role === "user"),
		custom.filter(({ message }) => message.role === "custom" && message.display),
		custom,
	];
	return kinds.find((kind) => kind.length > 0) ?? [];
}

/** It speaks of the replaced history alone, so that it stays true, and quotes nothing that is kept. */
function steeringOf(id: string, replaced: readonly HistoryMessage[]): UserInput["steering"] {
	const later = replaced.slice(replaced.findIndex((each) => each.id === id) + 1 || replaced.length);
	const replies = later.filter(({ message }) => message.role === "assistant" && !isFailedReply(message));
	const [next] = replies;
	if (next?.message.role !== "assistant") return undefined;
	const calls = toolCallsOf(next.message).map((call) => `(called ${callInWords(callOf(call))})`);
	const text = [contentText(next.message.content), ...calls].filter(Boolean).join("\n");
	const age = `[This came ${plural(replies.length, "turn")} before the end of the summarised history.]`;
	return { age, answer: text ? { id: next.id, text } : undefined };
}

function markRecent(inputs: readonly UserInput[]): void {
	let [messages, tokens] = [0, 0];
	for (const input of inputs.filter(({ tag }) => tag === "said").reverse()) {
		input.isRecent = messages < RECENT.messages || tokens < RECENT.tokens;
		messages++;
		tokens += tokensByBytes(input.text);
	}
}

/** Oldest first. A request lasts until the user's next one, so an extension that wakes the agent only adds to it. */
export function userInputsIn({ replaced, kept }: SplitHistory): UserInput[] {
	const inputs: UserInput[] = [];
	// The inputs from `openFrom` on belong to requests that no reply has finished, and those from `runningFrom` to the newest.
	let openFrom = 0;
	let runningFrom = 0;
	let reply: HistoryMessage | undefined;
	let since: HistoryMessage[] = [];
	const steered = new Set<string>();

	const takeInputs = (isEnd: boolean): void => {
		const stopReason = reply?.message.role === "assistant" ? reply.message.stopReason : undefined;
		const goesOn = reply && !isFailedReply(reply.message) && toolCallsOf(reply.message).length > 0;
		const isFinished = reply && !goesOn && isCompleteReply(reply.message);
		const messages = goesOn ? since.filter(({ message }) => message.role === "user") : requestAmong(since);
		const said = messages.map(userInputOf).filter(({ text }) => text.trim());
		const [first] = said;
		if (goesOn) for (const { id } of said) steered.add(id);
		const isByUser = said.some(({ tag }) => tag === "said");
		// A reply that failed with nothing after it may still be tried again.
		if (reply && !goesOn && !isFinished && (first || stopReason === "aborted")) {
			Object.assign(inputs.at(-1) ?? {}, { stop: stopReason === "aborted" ? STOPPED : FAILED });
			runningFrom = inputs.length;
		}
		if (isFinished) openFrom = runningFrom;
		if (isFinished && (isByUser || (isEnd && !first))) [openFrom, runningFrom] = [inputs.length, inputs.length];
		const text = reply?.message.role === "assistant" ? contentText(reply.message.content) : "";
		if (first && reply && !goesOn && text) first.asked = { id: reply.id, text };
		inputs.push(...since.flatMap((each) => dialogAnswersIn(each, reply)), ...said);
	};
	for (const each of [...replaced, ...kept]) {
		if (each.message.role === "assistant") {
			takeInputs(false);
			[reply, since] = [each, []];
		} else since.push(each);
	}
	takeInputs(true);
	markRecent(inputs);
	const keptIds = new Set(kept.map(({ id }) => id));
	const phaseAt = (at: number): UserInput["phase"] =>
		at >= runningFrom ? "running" : at >= openFrom ? "stopped" : undefined;
	return inputs
		.map((each, at) => ({ ...each, phase: phaseAt(at), isKept: keptIds.has(each.id) }))
		.map((each) => (each.phase && steered.has(each.id) ? { ...each, steering: steeringOf(each.id, replaced) } : each))
		.filter(({ isKept, asked }) => !isKept || (asked && !keptIds.has(asked.id)));
}
