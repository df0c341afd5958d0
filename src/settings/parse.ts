// Layers (default, file, model, Pi's switch, flag, command) to Settings, plus a warning for each mistake.

import { oneLine } from "../text.ts";
import { isRecord } from "../values.ts";
import { matchesModel, nearestKey, sameKey, specificity } from "./names.ts";
import {
	ALWAYS,
	DEFAULTS,
	FIELDS,
	MODELS_KEY,
	NAMES,
	SETTINGS_KEY,
	type SettingName,
	type Settings,
	written,
} from "./schema.ts";
import { patternOf, type Source } from "./source.ts";

export interface ParsedSettings {
	settings: Settings;
	/** For each setting that the user gave, what decided it. */
	sources: Partial<Record<SettingName, Source>>;
	/** For this model or any other. */
	isTriggerChosen: boolean;
	problems: string[];
}

export interface Layer {
	values: Partial<Settings>;
	source: Source;
	problems?: string[];
}

/** Names that people give our block. */
const LOOKALIKE = /^(pi)?[\s_-]?(auto|early)[\s_-]?compact/i;
const PI_SWITCH: Layer = { values: { enabled: false }, source: { layer: "piSwitch" } };

function quote(value: unknown): string {
	return oneLine(JSON.stringify(value) ?? String(value), 60);
}

function inForce(name: SettingName, value: Settings[SettingName]): string {
	return ((value === undefined || value === "") && FIELDS[name].unset) || quote(written(name, value));
}

/** Our block under another name, or it or its keys inside Pi's `compaction`. */
function misplaced(piSettings: object): string[] {
	const isOurs = (key: string): boolean => NAMES.some((name) => sameKey(name, key));
	// A block with none of our keys is another extension's.
	const isBlock = ([key, value]: [string, unknown]): boolean =>
		LOOKALIKE.test(key) &&
		value !== null &&
		(!isRecord(value) || Object.keys(value).some((inner) => isOurs(inner) || inner === MODELS_KEY));
	const { compaction } = piSettings as { compaction?: unknown };
	const inCompaction = Object.entries(isRecord(compaction) ? compaction : {})
		.filter((entry) => isBlock(entry) || (isOurs(entry[0]) && !["enabled", "keepRecentTokens"].includes(entry[0])))
		.map(([key]) => `compaction.${key}`);
	const atTop = Object.entries(piSettings).filter((entry) => isBlock(entry) && !sameKey(entry[0], SETTINGS_KEY));
	const paths = [...atTop.map(([key]) => key), ...inCompaction].map(quote);
	if (paths.length === 0) return [];
	return [
		`${paths.join(", ")} in the settings ${paths.length > 1 ? "are" : "is"} ignored. These settings go in "${SETTINGS_KEY}", at the top level.`,
	];
}

/** The entries of an object. `null` counts as unset, so that a project can take back a global value. */
function entriesOf(raw: unknown, path: string, problems: string[]): [string, unknown][] {
	if (isRecord(raw)) return Object.entries(raw).filter(([, value]) => value !== null);
	if (raw != null) problems.push(`${path} is ${quote(raw)}, but it must be an object in { }. It is ignored.`);
	return [];
}

function readLayer(entries: [string, unknown][], path: string, base: Settings, problems: string[]): Layer["values"] {
	const values: Partial<Settings> = {};
	for (const [key, raw] of entries) {
		const name = NAMES.find((known) => sameKey(known, key));
		if (!name) {
			const nearest = nearestKey(key, path === SETTINGS_KEY ? [...NAMES, MODELS_KEY] : NAMES);
			problems.push(`${path} has no setting ${quote(key)}. Did you mean "${nearest}"?`);
			continue;
		}
		const value = FIELDS[name].read(raw);
		if (value !== undefined) {
			Object.assign(values, { [name]: value });
			continue;
		}
		const using = inForce(name, values[name] ?? base[name]);
		problems.push(
			`${path}.${name} is ${quote(raw)}, but it must be ${FIELDS[name].expected}. The value in use is ${using}.`,
		);
	}
	return values;
}

