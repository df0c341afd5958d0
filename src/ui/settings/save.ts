// The only thing that writes a settings file.
import { nameOf } from "../../messages.ts";
import { changeSettingsFile, isTrustedAtNextStart, readSettingsFiles, settingsPath } from "../../pi/settings-files.ts";
import { sameKey } from "../../settings/names.ts";
import { type Choices, combined, NO_CHOICES, namesIn, readOverrides, valuesOf } from "../../settings/overrides.ts";
import { ALWAYS, MODELS_KEY, NAMES, type SettingName, type Settings, written } from "../../settings/schema.ts";
import { COMMAND } from "../../settings/source.ts";
import { withValues } from "../../settings/splice.ts";
import { readChoice } from "../../settings/typed.ts";
import { errorText, oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";
import { choiceOf, onFile, shownValue, typedForm } from "./rows.ts";

interface SaveOrder {
	isProject: boolean;
	/** `provider/id`, where the values are for that model alone. */
	model?: string;
	/** What the command itself gives, in place of the session's choices. */
	given?: Choices;
}

const SCOPES = ["global", "project", "model"] as const;
const UNTRUSTED =
	"Pi reads that file only in a project that you trust, and this one is not saved as trusted. Type /trust, or start Pi with --approve.";

/** Reads `[project|model|provider/id] [trigger] [name=value]`. Throws on a word that is none of these. */
function readOrder({ host: { ctx } }: Controls, typed: string): SaveOrder {
	const order: SaveOrder = { isProject: false };
	for (const word of typed.split(/\s+/).filter(Boolean)) {
		const [key = "", value] = word.split(/=(.*)/);
		const name = NAMES.find((known) => sameKey(known, key));
		const choice = name && value ? choiceOf(name, value) : readOverrides(word);
		const scope = readChoice(word, SCOPES);
		const model = scope === "model" ? ctx.model : ctx.modelRegistry.getAll().find((each) => nameOf(each) === word);
		if (scope === "model" && !model) throw new Error("no model is selected");
		if (!scope && !model && !choice)
			throw new Error(
				`"${oneLine(word, 60)}" is no place, model, trigger or setting. Try save, save project or save model`,
			);
		if (scope === "project") order.isProject = true;
		if (model) order.model = nameOf(model);
		if (choice) order.given = combined(order.given ?? NO_CHOICES, choice);
	}
	return order;
}

/** What was typed, and of what that implies only as much as the files would otherwise get wrong. */
function valuesToSave(controls: Controls, { model, given }: SaveOrder): Partial<Settings> {
	const choices = given ?? controls.chosen;
	const { settings } = onFile(controls, model);
	const target =
		controls.host.ctx.modelRegistry.getAll().find((each) => nameOf(each) === model) ?? controls.status().model;
	const matters = (name: SettingName): boolean => {
		if (name === "minContextWindow") return (target?.contextWindow ?? Infinity) < settings.minContextWindow;
		return name === "enabled" ? !settings.enabled : choices.implied[name] !== settings[name];
	};
	const names = namesIn(choices).filter((name) => name in choices.typed || matters(name));
	const values: Partial<Settings> = Object.fromEntries(names.map((name) => [name, valuesOf(choices)[name]]));
	const isPiOff = readSettingsFiles(controls.host.ctx).merged.compaction?.enabled === false;
	return values.enabled && isPiOff ? { ...values, enabled: ALWAYS } : values;
}

function show(name: SettingName, settings: Partial<Settings>): string {
	return `${name} ${oneLine(shownValue({ name, value: typedForm(name, settings[name]) }), 40)}`;
}

/** Says what was saved, and what will keep it from taking effect. */
function confirm(controls: Controls, { isProject, model }: SaveOrder, values: Partial<Settings>, path: string): void {
	const { pi, ctx, notices } = controls.host;
	const names = Object.keys(values) as SettingName[];
	const always =
		values.enabled === ALWAYS ? ` "${ALWAYS}" keeps this on although Pi's compaction.enabled is false.` : "";
	const saved = names.map((name) => show(name, values)).join(", ");
	notices.answer(`Saved ${saved}${model ? ` for ${model}` : ""} in ${path}.${always}`);
	if (isProject && !isTrustedAtNextStart(ctx, pi.getSettings())) notices.warn(UNTRUSTED);
	if (isProject && !ctx.isProjectTrusted()) return;
	const files = onFile(controls, model);
	const winners = names
		.filter((name) => show(name, files.settings) !== show(name, values))
		.map((name) => `${show(name, files.settings)} (${files.originOf(name)})`);
	if (winners.length > 0)
		notices.warn(`After this session, a narrower setting still wins here: ${winners.join(", ")}.`);
}

async function save(controls: Controls, order: SaveOrder): Promise<void> {
	const { ctx, notices, lifetime } = controls.host;
	const { isProject, model, given } = order;
	const values = valuesToSave(controls, order);
	const names = Object.keys(values) as SettingName[];
	if (names.length === 0)
		return notices.answer(`This session has no choices to save. /${COMMAND} 120k makes one, for example.`);
	// A choice for the session would outlast a switch of model, so one for a model only drops what would outrank it.
	const dropped = Object.fromEntries(names.map((name) => [name, undefined]));
	if (given && !model) await controls.choose(given);
	else if (given && ctx.model && model === nameOf(ctx.model)) await controls.choose({ typed: dropped, implied: {} });
	const block = Object.fromEntries(names.map((name) => [name, written(name, values[name])]));
	const path = settingsPath(ctx, isProject);
	try {
		await changeSettingsFile(path, (text) => withValues(text, model ? { [MODELS_KEY]: { [model]: block } } : block));
	} catch (error) {
		const cause = error instanceof SyntaxError ? `it is not valid JSON (${errorText(error)})` : errorText(error);
		return notices.warn(`Nothing was saved to ${path}: ${cause}. The choices still hold for this session.`);
	}
	if (lifetime.isOver) return;
	controls.noteSaved(readSettingsFiles(ctx).merged);
	confirm(controls, order, values, path);
}

export async function saveChoices(controls: Controls, typed: string): Promise<void> {
	let order: SaveOrder;
	try {
		order = readOrder(controls, typed);
	} catch (error) {
		return controls.host.notices.warn(`Nothing was saved: ${errorText(error)}.`);
	}
	await save(controls, order);
}
