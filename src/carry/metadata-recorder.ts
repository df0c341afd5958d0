// What only a live session shows of a message: who wrote it, whether it answers a dialog, and what its script called.
// Each is stored as a record in front of the message, so that the sections can be rebuilt from the branch alone.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText, type ToolResultMessage } from "@earendil-works/pi-ai";
import type {
	InputEvent,
	ToolCallEvent,
	ToolExecutionEndEvent,
	ToolExecutionStartEvent,
	UIPromptStartEvent,
} from "@earendil-works/pi-coding-agent";
import { briefArgument, plainText } from "../log/calls.ts";
import type { NestedCall } from "../log/records.ts";
import type { Host } from "../pi/host.ts";
import { oneLine } from "../text.ts";
import { mapStrings } from "../values.ts";
import { isTodoTool } from "./todo-list.ts";
import { questionOf } from "./user-inputs.ts";

type Input = Pick<InputEvent, "text" | "source">;

/** Pi stores `sendUserMessage` text as an ordinary user message. Only the `input` event tells who wrote it. */
export class Authorship {
	private waiting: Input[] = [];

	noteInput({ text, source }: Input): void {
		this.waiting.push({ text, source });
	}

	/** In doubt the answer is no: it is better to carry an extension's words than to lose the user's. */
	isFromExtension(messageText: string): boolean {
		const exact = this.waiting.findIndex(({ text }) => text === messageText);
		if (exact >= 0) return this.waiting.splice(exact, 1)[0]?.source === "extension";
		// The text was expanded or transformed on the way, so any waiting input may be its source.
		const isExtensionsOnly = this.waiting.length > 0 && this.waiting.every(({ source }) => source === "extension");
		const likeliest = this.waiting.findIndex(({ source }) => isExtensionsOnly || source !== "extension");
		this.waiting.splice(likeliest, 1);
		return isExtensionsOnly;
	}

	/** Inputs that another extension handled, or that Esc took off the queue, never become messages. */
	forgetQueued(): void {
		this.waiting = [];
	}
}

type Opened = Pick<UIPromptStartEvent, "kind" | "title">;

/** A tool may ask for confirmation and then return its real output. A result longer than this is taken for that. */
const MAX_CHOICE_RESULT_CHARS = 600;
const MAX_TITLE_CHARS = 500;

/** Tells the tool calls that asked the user something, by Pi's dialog events. */
class Dialogs {
	/** Calls that a permission gate may still be asking about, and calls that are running and could open a dialog. */
	private readonly awaitingPermission = new Set<string>();
	private readonly running = new Map<string, unknown>();
	/** Pi does not say which call opened a dialog. We take one whose arguments hold its title, else the first to end. */
	private unclaimed: (Opened & { calls: Set<string>; isOpen: boolean })[] = [];
	private readonly claimed = new Map<string, Opened[]>();

	callAnnounced(id: string): void {
		this.awaitingPermission.add(id);
	}

	callAllowed(id: string, args: unknown, mayAsk: boolean): void {
		this.awaitingPermission.delete(id);
		if (mayAsk) this.running.set(id, args);
	}

	/** A dialog that opens while a call awaits permission belongs to a permission gate, and is ignored. */
	opened({ kind, title }: Opened): void {
		if (this.awaitingPermission.size > 0 || this.running.size === 0) return;
		const all = [...this.running.keys()];
		const named = all.filter((id) => title && plainText(this.running.get(id)).includes(title));
		this.unclaimed.push({ kind, title, calls: new Set(named.length > 0 ? named : all), isOpen: true });
	}

	closed(): void {
		for (const dialog of this.unclaimed) dialog.isOpen = false;
	}

	callEnded(id: string): void {
		this.awaitingPermission.delete(id);
		this.running.delete(id);
		const own = this.unclaimed.filter(({ calls, isOpen }) => !isOpen && calls.has(id));
		if (own.length > 0) this.claimed.set(id, own);
		this.unclaimed = this.running.size > 0 ? this.unclaimed.filter((dialog) => !own.includes(dialog)) : [];
	}

