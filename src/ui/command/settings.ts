// The switch, the trigger and every other setting, for this session.
import { triggerSetBy } from "../../compaction/explain.ts";
import { FORGET_ALL } from "../../log/quirks.ts";
import { nearestKey, sameKey } from "../../settings/names.ts";
import { type Choices, namesIn, OFF, ON } from "../../settings/overrides.ts";
import { FIELDS, FIRST_RARE_SETTING, NAMES, RARE_HEADING } from "../../settings/schema.ts";
import { COMMAND } from "../../settings/source.ts";
import { formatTokens, oneLine } from "../../text.ts";
import { SettingsPanel } from "../settings/panel.ts";
import { choiceOf, onFile, type Row, rowsOf, shownValue, whatItMustBe } from "../settings/rows.ts";
import type { Controls } from "./controls.ts";

const SOURCE = `/${COMMAND}`;
const SAVE_HINT = `This lasts until you leave the session. To keep it, type ${SOURCE} save.`;

function stateOf(controls: Controls): string {
	const status = controls.status();
	const { limits, isOff, size, sources } = status;
	if (isOff) return "Auto-compact is off for this session.";
	if (size.window <= 0) return "Auto-compact is on for this session.";
	const isAsTyped = limits.decidedBy === "count" && sources.threshold?.layer === "command";
	const why = isAsTyped ? "" : ` ${triggerSetBy(status)}`;
	return `Auto-compact is on for this session, at ${formatTokens(limits.trigger)} tokens.${why}`;
}

export async function choose(controls: Controls, choices: Choices): Promise<void> {
	await controls.choose(choices);
	controls.host.notices.answer(`${stateOf(controls)} ${SAVE_HINT}`);
}

export async function toggle(controls: Controls): Promise<void> {
	const isOff = controls.status().isOff;
	await controls.choose(isOff ? ON : OFF);
	const other = isOff ? "off" : "on";
	const hints = `To turn it ${other} again, type ${SOURCE} ${other}. For the other commands, type ${SOURCE} help.`;
	controls.host.notices.answer(`${stateOf(controls)} ${hints}`);
}

export async function reset(controls: Controls): Promise<void> {
	// Naming the threshold also takes back a trigger that an undo or a loop has raised.
	const names = [...namesIn(controls.chosen), "threshold"];
	const { quirks } = controls.status().view;
	const learned = quirks.inWords();
	if (!quirks.isEmpty) controls.host.file.appendUnlessContinued("quirk", { model: "", quirk: FORGET_ALL });
	await controls.choose({ typed: Object.fromEntries(names.map((name) => [name, undefined])), implied: {} });
	const forgotten = learned.length > 0 ? ` It no longer assumes that ${learned.join(", or that ")}.` : "";
	controls.host.notices.answer(`This session is back to your saved settings.${forgotten} ${stateOf(controls)}`);
}

function rowInWords(row: Row): string {
	return `${row.name}: ${shownValue(row)} (${row.origin})`;
}

async function setOne(controls: Controls, key: string, text: string, isAssigned: boolean): Promise<void> {
	const { notices } = controls.host;
	const name = NAMES.find((known) => sameKey(known, key));
	if (!name) return notices.warn(`There is no setting "${oneLine(key, 40)}". Did you mean ${nearestKey(key, NAMES)}?`);
	const choice = choiceOf(name, text);
	if (!choice) return notices.warn(`${name} is unchanged. It ${whatItMustBe(name, text)}.`);
	if (text || isAssigned) await controls.choose(choice);
	for (const row of rowsOf(controls, onFile(controls)).filter((each) => each.name === name)) {
		notices.answer(`${rowInWords(row)}. ${text ? SAVE_HINT : FIELDS[name].help}`);
	}
}

export async function openSettings(controls: Controls, typed: string): Promise<void> {
	const { ctx, notices } = controls.host;
	const [key = ""] = typed.split(/[\s=:]/, 1);
	const rest = typed.slice(key.length).trim();
	if (typed) return setOne(controls, key, rest.replace(/^[=:]/, "").trim(), rest !== "");
	if (ctx.mode === "tui")
		return ctx.ui.custom<void>((tui, theme, _keys, done) => new SettingsPanel(controls, tui, theme, done));
	const rows = rowsOf(controls, onFile(controls)).flatMap((row) => [
		...(row.name === FIRST_RARE_SETTING ? ["", RARE_HEADING] : []),
		`${rowInWords(row)}\n  ${FIELDS[row.name].help}`,
	]);
	notices.answer(
		[
			...rows,
			`To change one for this session, type ${SOURCE} settings <name> <value>. To keep it, type ${SOURCE} save.`,
		].join("\n"),
	);
}
