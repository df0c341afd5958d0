// One message of the earlier chat as components: Pi's own for prompts and answers, and a line for each call.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText, type ToolResultMessage } from "@earendil-works/pi-ai";
import {
	AssistantMessageComponent,
	BranchSummaryMessageComponent,
	CustomMessageComponent,
	getMarkdownTheme,
	type MessageRenderer,
	parseSkillBlock,
	SkillInvocationMessageComponent,
	type Theme,
	UserMessageComponent,
} from "@earendil-works/pi-coding-agent";
import { type Component, type MarkdownTheme, Spacer, Text, TruncatedText } from "@earendil-works/pi-tui";
import type { PinChange } from "../../carry/pins.ts";
import { callsBehind, callsInWords } from "../../log/calls.ts";
import { PIN_MESSAGE } from "../../log/records.ts";
import { mapStrings } from "../../providers/sent-text.ts";
import { oneLine, printable } from "../../text.ts";

/** The settings of Pi's that change how a message looks. */
export interface Look {
	hidesThinking: boolean;
	padding: number;
	codeBlockIndent: string | undefined;
	isExpanded: boolean;
}

/** As many as Pi shows of a `!` command. */
const SHELL_LINES = 20;
const MAX_CALL_CHARS = 300;

/** Shows a pin as the user typed it, without the wording meant for the model. */
export const renderPin: MessageRenderer<PinChange> = ({ details }, _options, theme) => {
	if (typeof details?.text !== "string") return undefined;
	const label = details.action === "pin" ? theme.fg("accent", "Pinned:") : theme.fg("muted", "Unpinned:");
	return new Text(`${label} ${printable(details.text)}`, 1, 0);
};

function spaced(component: Component & { setExpanded?(isExpanded: boolean): void }, look: Look): Component[] {
	component.setExpanded?.(look.isExpanded);
	return [new Spacer(1), component];
}

function promptOf(text: string, markdown: MarkdownTheme, look: Look): Component[] {
	const skill = parseSkillBlock(text);
	const typed = skill ? skill.userMessage : text;
	return [
		...(skill ? spaced(new SkillInvocationMessageComponent(skill, markdown, look.padding), look) : []),
		...(typed ? spaced(new UserMessageComponent(typed, markdown, look.padding), look) : []),
	];
}

/** Empty for what Pi does not show. A tool's result is drawn by `callLine`. */
export function componentsOf(stored: AgentMessage, look: Look, theme: Theme): Component[] {
	const markdown = { ...getMarkdownTheme(), codeBlockIndent: look.codeBlockIndent };
	const message = mapStrings(stored, printable);
	switch (message.role) {
		case "user":
			return promptOf(contentText(message.content), markdown, look);
		case "assistant":
			return [new AssistantMessageComponent(message, look.hidesThinking, markdown, undefined, look.padding)];
		case "custom": {
			const renderer = message.customType === PIN_MESSAGE ? (renderPin as MessageRenderer) : undefined;
			return message.display ? [new CustomMessageComponent(message, renderer, markdown, look.padding)] : [];
		}
		case "bashExecution": {
			const output = message.output
				.trimEnd()
				.split("\n")
				.slice(look.isExpanded ? 0 : -SHELL_LINES)
				.join("\n");
			const text = `${theme.fg("bashMode", `$ ${message.command}`)}\n${theme.fg("muted", output)}`;
			return spaced(new Text(text, look.padding, 0), look);
		}
		case "branchSummary":
			return spaced(new BranchSummaryMessageComponent(message, markdown, look.padding), look);
		default:
			return [];
	}
}

export function callLine(
	result: ToolResultMessage,
	reply: AgentMessage | undefined,
	look: Look,
	theme: Theme,
): Component {
	const words = oneLine(callsInWords(callsBehind(result, reply)), MAX_CALL_CHARS);
	const mark = result.isError ? theme.fg("error", "✗") : theme.fg("dim", "·");
	return new TruncatedText(`${mark} ${theme.fg("muted", words)}`, look.padding);
}