	/** The dialog's title, if this result is the user's answer. */
	titleAnsweredBy(id: string, output: string, isError: boolean): string | undefined {
		const dialogs = this.claimed.get(id);
		this.claimed.delete(id);
		if (!dialogs || isError) return undefined;
		const isChoice = dialogs.every(({ kind }) => kind === "confirm" || kind === "select");
		if (isChoice && output.length > MAX_CHOICE_RESULT_CHARS) return undefined;
		return oneLine(dialogs.map((dialog) => dialog.title ?? "").join(" "), MAX_TITLE_CHARS);
	}
}

const MAX_ARGUMENT_CHARS = 500;

/** Pi keeps no result of a script's call, and no arguments past a size. This keeps what the sections need of them. */
class ScriptCalls {
	/** In the order of their start, by the call of the agent's that they go back to. */
	private readonly byScript = new Map<string, NestedCall[]>();
	private readonly running = new Map<string, { script: string; call: NestedCall }>();

	started({ toolCallId, parentToolCallId, toolName, args }: ToolExecutionStartEvent): void {
		if (!parentToolCallId) return;
		const script = this.running.get(parentToolCallId)?.script ?? parentToolCallId;
		const brief = mapStrings(args, (text) => briefArgument(text, MAX_ARGUMENT_CHARS));
		const call: NestedCall = { name: toolName, status: "unfinished", arguments: brief };
		this.running.set(toolCallId, { script, call });
		if (!this.byScript.get(script)?.push(call)) this.byScript.set(script, [call]);
	}

	ended({ toolCallId, isError, result }: ToolExecutionEndEvent, dialogs: Dialogs): void {
		const { call } = this.running.get(toolCallId) ?? {};
		if (!call) return;
		this.running.delete(toolCallId);
		call.status = isError ? "error" : "ok";
		if (isTodoTool(call.name)) call.details = mapStrings(result?.details);
		const answer = contentText(result?.content ?? []);
		const title = dialogs.titleAnsweredBy(toolCallId, answer, isError);
		if (title !== undefined) call.dialog = { question: questionOf(title, plainText(call.arguments)), answer };
	}

	/** The calls behind this result, unless Pi's list says as much. */
	take({ toolCallId, nestedCalls }: ToolResultMessage): NestedCall[] | undefined {
		const calls = this.byScript.get(toolCallId);
		this.byScript.delete(toolCallId);
		return !nestedCalls?.complete || calls?.some(({ details, dialog }) => details || dialog) ? calls : undefined;
	}
}

export class MetadataRecorder {
	readonly authorship = new Authorship();
	readonly dialogs = new Dialogs();
	private readonly scripts = new ScriptCalls();
	private readonly host: Host;

	constructor(host: Host) {
		this.host = host;
	}

	callStarted(event: ToolExecutionStartEvent): void {
		this.dialogs.callAnnounced(event.toolCallId);
		this.scripts.started(event);
	}

	callEnded(event: ToolExecutionEndEvent): void {
		this.dialogs.callEnded(event.toolCallId);
		this.scripts.ended(event, this.dialogs);
	}

	/** Pi's own tools ask nothing, so a dialog during one is somebody else's. */
	callAllowed({ toolCallId, toolName, input }: ToolCallEvent): void {
		const tool = this.host.pi.getAllTools().find(({ name }) => name === toolName);
		this.dialogs.callAllowed(toolCallId, input, tool?.sourceInfo.source !== "builtin");
	}

	/** Pi stores the message just after these records. */
	recordFor(message: AgentMessage): void {
		if (message.role === "user" && this.authorship.isFromExtension(contentText(message.content)))
			this.host.file.append("extension-text", { messageTimestamp: message.timestamp });
		if (message.role !== "toolResult") return;
		const { toolCallId, content, isError, timestamp: messageTimestamp } = message;
		const title = this.dialogs.titleAnsweredBy(toolCallId, contentText(content), isError);
		if (title !== undefined) this.host.file.append("dialog", { toolCallId, messageTimestamp, title });
		const calls = this.scripts.take(message);
		if (calls) this.host.file.append("calls", { messageTimestamp, calls });
	}
}
