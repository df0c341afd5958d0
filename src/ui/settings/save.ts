// The only thing that writes a settings file.

import { nameOf } from "../../messages.ts";
import { namesInUse } from "../../pi/models.ts";
import { changeSettingsFile, isTrustedAtNextStart, readSettingsFiles, settingsPath } from "../../pi/settings-files.ts";
import { matchesModel, sameKey } from "../../settings/names.ts";
import { type Choices, combined, NO_CHOICES, namesIn, readOverrides, valuesOf } from "../../settings/overrides.ts";
import { ALWAYS, MODELS_KEY, NAMES, type SettingName, type Settings, written } from "../../settings/schema.ts";
import { COMMAND, patternOf, VARIABLE } from "../../settings/source.ts";
import { withValues } from "../../settings/splice.ts";
import { readChoice } from "../../settings/typed.ts";
import { errorText, formatTokens, oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";
import { choiceOf, type OnFile, onFile, SESSION_MODEL, shownValue, typedForm, whatItMustBe } from "./rows.ts";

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
		if (scope === "model" && !model) throw new Error("Nothing was saved: no model is selected.");
		if (name && !choice) throw new Error(`Nothing was saved: ${name} ${whatItMustBe(name, value ?? "")}.`);
		if (!scope && !model && !choice)
			throw new Error(
				`Nothing was saved: "${oneLine(word, 60)}" is not a trigger, a setting or a model. Examples are save 120k, save project and save model.`,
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

function valueInWords(name: SettingName, settings: Partial<Settings>): string {
	return oneLine(shownValue({ name, value: typedForm(name, settings[name]) }), 40);
}

function show(name: SettingName, settings: Partial<Settings>): string {
	return `${name} ${valueInWords(name, settings)}`;
}

function nowIs(name: SettingName, settings: Partial<Settings>): string {
	const value = valueInWords(name, settings);
	if (name === "maxTokens") return settings.maxTokens ? `the cap is now ${value}` : "there is no cap";
	return `${name === "threshold" ? "the trigger" : name} is now ${value}`;
}

/** The command that puts these values where the narrower setting stands. */
function commandToOutrank(controls: Controls, files: OnFile, values: Partial<Settings>, model?: string): string {
	const names = Object.keys(values) as SettingName[];
	const patterns = names.flatMap((name) => patternOf(files.sources[name]) ?? []);
	const inUse = model ? [model] : namesInUse(controls.host.ctx, controls.status().model);
	const scope = [
		names.some(files.isInProject) && "project",
		inUse.find((each) => patterns.some((pattern) => matchesModel(pattern, each))),
	];
	const assignments = names.map((name) => `${name}=${typedForm(name, values[name]) || SESSION_MODEL}`);
	// A text with spaces cannot stand in the command, which without values saves the session's choices.
	const words = assignments.some((each) => /\s/.test(each)) ? scope : [...scope, ...assignments];
	return oneLine(`/${COMMAND} save ${words.filter(Boolean).join(" ")}`, 300);
}

/** What will keep the saved values from taking effect, and how to mend that. */
function obstaclesTo(controls: Controls, { isProject, model }: SaveOrder, values: Partial<Settings>): string[] {
	const { pi, ctx } = controls.host;
	const obstacles = isProject && !isTrustedAtNextStart(ctx, pi.getSettings()) ? [UNTRUSTED] : [];
	if (isProject && !ctx.isProjectTrusted()) return obstacles;
	const names = Object.keys(values) as SettingName[];
	const files = onFile(controls, model);
	// Saving a trigger lifts the cap, which matters only where that lies lower.
	const isIdleCap = !model && values.maxTokens === 0 && files.settings.maxTokens >= controls.status().limits.chosen;
	const beaten = names.filter(
		(name) => show(name, files.settings) !== show(name, values) && !(name === "maxTokens" && isIdleCap),
	);
	if (beaten.length > 0) {
		const winners = beaten.map((name) => `${show(name, files.settings)} (${files.originOf(name)})`).join(", ");
		const command = commandToOutrank(
			controls,
			files,
			Object.fromEntries(beaten.map((name) => [name, values[name]])),
			model,
		);
		obstacles.push(
			`In later sessions another setting will override this one: ${winners}. To change that too, type ${command}`,
		);
	}
	const fromVariable = valuesOf(readOverrides(process.env[VARIABLE]?.trim() ?? "") ?? NO_CHOICES);
	if (names.some((name) => name in fromVariable && fromVariable[name] !== values[name]))
		obstacles.push(`In later sessions the variable ${VARIABLE} will override this. Unset it where you start Pi.`);
	return obstacles;
}

/** A choice for the session would outrank what is saved for a model. It goes if that model is in use, or if the files say the same. */
function choicesInTheWay(controls: Controls, model: string, names: readonly SettingName[]): Choices {
	const { ctx } = controls.host;
	const [{ settings }, chosen] = [onFile(controls), valuesOf(controls.chosen)];
	const isInUse = ctx.model !== undefined && model === nameOf(ctx.model);
	const dropped = names.filter((name) => isInUse || chosen[name] === settings[name]);
	return { typed: Object.fromEntries(dropped.map((name) => [name, undefined])), implied: {} };
}

/** Throws, with the cause, if nothing was written. */
async function save(controls: Controls, order: SaveOrder, values: Partial<Settings>): Promise<string> {
	const { ctx, lifetime } = controls.host;
	const { isProject, model, given } = order;
	const names = Object.keys(values) as SettingName[];
	if (names.length === 0)
		return `There is nothing to save, as you have changed no setting in this session. To save a trigger, type for example /${COMMAND} save 120k.`;
	if (given) await controls.choose(model ? choicesInTheWay(controls, model, names) : given);
	const block = Object.fromEntries(names.map((name) => [name, written(name, values[name])]));
	const path = settingsPath(ctx, isProject);
	try {
		await changeSettingsFile(path, (text) => withValues(text, model ? { [MODELS_KEY]: { [model]: block } } : block));
	} catch (error) {
		const cause = error instanceof SyntaxError ? `it is not valid JSON (${errorText(error)})` : errorText(error);
		throw new Error(`Nothing was saved to ${path}: ${cause}. The choices still hold for this session.`);
	}
	if (!lifetime.isOver) controls.noteSaved(readSettingsFiles(ctx).merged);
	const always =
		values.enabled === ALWAYS ? ` "${ALWAYS}" keeps this on although Pi's compaction.enabled is false.` : "";
	const saved = NAMES.filter((name) => name in values).map((name) => nowIs(name, values));
	const scope = `${model ? `${model} in ` : ""}${isProject ? "this project" : "all projects"}`;
	return `Saved for ${scope}: ${new Intl.ListFormat("en-GB").format(saved)}. The file is ${path}.${always}`;
}

/** Each of `commands` is what follows `save`. They get one answer, since in the TUI a notice replaces the one before. */
export async function saveChoices(controls: Controls, ...commands: string[]): Promise<void> {
	const { notices, lifetime } = controls.host;
	const done: { order: SaveOrder; values: Partial<Settings>; answer: string }[] = [];
	let failure: string[] = [];
	try {
		for (const order of commands.map((typed) => readOrder(controls, typed))) {
			const values = valuesToSave(controls, order);
			done.push({ order, values, answer: await save(controls, order, values) });
		}
	} catch (error) {
		failure = [(error as Error).message];
	}
	if (lifetime.isOver) return;
	const saved = done.filter(({ values }) => Object.keys(values).length > 0);
	const trigger = saved.some(({ values }) => "threshold" in values || "maxTokens" in values)
		? triggerNow(controls)
		: "";
	if (done.length > 0) notices.answer(done.map(({ answer }) => answer).join("\n") + trigger);
	// An exception that was saved in the same breath is meant to win.
	const hasOwn = done.some(({ order }) => namesInUse(controls.host.ctx, undefined).includes(order.model ?? ""));
	const obstacles = saved.flatMap(({ order, values }) =>
		hasOwn && !order.model ? [] : obstaclesTo(controls, order, values),
	);
	for (const text of [...obstacles, ...failure]) notices.warn(text);
}

function triggerNow(controls: Controls): string {
	const { isOff, size, limits } = controls.status();
	if (isOff || size.window <= 0) return "";
	const why = limits.decidedBy === "cheapest" ? ", which is what auto picks for this model" : "";
	return ` This session compacts at ${formatTokens(limits.trigger)}${why}.`;
}
