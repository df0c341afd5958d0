// The only thing that writes a settings file.
import { nameOf } from "../../pi/models.ts";
import { changeSettingsFile, readSettingsFiles, settingsPath } from "../../pi/settings-files.ts";
import { namesIn, valuesOf } from "../../settings/overrides.ts";
import { MODELS_KEY, type SettingName, written } from "../../settings/schema.ts";
import { withValues } from "../../settings/splice.ts";
import { readChoice } from "../../settings/typed.ts";
import { errorText, oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";
import { onFile, shownValue, typedForm } from "./rows.ts";

const SCOPES = ["global", "project", "model"] as const;

function worthSaving(controls: Controls): SettingName[] {
	const { chosen } = controls;
	const { settings } = onFile(controls);
	const window = controls.status().model?.contextWindow ?? Infinity;
	const matters = (name: SettingName): boolean =>
		name === "minContextWindow" ? window < settings.minContextWindow : chosen.implied[name] !== settings[name];
	return namesIn(chosen).filter((name) => name in chosen.typed || matters(name));
}

export async function saveChoices(controls: Controls, typed: string): Promise<void> {
	const { ctx, notices, lifetime } = controls.host;
	const scope = readChoice(typed || "global", SCOPES);
	if (!scope)
		return notices.warn(
			`Nothing was saved: "${oneLine(typed, 40)}" is no place. Use save, save project or save model.`,
		);
	const [names, chosen] = [worthSaving(controls), valuesOf(controls.chosen)];
	if (names.length === 0)
		return notices.answer("This session has no choices to save. /auto-compact settings makes some.");
	const model = scope === "model" && ctx.model && nameOf(ctx.model);
	if (model === undefined) return notices.warn("Nothing was saved: no model is selected.");

	const values = Object.fromEntries(names.map((name) => [name, written(name, chosen[name])]));
	const path = settingsPath(ctx, scope === "project");
	try {
		await changeSettingsFile(path, (text) => withValues(text, model ? { [MODELS_KEY]: { [model]: values } } : values));
	} catch (error) {
		const cause = error instanceof SyntaxError ? `it is not valid JSON (${errorText(error)})` : errorText(error);
		return notices.warn(`Nothing was saved to ${path}: ${cause}. The choices still hold for this session.`);
	}
	if (lifetime.isOver) return;
	controls.noteSaved(readSettingsFiles(ctx).merged);

	const files = onFile(controls);
	const show = (name: SettingName, value: string): string => `${name} ${oneLine(shownValue({ name, value }), 40)}`;
	const saved = names.map((name) => show(name, typedForm(name, chosen[name])));
	notices.answer(`Saved ${saved.join(", ")}${model ? ` for ${model}` : ""} in ${path}.`);
	if (scope === "project" && !ctx.isProjectTrusted())
		return notices.warn("Pi reads that file only once you trust this project.");
	const winners = names
		.filter((name) => typedForm(name, files.settings[name]) !== typedForm(name, chosen[name]))
		.map((name) => `${show(name, typedForm(name, files.settings[name]))} (${files.originOf(name)})`);
	if (winners.length > 0)
		notices.warn(`After this session, a narrower setting still wins here: ${winners.join(", ")}.`);
}
