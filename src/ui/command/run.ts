import { isSlipFor, nearestKey } from "../../settings/names.ts";
import { readOverrides } from "../../settings/overrides.ts";
import { MAX_INSTRUCTION_CHARS } from "../../settings/schema.ts";
import { COMMAND } from "../../settings/source.ts";
import { oneLine, plural } from "../../text.ts";
import { showStatus } from "../report/show.ts";
import { saveChoices } from "../settings/save.ts";
import { advise } from "./advise.ts";
import type { Controls } from "./controls.ts";
import { listPins, pin, unpin } from "./pins.ts";
import { recallForUser } from "./recall.ts";
import { choose, openSettings, reset, toggle } from "./settings.ts";
import { editSummary, showSummary, undo } from "./summary.ts";
import { GUESSES, takesOperand, USAGE, WORDS } from "./usage.ts";

type Action = (controls: Controls, rest: string) => void | Promise<void>;

async function compactNow(controls: Controls, instructions: string): Promise<void> {
	if (instructions.length <= MAX_INSTRUCTION_CHARS) return controls.compactNow(instructions);
	const limit = `Instructions hold at most ${plural(MAX_INSTRUCTION_CHARS, "character")}, and these have ${instructions.length}.`;
	controls.host.notices.warn(`Nothing was compacted. ${limit}`);
}

const ACTIONS = new Map<string, Action>([
	["", toggle],
	["status", showStatus],
	["advise", advise],
	["summary", showSummary],
	["edit", editSummary],
	["undo", undo],
	["now", compactNow],
	["settings", openSettings],
	["save", saveChoices],
	["reset", reset],
	["pin", (controls, text) => (text.toLowerCase() === "list" ? listPins(controls) : pin(controls, text))],
	["pins", listPins],
	["unpin", unpin],
	["recall", recallForUser],
	["help", ({ host }) => host.notices.answer(USAGE)],
]);

function adviceOn(word: string): string {
	if (/^[-+.,]?\d/.test(word)) return "A trigger is a share such as 60%, or at least 1,000 tokens such as 120k.";
	const nearest = nearestKey(word, [...WORDS, ...Object.keys(GUESSES)]) ?? "help";
	const guess = isSlipFor(word, nearest) ? `Did you mean /${COMMAND} ${GUESSES[nearest] ?? nearest}? ` : "";
	return `${guess}For the whole list, type /${COMMAND} help.`;
}

export async function runCommand(controls: Controls, args: string): Promise<void> {
	const line = args.trim();
	const [typed = ""] = line.split(/\s/, 1);
	const [word, rest] = [typed.toLowerCase(), line.slice(typed.length).trim()];
	const [choices, action] = [readOverrides(line), ACTIONS.get(word)];
	if (choices) await choose(controls, choices);
	else if (action && (!rest || takesOperand(word))) await action(controls, rest);
	else controls.host.notices.warn(`"${oneLine(line, 60)}" is not something that /${COMMAND} knows. ${adviceOn(word)}`);
}
