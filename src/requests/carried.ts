// What we add to a summary goes into the request before any other extension's handler, so that a redactor sees it too.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText } from "@earendil-works/pi-ai";
import { type Context, IMAGES_MESSAGE } from "../log/context.ts";
import { NAME } from "../log/records.ts";
import { inSummary, sectionsOf, withoutSections, withSections } from "../log/tags.ts";
import type { Handlers } from "../pi/seam.ts";

const SECTIONS_MESSAGE = `${NAME}:sections`;

/** Gives the summary its carried sections and images. The list and its messages are Pi's own, and must stay as they are. */
export function withCarried(messages: AgentMessage[], { carried, images }: Context): AgentMessage[] {
	const at = messages.findIndex((message) => message.role === "compactionSummary");
	const message = messages[at];
	if (message?.role !== "compactionSummary") return messages;
	const summary = carried?.sections ? withSections(message.summary, carried.sections) : message.summary;
	// Pi sizes `max_tokens` by the last reply's usage, unless an earlier message is newer than that reply.
	const timestamp = Math.max(message.timestamp, carried?.timestamp ?? 0);
	return messages.toSpliced(at, 1, { ...message, summary, timestamp }, ...(images ? [images] : []));
}

/** The summary with its sections, and the images, as these messages have them. */
export function carriedIn(messages: readonly AgentMessage[]): unknown[] {
	return messages.flatMap((message): unknown[] => {
		if (message.role === "compactionSummary") return [message.summary];
		return message.role === "custom" && message.customType === IMAGES_MESSAGE ? [message.content] : [];
	});
}

function isCopy(message: AgentMessage): message is AgentMessage & { role: "custom" } {
	return message.role === "custom" && message.customType === SECTIONS_MESSAGE;
}

/**
 * Most redactors read only a message's `content`, which a summary lacks. So the handlers also get the sections as an
 * ordinary message. What they change in that is put into the summary, as strict templates refuse two user messages in a
 * row. If they drop it, the summary still has its sections.
 */
export async function runWithSectionsShown(
	messages: AgentMessage[],
	run: Handlers<AgentMessage[]>,
): Promise<AgentMessage[]> {
	const at = messages.findIndex((message) => message.role === "compactionSummary");
	const summary = messages[at];
	const text = summary?.role === "compactionSummary" ? sectionsOf(summary.summary) : "";
	if (!summary || !text) return run(messages);
	const { timestamp } = summary;
	const content = [{ type: "text" as const, text }];
	const copy: AgentMessage = { role: "custom", customType: SECTIONS_MESSAGE, content, display: false, timestamp };
	const passed = await run(messages.toSpliced(at + 1, 0, copy));
	const changed = contentText(passed.find(isCopy)?.content ?? text);
	return passed.flatMap((message) => {
		if (isCopy(message)) return [];
		if (message.role !== "compactionSummary" || changed === text) return message;
		const [before, sections] = [message.summary, inSummary(changed)];
		const summary = before.includes(text)
			? before.replace(text, () => sections)
			: `${withoutSections(before)}\n\n${sections}`;
		return { ...message, summary };
	});
}
