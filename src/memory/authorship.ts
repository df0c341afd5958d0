// Pi stores `sendUserMessage` text as an ordinary user message. Only the `input` event tells who wrote it.
import { contentText, type UserMessage } from "@earendil-works/pi-ai";
import type { InputEvent } from "@earendil-works/pi-coding-agent";
import { type ExtensionTextMark, FORMAT_VERSION } from "../stored.ts";

type Input = Pick<InputEvent, "text" | "source" | "streamingBehavior">;

/** Matches each user message to the input that it came from. */
export class Authorship {
	private waiting: Input[] = [];

	noteInput({ text, source, streamingBehavior }: Input): void {
		this.waiting.push({ text, source, streamingBehavior });
	}

	/** The mark to store in front of the message, if an extension sent it. */
	markFor({ content, timestamp }: UserMessage): ExtensionTextMark | undefined {
		return this.isFromExtension(contentText(content))
			? { version: FORMAT_VERSION, messageTimestamp: timestamp }
			: undefined;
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
