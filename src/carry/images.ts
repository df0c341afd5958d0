// The images of the running request and of recent messages stay, in a message behind the summary. Every other image leaves a note.

import { pathsOf } from "../log/calls.ts";
import type { ImageRef } from "../log/records.ts";
import { imagesOf } from "../messages.ts";
import { plural, quotedLine } from "../text.ts";
import type { SplitHistory } from "./split-history.ts";
import type { UserInput } from "./user-inputs.ts";

export const IMAGE_TOKENS = 1400;
const MAX_IMAGES = 6;

/** The running request's go first, and of those the first ones, since they tend to define the task. */
export function imagesToKeep(
	{ replaced, refused }: SplitHistory,
	inputs: readonly UserInput[],
	budget: number,
): ImageRef[] {
	const wanted = [...inputs.filter(({ phase }) => phase), ...inputs.filter(({ isRecent }) => isRecent).reverse()];
	const messages = new Map(replaced.map((each) => [each.id, each]));
	const staying = [...new Set(wanted.map(({ id }) => id))]
		.flatMap((id) => (refused.has(id) ? [] : (messages.get(id) ?? [])))
		.flatMap(({ id, message }) => imagesOf(message).map((_, index) => ({ id, index })))
		.slice(0, Math.min(MAX_IMAGES, Math.floor(budget / IMAGE_TOKENS)));
	return replaced.flatMap(({ id }) => staying.filter((image) => image.id === id));
}

/** Newest first. */
export function imageNotes({ replaced, calls }: SplitHistory, staying: readonly ImageRef[]): string[] {
	const callAt = new Map(calls.map((call) => [call.id, call]));
	const notes = replaced.flatMap(({ id, message }) => {
		const count = imagesOf(message).length - staying.filter((image) => image.id === id).length;
		if (count === 0) return [];
		const call = callAt.get(id);
		const source = call
			? [call.name, ...pathsOf(call)].join(" ")
			: message.role === "user"
				? "the user"
				: "an extension";
		return `entry ${id}: ${plural(count, "image")} from ${quotedLine(source, 120)}`;
	});
	return notes.reverse();
}
