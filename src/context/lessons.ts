import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { RECALL_TOOL } from "../memory/recall/activation.ts";
import { modelOfReply } from "../messages.ts";
import { nameOf } from "../pi/models.ts";
import { withAlternatingRoles, withoutThinkingBefore } from "../providers/repair.ts";
import { isKnownToApply, type RuleName, ruleNamedIn } from "../providers/rules.ts";
import { carriedSectionsOf, compactionOf, lessonOf } from "../stored.ts";

/** A rule, or what a summary request has shown: the model passes over an instruction in a tool result, or the route is no use. */
export type LessonName = RuleName | "ignoresInTurn" | "noCachedRoute";

function changesPrefix(entry: SessionEntry): boolean {
	if (entry.type !== "message" || entry.message.role !== "system")
		return Boolean(compactionOf(entry) ?? carriedSectionsOf(entry));
	const { toolsAdded = [], toolsRemoved = [] } = entry.message;
	return [...toolsAdded, ...toolsRemoved].some((tool) => tool.name === RECALL_TOOL);
}

/** What the branch has shown about each model beyond the table of rules: by the agent's errors, and by stored lessons. */
export class Lessons {
	private readonly learned = new Set<string>();
	/** When the start of the prompt last changed, by our doing or by the provider's word. */
	private prefixChangedAt = 0;

	has(model: Model<Api>, name: LessonName): boolean {
		return this.learned.has(`${name} ${nameOf(model)}`);
	}

	applies(model: Model<Api>, rule: RuleName): boolean {
		return this.has(model, rule) || isKnownToApply(rule, model);
	}

	add(entry: SessionEntry): void {
		const lesson = lessonOf(entry);
		if (lesson) this.learned.add(`${lesson.lesson} ${lesson.model}`);
		const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
		const rule = reply?.errorMessage ? ruleNamedIn(reply.errorMessage) : undefined;
		if (reply && rule) this.learned.add(`${rule} ${modelOfReply(reply)}`);
		if (rule === "boundThinking" || changesPrefix(entry)) this.prefixChangedAt = Date.parse(entry.timestamp);
	}

	/** The messages in a form that this model takes. */
	repair(messages: AgentMessage[], model: Model<Api> | undefined): AgentMessage[] {
		if (!model) return messages;
		const signed = this.applies(model, "boundThinking")
			? withoutThinkingBefore(messages, this.prefixChangedAt)
			: messages;
		return this.applies(model, "alternatingRoles") ? withAlternatingRoles(signed) : signed;
	}
}
