// A fork loads the extension anew, and may start from before the user's choices were made. So they wait in the process.
import { NAME } from "../stored.ts";
import type { Choices } from "./overrides.ts";

const SHELF = Symbol.for(`${NAME}:forks`);

/** By the fork's session file, which a session in memory lacks. */
function shelf(): Map<string | undefined, Choices> {
	const holder = globalThis as { [SHELF]?: Map<string | undefined, Choices> };
	holder[SHELF] ??= new Map();
	return holder[SHELF];
}

export function leaveForFork(sessionFile: string | undefined, choices: Choices): void {
	shelf().set(sessionFile, choices);
}

export function takeOverInFork(sessionFile: string | undefined): Choices | undefined {
	const choices = shelf().get(sessionFile);
	shelf().delete(sessionFile);
	return choices;
}
