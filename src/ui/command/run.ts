import { recall, recalledForUser } from "../../memory/recall/recall.ts";
import { COMMAND, OFF, ON, readOverrides } from "../../settings/overrides.ts";
import { MOST_INSTRUCTION_CHARS, type Settings } from "../../settings/schema.ts";
import { errorText, formatTokens, oneLine, plural } from "../../text.ts";
import { showStatus } from "../report/show.ts";
import type { Controls } from "./controls.ts";
import { listPins, pin, unpin } from "./pins.ts";
import { USAGE } from "./usage.ts";

const SOURCE = `/${COMMAND}`;

async function choose(controls: Controls, values: Partial<Settings>): Promise<void> {
	await controls.choose(values);
	const { limits, whyOff, size } = controls.status();
	const at = size.window > 0 ? `, at ${formatTokens(limits.trigger)}` : "";
	const moved = size.window > 0 && limits.decidedBy !== SOURCE ? `: ${limits.decidedBy}` : "";
	controls.host.notices.answer(
		whyOff ? "Auto-compact is off for this session." : `Auto-compact is on for this session${at}${moved}.`,
	);
}

function recallForUser({ host: { ctx, notices } }: Controls, query: string): void {
	try {
		if (!query) throw new Error(`Say what to look for: ${SOURCE} recall <words>`);
		notices.answer(recalledForUser(recall(ctx.sessionManager.getBranch(), { query })));
	} catch (error) {
		notices.warn(errorText(error));
	}
}

async function compactNow(controls: Controls, instructions: string): Promise<void> {
	if (instructions.length <= MOST_INSTRUCTION_CHARS) return controls.compactNow(instructions);
	const limit = `Instructions hold at most ${plural(MOST_INSTRUCTION_CHARS, "character")}, and these have ${instructions.length}.`;
	controls.host.notices.warn(`Nothing was compacted. ${limit}`);
}

export async function runCommand(controls: Controls, args: string): Promise<void> {
	const line = args.trim();
	const [typed = ""] = line.split(/\s/, 1);
	const [word, rest] = [typed.toLowerCase(), line.slice(typed.length).trim()];
	const overrides = readOverrides(line);

	if (line === "") await choose(controls, controls.status().whyOff ? ON : OFF);
	else if (overrides) await choose(controls, overrides);
	else if (word === "now") await compactNow(controls, rest);
	else if (word === "pin") pin(controls, rest);
	else if (word === "unpin") unpin(controls, rest);
	else if (word === "recall") recallForUser(controls, rest);
	else if (word === "pins" && !rest) listPins(controls);
	else if (word === "status" && !rest) await showStatus(controls);
	else if (word === "help") controls.host.notices.answer(USAGE);
	else controls.host.notices.warn(`"${oneLine(line, 60)}" is not an argument.\n${USAGE}`);
}
