// Layers (default, file, model, Pi's switch, flag, command) to Settings, plus a warning for each mistake.
import { oneLine } from "../text.ts";
import { isRecord } from "../values.ts";
import { matchesModel, nearestKey, sameKey, specificity } from "./names.ts";
import { DEFAULTS, FIELDS, SETTINGS_KEY, type SettingName, type Settings } from "./schema.ts";

export interface ParsedSettings {
	settings: Settings;
	/** For each setting that the user gave, what decided it. */
	sources: Partial<Record<SettingName, string>>;
	problems: string[];
}

export interface Layer {
	values: Partial<Settings>;
	sourceOf(name: SettingName): string;
	problems?: string[];
}

const NAMES = Object.keys(FIELDS) as SettingName[];
const MODELS_KEY = "models";
const PI_SWITCH: Layer = { values: { enabled: false }, sourceOf: () => "Pi's compaction.enabled" };

function quote(value: unknown): string {
	return oneLine(JSON.stringify(value) ?? String(value), 60);
}

function inForce(name: SettingName, value: unknown): string {
	if (name === "keepRecentTokens" && value === undefined) return "Pi's own value, or else an eighth of the trigger";
	if (name === "afterBreak" && !value) return "false";
	return name === "summaryModel" && value === "" ? "the session's model" : quote(value);
}

/** The entries of an object. `null` counts as unset, so that a project can take back a global value. */
function entriesOf(raw: unknown, path: string, problems: string[]): [string, unknown][] {
	if (isRecord(raw)) return Object.entries(raw).filter(([, value]) => value !== null);
	if (raw != null) problems.push(`${path} is ${quote(raw)}; expected an object in { }. It is ignored.`);
	return [];
}

function readLayer(entries: [string, unknown][], path: string, base: Settings, problems: string[]): Layer {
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
		problems.push(`${path}.${name} is ${quote(raw)}; expected ${FIELDS[name].expected}. Using ${using}.`);
	}
	return { values, sourceOf: (name) => `${path}.${name}` };
}

/** `modelNames` holds `provider/id` of the selected model and, under a virtual one, of the model behind it. */
export function parseSettings(
	piSettings: object,
	modelNames: readonly string[],
	overrides: readonly Layer[] = [],
): ParsedSettings {
	const problems: string[] = [];
	const entries = Object.entries(piSettings)
		.filter(([key]) => sameKey(key, SETTINGS_KEY))
		.flatMap(([, raw]) => entriesOf(raw, SETTINGS_KEY, problems));
	const parsed: ParsedSettings = { settings: { ...DEFAULTS }, sources: {}, problems };
	const apply = ({ values, sourceOf, problems: found = [] }: Layer): void => {
		Object.assign(parsed.settings, values);
		for (const name of NAMES) if (name in values) parsed.sources[name] = sourceOf(name);
		problems.push(...found);
	};

	const general = entries.filter(([key]) => !sameKey(key, MODELS_KEY));
	apply(readLayer(general, SETTINGS_KEY, DEFAULTS, problems));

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
		const layer = readLayer(entriesOf(raw, path, problems), path, base, problems);
		if (applies) apply(layer);
	}

	const { compaction } = piSettings as { compaction?: { enabled?: unknown } };
	if (compaction?.enabled === false) apply(PI_SWITCH);
	for (const layer of overrides) apply(layer);
	return parsed;
}
