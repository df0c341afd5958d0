// Whether an answer may replace history.
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import { withoutSections } from "../memory/sections.ts";
import { toolCallsOf } from "../messages.ts";
import { ProviderError } from "../providers/errors.ts";
import { oneLine } from "../text.ts";

const HEADING = /^ {0,3}(?:#{1,4} .*|\*\*[^*\n]{1,40}\*\*:?\s*|(?:Goal|Progress|Next Steps|Critical Context):)$/gim;
const REFUSAL =
	/^\W*(?:(?:I(?:'|’| a)m )?sorry|I apologi[sz]e|unfortunately|as an AI|I(?: can(?:'|’|no)t| won['’]t| will not| must decline|(?:'|’| a)m (?:unable|not able|afraid)))\b/i;
const LEAST_PROSE_CHARS = 400;

/** The text of a complete reply. Throws on anything else. */
export function textOf(reply: AssistantMessage): string {
	if (reply.stopReason === "length") throw new Error("it was cut short at the output limit");
	if (reply.stopReason === "toolUse" || (reply.stopReason === "stop" && toolCallsOf(reply).length > 0)) {
		throw new Error("the model called a tool instead");
	}
	if (reply.stopReason !== "stop")
		throw new ProviderError(reply.errorMessage || `the request ended as "${reply.stopReason}"`);
	return contentText(reply.content);
}

/**
 * Returns the summary, or throws. A summary has headings and a refusal, in any language, has none.
 * Long prose passes with `allowProse`, for small models that ignore the format. In the middle of a task
 * prose is more likely the task's next step.
 */
export function checkedSummary(answer: string, allowProse: boolean): string {
	const text = withoutSections(answer);
	const body = text.replace(HEADING, "").trim();
	if (!/[\p{L}\p{N}]/u.test(body)) throw new Error("it came back empty");
	const headings = text.match(HEADING)?.length ?? 0;
	if (headings < 2 && REFUSAL.test(body)) throw new Error(`the model refused ("${oneLine(body, 80)}")`);
	const isSummary = allowProse ? headings > 0 || body.length >= LEAST_PROSE_CHARS : headings > 1;
	if (!isSummary) throw new Error(`the answer is no summary ("${oneLine(body, 80)}")`);
	return text;
}
