// Other extensions change requests and leave the session as it is: a redactor hides a key, a pruner drops a result.
// We never ask why. Old text that we bring back is quoted as the last request showed it, and this file works that out.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { imagesOf, messageKey } from "../messages.ts";
import { plainText } from "./calls.ts";
import type { MessageChange, SentFields } from "./records.ts";

/** All that can be quoted of a message. Thinking never is. */
function fieldsOf(message: AgentMessage): SentFields {
	if (message.role === "bashExecution") return { command: message.command, output: message.output };
	if ("summary" in message) return { summary: message.summary };
	if (typeof message.content === "string") return { content: [{ type: "text", text: message.content }] };
	const content = (message.content ?? []).flatMap((block): NonNullable<SentFields["content"]> => {
		if (block.type === "text") return [{ type: "text", text: block.text }];
		return block.type === "toolCall"
			? [{ type: "toolCall", id: block.id, name: block.name, arguments: block.arguments }]
			: [];
	});
	return { content };
}

function quotableTexts(message: AgentMessage): string[] {
	const { content, ...texts } = fieldsOf(message);
	return (
		content?.map((block) => (block.type === "text" ? block.text : plainText(block.arguments))) ?? Object.values(texts)
	);
}

/** A handler that only adds to a message, such as a number or a tag, has still shown all of it. */
function showsText(version: AgentMessage, message: AgentMessage): boolean {
	const shown = quotableTexts(version);
	return quotableTexts(message).every((text) => shown.some((each) => each.includes(text)));
}

/** For each of the messages that the handlers were given, what they returned for it, if anything. */
export function versionsOf(
	given: readonly AgentMessage[],
	sent: readonly AgentMessage[],
): (AgentMessage | undefined)[] {
	const [givenByKey, sentByKey] = [Map.groupBy(given, messageKey), Map.groupBy(sent, messageKey)];
	return given.map((message) => {
		const [twins = [], copies = []] = [givenByKey, sentByKey].map((byKey) => byKey.get(messageKey(message)));
		if (twins.length === 1 && copies.length === 1) return copies[0];
		// A handler may have built the message anew, or merged it into another.
		const whole = (copies.length > 0 ? copies : sent).find(
			(each) => each.role !== "system" && showsText(each, message),
		);
		return whole ?? (twins.length === copies.length ? copies[twins.indexOf(message)] : undefined);
	});
}

/** How the version falls short of the message. `fields` is `null` if it was left out, and empty if its text is whole. */
export function changeIn(message: AgentMessage, version: AgentMessage | undefined): MessageChange {
	if (!version) return { fields: null, hasImages: false };
	const images = imagesOf(version);
	return {
		fields: showsText(version, message) ? {} : fieldsOf(version),
		hasImages: imagesOf(message).every(({ data }) => images.some((each) => each.data === data)),
	};
}

export const NO_CHANGE: MessageChange = { fields: {}, hasImages: true };

export function changesText({ fields }: MessageChange): boolean {
	return !fields || Object.keys(fields).length > 0;
}

/** The message with that change. `undefined` if it was left out. */
export function asSent(message: AgentMessage, change: MessageChange | undefined): AgentMessage | undefined {
	if (!change) return message;
	if (!change.fields) return undefined;
	const fields = { ...fieldsOf(message), ...change.fields };
	const content = fields.content && { content: [...fields.content, ...(change.hasImages ? imagesOf(message) : [])] };
	return { ...message, ...fields, ...content } as AgentMessage;
}
