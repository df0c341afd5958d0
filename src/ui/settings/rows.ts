// Each setting as the user sees it: its value, and where that came from.
import { namesInUse } from "../../pi/models.ts";
import { readSettingsFiles } from "../../pi/settings-files.ts";
import { type Choices, COMMAND, VARIABLE } from "../../settings/overrides.ts";
import { type ParsedSettings, parseSettings } from "../../settings/parse.ts";
import { FIELDS, NAMES, SETTINGS_KEY, type SettingName, type Settings, written } from "../../settings/schema.ts";
import { oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";

export interface Row {
	name: SettingName;
	/** As it would be typed. Empty where it has none. */
	value: string;
	origin: string;
}

/** What the files alone say for the model in use. */
export interface OnFile extends ParsedSettings {
	originOf(name: SettingName): string;
}

export function onFile(controls: Controls, model?: string): OnFile {
	const { ctx } = controls.host;
	const { merged, project } = readSettingsFiles(ctx);
	const models = model ? [model] : namesInUse(ctx, controls.status().model);
	const [parsed, ofProject] = [parseSettings(merged, models), parseSettings(project, models)];
	const originOf = (name: SettingName): string => {
		const source = parsed.sources[name];
		if (!source?.startsWith(SETTINGS_KEY)) return source ?? "default";
		const file = source === ofProject.sources[name] ? "project settings" : "global settings";
		const pattern = source.slice(source.indexOf("[") + 1, source.lastIndexOf("]"));
		return source.includes("[") ? `${file} for ${pattern}` : file;
	};
	return { ...parsed, originOf };
}

export function typedForm<Name extends SettingName>(name: Name, value: Settings[Name]): string {
	return String(written(name, value) ?? "");
}

export function shownValue({ name, value }: Pick<Row, "name" | "value">): string {
	return oneLine(value || (FIELDS[name].unset ?? "none"), 200);
}

export function rowsOf(controls: Controls, files: OnFile): Row[] {
	const { settings, sources } = controls.status();
	return NAMES.map((name) => {
		const source = sources[name] ?? "";
		const isOnFile = settings[name] === files.settings[name];
		const override =
			source === `/${COMMAND}`
				? "this session"
				: source.startsWith("--") || source === VARIABLE
					? source
					: "settings, until /reload";
		return { name, value: typedForm(name, settings[name]), origin: isOnFile ? files.originOf(name) : override };
	});
}

/** Typed for `summaryModel`, where no text at all would only drop the choice. */
export const SESSION_MODEL = '""';

/** No text drops the session's choice. Gives `undefined` for text that the setting cannot take. */
export function choiceOf(name: SettingName, typed: string): Choices | undefined {
	const text = typed.trim();
	const value = text ? FIELDS[name].read(text.replace(/^"([^"]*)"$/, "$1")) : undefined;
	return text && value === undefined ? undefined : { typed: { [name]: value }, implied: {} };
}