/**
 * `modelNames` holds `provider/id` of the selected model and, under a virtual one, of the model behind it.
 * `catalogue` gives those of all models.
 */
export function parseSettings(
	piSettings: object,
	modelNames: readonly string[],
	overrides: readonly Layer[] = [],
	catalogue?: () => string[],
): ParsedSettings {
	const problems = misplaced(piSettings);
	const entries = Object.entries(piSettings)
		.filter(([key]) => sameKey(key, SETTINGS_KEY))
		.flatMap(([, raw]) => entriesOf(raw, SETTINGS_KEY, problems));
	const parsed: ParsedSettings = { settings: { ...DEFAULTS }, sources: {}, isTriggerChosen: false, problems };
	const noteTrigger = (values: Layer["values"]): void => {
		parsed.isTriggerChosen ||= "threshold" in values || "maxTokens" in values;
	};
	const apply = ({ values, source, problems: found = [] }: Layer): void => {
		noteTrigger(values);
		Object.assign(parsed.settings, values);
		for (const name of NAMES) if (name in values) parsed.sources[name] = source;
		problems.push(...found);
	};

	const general = entries.filter(([key]) => !sameKey(key, MODELS_KEY));
	apply({ values: readLayer(general, SETTINGS_KEY, DEFAULTS, problems), source: { layer: "file" } });

	const perModel = entries
		.filter(([key]) => sameKey(key, MODELS_KEY))
		.flatMap(([, raw]) => entriesOf(raw, `${SETTINGS_KEY}.${MODELS_KEY}`, problems))
		.map(([pattern, raw]) => ({ pattern: pattern.trim(), raw }))
		.sort((a, b) => specificity(a.pattern) - specificity(b.pattern));
	const generalSettings = { ...parsed.settings };
	for (const { pattern, raw } of perModel) {
		const path = `${SETTINGS_KEY}.${MODELS_KEY}[${quote(pattern)}]`;
		const applies = modelNames.some((name) => matchesModel(pattern, name));
		const base = applies ? parsed.settings : generalSettings;
		const values = readLayer(entriesOf(raw, path, problems), path, base, problems);
		noteTrigger(values);
		if (applies) apply({ values, source: { layer: "file", pattern } });
		else if (catalogue?.().every((name) => !matchesModel(pattern, name))) {
			problems.push(`${path} matches no model that Pi knows. A key is provider/id, with * for any text.`);
		}
	}

	const { compaction } = piSettings as { compaction?: { enabled?: unknown } };
	if (compaction?.enabled === false && parsed.settings.enabled !== ALWAYS) apply(PI_SWITCH);
	for (const layer of overrides) apply(layer);
	return parsed;
}

/** Pi merges the two files before we see them, so the user's entry for a model beats what the project sets for all. */
export function outrankedInProject(
	parsed: ParsedSettings,
	readProject: () => object,
	modelNames: readonly string[],
): string[] {
	const byModel = NAMES.filter((name) => patternOf(parsed.sources[name]) !== undefined);
	const project = byModel.length > 0 ? parseSettings(readProject(), modelNames) : undefined;
	return byModel.flatMap((name) => {
		const source = project?.sources[name];
		const isGeneral = source?.layer === "file" && source.pattern === undefined;
		if (!project || !isGeneral || project.settings[name] === parsed.settings[name]) return [];
		const [winner, loser] = [parsed, project].map(({ settings }) => quote(written(name, settings[name])));
		const path = `${SETTINGS_KEY}.${MODELS_KEY}[${quote(patternOf(parsed.sources[name]))}].${name}`;
		return `Your global ${path} (${winner}) outranks this project's ${SETTINGS_KEY}.${name} (${loser}). To use the project's, remove yours.`;
	});
}
