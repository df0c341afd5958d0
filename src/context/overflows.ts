import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { isFailedReply, modelOfReply, promptTokens } from "../messages.ts";
import { failureKindOf, windowNamedIn } from "../providers/errors.ts";
import { lessonOf } from "../stored.ts";

/** The lesson that marks the next selection of the same model as ours, made to have Pi compact. */
export const OWN_SELECTION = "ownSelection";

/** What the branch's overflow errors tell about each model's real window. */
export class Overflows {
	/** The newest request did not fit, and nothing has been done about it. */
	isPending = false;
	private readonly windows = new Map<string, number>();
	private selected: string | undefined;
	private isOwnSelectionNext = false;

	windowOf(model: string): number {
		return this.windows.get(model) ?? Infinity;
	}

	add(entry: SessionEntry): void {
		if (lessonOf(entry)?.lesson === OWN_SELECTION) this.isOwnSelectionNext = true;
		if (entry.type === "model_change") {
			const model = `${entry.provider}/${entry.modelId}`;
			// Selecting the same model again is how the user says that its server has changed.
			if (model === this.selected && !this.isOwnSelectionNext) this.windows.delete(model);
			if (model === this.selected) this.isOwnSelectionNext = false;
			this.selected = model;
			this.isPending = false;
		}
		if (entry.type !== "message" || entry.message.role !== "assistant") return;
		const { message } = entry;
		const model = modelOfReply(message);
		if (!isFailedReply(message)) {
			this.isPending = false;
			if (promptTokens(message.usage) > this.windowOf(model)) this.windows.delete(model);
		} else if (failureKindOf(message.errorMessage ?? "") === "overflow") {
			this.isPending = true;
			this.windows.set(model, windowNamedIn(message.errorMessage ?? "") ?? this.windowOf(model));
		}
	}

	countCompaction(): void {
		this.isPending = false;
	}
}
