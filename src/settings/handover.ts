// A fork loads the extension anew, so the settings chosen by command are passed to it through a global.
import { NAME } from "../stored.ts";
import type { Choices } from "./overrides.ts";

const FORK_CHOICES_KEY = Symbol.for(`${NAME}:forks`);

/** By the fork's session file, which a session in memory lacks. */
function choicesByFork(): Map<string | undefined, Choices> {
	const holder = globalThis as { [FORK_CHOICES_KEY]?: Map<string | undefined, Choices> };
	holder[FORK_CHOICES_KEY] ??= new Map();
	return holder[FORK_CHOICES_KEY];
}

export function leaveForFork(sessionFile: string | undefined, choices: Choices): void {
	choicesByFork().set(sessionFile, choices);
}

export function takeOverInFork(sessionFile: string | undefined): Choices | undefined {
	const choices = choicesByFork().get(sessionFile);
	choicesByFork().delete(sessionFile);
	return choices;
}
