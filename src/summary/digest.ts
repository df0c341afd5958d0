// A stand-in for a summary that needs no model: the notes so far, and a log of what the agent said and did since.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import { callInWords, callsBehind } from "../log/calls.ts";
import { withoutSections } from "../log/tags.ts";
import { isFailedReply } from "../messages.ts";
import { plural, quotedLine, slice } from "../text.ts";
import type { SummaryRequest } from "./summariser.ts";

const MAX_WORDS_CHARS = 1000;
const MAX_SUBJECT_CHARS = 160;
/** Earlier notes are cut only if they take more than this share of the room, or this multiple of the usual length. */
const MAX_NOTES_SHARE = 2 / 3;
const MAX_NOTES_FACTOR = 2;
const OPENING =
	"This is a digest made by a program, since no model wrote a summary. It lists what happened, and leaves out all tool output and the contents of edits.";

/** Oldest first. */
function logOf(messages: readonly AgentMessage[]): string[] {
	let reply: AgentMessage | undefined;
	return messages.flatMap((message) => {
		if (message.role === "user") return `User: ${quotedLine(contentText(message.content), MAX_SUBJECT_CHARS)}`;
		if (message.role === "assistant" && !isFailedReply(message)) {
			reply = message;
			const words = quotedLine(contentText(message.content), MAX_WORDS_CHARS);
			return words ? `You said: ${words}` : [];
		}
		const calls = message.role === "toolResult" ? callsBehind(message, reply) : [];
		return calls.map((call) => `${quotedLine(callInWords(call), MAX_SUBJECT_CHARS)} (${call.isOk ? "ok" : "failed"})`);
	});
}

/** The log gets the room that new notes would have had. */
export function digestOf({ transcript, notesChars, maxChars }: SummaryRequest): string {
	const { messages, previousSummary = "", corrections } = transcript;
	const whole = withoutSections(previousSummary);
	const notes = slice(whole, 0, Math.floor(Math.min(maxChars * MAX_NOTES_SHARE, notesChars * MAX_NOTES_FACTOR)));
	const cutOff = corrections.filter((line) => whole.includes(line) && !notes.includes(line));
	const log = logOf(messages).reverse();
	let room = Math.min(notesChars, maxChars - notes.length) - OPENING.length;
	const lines: string[] = [];
	for (const line of log) {
		room -= `- ${line}\n`.length;
		if (room < 0) break;
		lines.push(`- ${line}`);
	}
	if (lines.length < log.length) lines.push(`[${plural(log.length - lines.length, "older line")} left out]`);
	return [
		OPENING,
		notes && `# The notes from before the log\n${notes}${notes === whole ? "" : "\n[the rest is left out]"}`,
		cutOff.length > 0 && `# The user's corrections\n${cutOff.join("\n")}`,
		`# Log, newest first\n${lines.join("\n")}`,
	]
		.filter(Boolean)
		.join("\n\n");
}
