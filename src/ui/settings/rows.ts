// Each setting as the user sees it: its value, and where that came from.
import { isDeepStrictEqual } from "node:util";
import { triggerSetBy } from "../../compaction/explain.ts";
import type { Status } from "../../compaction/status.ts";
import { namesInUse } from "../../pi/models.ts";
import { readSettingsFiles } from "../../pi/settings-files.ts";
import type { Choices } from "../../settings/overrides.ts";
import { type ParsedSettings, parseSettings } from "../../settings/parse.ts";
import { FIELDS, NAMES, type SettingName, type Settings, written } from "../../settings/schema.ts";
import { sourceInWords } from "../../settings/source.ts";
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
	isInProject(name: SettingName): boolean;
	originOf(name: SettingName): string;
}

export function onFile(controls: Controls, model?: string): OnFile {
	const { ctx } = controls.host;
	const { merged, project } = readSettingsFiles(ctx);
	const models = model ? [model] : namesInUse(ctx, controls.status().model);
	const [parsed, ofProject] = [parseSettings(merged, models), parseSettings(project, models)];
	const isInProject = (name: SettingName): boolean => isDeepStrictEqual(parsed.sources[name], ofProject.sources[name]);
	const originOf = (name: SettingName): string => {
		const source = parsed.sources[name];
		return source ? sourceInWords(source, isInProject(name) ? "project settings" : "global settings") : "default";
	};
	return { ...parsed, isInProject, originOf };
}

export function typedForm<Name extends SettingName>(name: Name, value: Settings[Name]): string {
	return String(written(name, value) ?? "");
}

export function shownValue({ name, value }: Pick<Row, "name" | "value">): string {
	return oneLine(value || (FIELDS[name].unset ?? "none"), 200);
}

/** What sets the trigger, in words. A choice that has since been saved goes by the file that holds it. */
export function triggerOrigin(status: Status, files: OnFile): string {
	const saved = NAMES.filter((name) => files.sources[name] && status.settings[name] === files.settings[name]);
	const sources = { ...status.sources, ...Object.fromEntries(saved.map((name) => [name, files.sources[name]])) };
	return triggerSetBy({ ...status, sources }, (name) =>
		files.isInProject(name) ? "this project's settings" : "your global settings",
	);
}

export function rowsOf(controls: Controls, files: OnFile): Row[] {
	const { settings, sources } = controls.status();
	return NAMES.map((name) => {
		const source = sources[name];
		const origin = (): string => {
			if (settings[name] === files.settings[name]) return files.originOf(name);
			if (source?.layer === "command") return "this session";
			return source?.layer === "flag" || source?.layer === "variable"
				? sourceInWords(source)
				: "settings, until /reload";
		};
		return { name, value: typedForm(name, settings[name]), origin: origin() };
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

/** Says why `choiceOf` refused the text. It follows the setting's name in a sentence. */
export function whatItMustBe(name: SettingName, typed: string): string {
	return `must be ${FIELDS[name].expected}, not "${oneLine(typed, 40)}"`;
}
