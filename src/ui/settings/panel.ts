// Every setting in Pi's own list, under a bar that shows what a change would do.
import { getSelectListTheme, getSettingsListTheme, type Theme } from "@earendil-works/pi-coding-agent";
import {
	type Component,
	decodeKittyPrintable,
	fuzzyFilter,
	Input,
	matchesKey,
	type SelectItem,
	SelectList,
	type SettingItem,
	SettingsList,
	type TUI,
	wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import { nameOf } from "../../messages.ts";
import { type Choices, NO_CHOICES } from "../../settings/overrides.ts";
import { FIELDS, FIRST_RARE_SETTING, RARE_HEADING, type SettingName } from "../../settings/schema.ts";
import { formatTokens, oneLine, printable } from "../../text.ts";
import { clamp } from "../../values.ts";
import { barFor } from "../bar.ts";
import type { Controls } from "../command/controls.ts";
import { framed, paintWith, rowsIn, wrapped } from "../panel.ts";
import { choiceOf, type OnFile, onFile, type Row, rowsOf, SESSION_MODEL, shownValue, triggerOrigin } from "./rows.ts";

type Done = (value?: string) => void;

/** The bar, its reason, the heading, the help and the hints. */
const ROWS_AROUND_LIST = 10;
const PERCENT_STEP = 5;
/** From this width on, a row also says where its value came from. */
const ORIGINS_MIN_COLUMNS = 80;
const VALUE_WIDTH = 28;

export class SettingsPanel implements Component {
	readonly capturesViewportInput = true;
	private readonly controls: Controls;
	private readonly tui: TUI;
	private readonly theme: Theme;
	private readonly files: OnFile;
	private readonly items: SettingItem[];
	private readonly list: SettingsList;
	/** What is being typed, and not chosen yet. */
	private trial: Choices = NO_CHOICES;

	constructor(controls: Controls, tui: TUI, theme: Theme, close: () => void) {
		[this.controls, this.tui, this.theme, this.files] = [controls, tui, theme, onFile(controls)];
		this.items = rowsOf(controls, this.files).map(({ name }) => ({
			id: name,
			label: name,
			currentValue: "",
			...this.waysToChange(name),
		}));
		const choose = (id: string, text: string): void => {
			void controls.host.lifetime.guard(() => controls.choose(choiceOf(id as SettingName, text) ?? NO_CHOICES));
		};
		this.list = new SettingsList(
			this.items,
			Math.max(3, rowsIn(tui) - ROWS_AROUND_LIST),
			getSettingsListTheme(),
			choose,
			close,
		);
	}

	render(width: number): string[] {
		if (this.controls.host.lifetime.isOver) return [];
		for (const [at, row] of rowsOf(this.controls, this.files).entries()) {
			const value = shownValue(row);
			Object.assign(this.items[at] ?? {}, {
				currentValue:
					width < ORIGINS_MIN_COLUMNS ? value : `${oneLine(value, VALUE_WIDTH).padEnd(VALUE_WIDTH)}  ${row.origin}`,
				description: `${FIELDS[row.name].help}\n${oneLine(value, 80)} (${row.origin})`,
			});
		}
		const status = this.controls.status(this.trial);
		const reason = status.isOff
			? "Off."
			: `Compacts at ${formatTokens(status.limits.trigger)}. ${triggerOrigin(status, this.files)}`;
		// In a narrow terminal it wraps, since here the cells matter most.
		const bar = wrapTextWithAnsi(barFor(status, Infinity, paintWith(this.theme)), width);
		const head = [...bar, ...this.muted(reason, width), ""];
		// The list's own last line says that Esc cancels, and here it only closes.
		const rows = this.list.render(width).slice(0, -1);
		// Pi's list has no headings. Each of its rows begins with two columns for the cursor.
		const firstRare = rows.findIndex((row) => printable(row).startsWith(`${FIRST_RARE_SETTING} `, 2));
		if (firstRare >= 0) rows.splice(firstRare, 0, this.theme.fg("accent", RARE_HEADING));
		const hint = this.muted("Changes last for this session. To keep them, type /auto-compact save.", width);
		return framed([...head, ...rows, ...hint], "Enter changes, Esc goes back", width, this.theme);
	}

	handleInput(key: string): void {
		if (this.controls.host.lifetime.isOver) return;
		// The list cycles from what it shows, which may have the origin behind it.
		for (const { name, value } of rowsOf(this.controls, this.files)) this.list.updateValue(name, value);
		this.list.handleInput(key);
		this.tui.requestRender();
	}

	invalidate(): void {
		this.list.invalidate();
	}

	private muted(text: string, width: number): string[] {
		return wrapped(text, width).map((row) => this.theme.fg("muted", row));
	}

	private waysToChange(name: SettingName): Partial<SettingItem> {
		const { choices } = FIELDS[name];
		if (choices) return { values: [...choices] };
		return {
			submenu: (value, done) =>
				name === "summaryModel" ? this.modelPicker(done) : this.valueInput({ name, value }, done),
		};
	}

	private valueInput({ name, value }: Pick<Row, "name" | "value">, done: Done): Component {
		const { help, expected } = FIELDS[name];
		const input = Object.assign(new Input(), { focused: true });
		const shown = oneLine(value, Infinity);
		let isRefused = false;
		// A short value is meant to be typed over.
		let isUntouched = name !== "compactionInstructions";
		input.setValue(shown);
		const leave = (text?: string): void => {
			this.trial = NO_CHOICES;
			done(text === shown ? undefined : text);
		};
		input.onEscape = leave;
		input.onSubmit = (text) => {
			isRefused = !choiceOf(name, text);
			if (!isRefused) leave(text);
		};
		const step = (direction: number): void => {
			const { limits, size } = this.controls.status(this.trial);
			const steps = Math.round((100 * limits.chosen) / Math.max(1, size.window) / PERCENT_STEP) + direction;
			input.setValue(`${clamp(steps * PERCENT_STEP, PERCENT_STEP, 100)}%`);
		};
		const keys = `${name === "threshold" ? "↑↓ move it. " : ""}Empty goes back to the saved value.`;
		return {
			render: (width) => [
				...wrapped(`${name}: ${help}`, width),
				...input.render(width),
				...wrapped(isRefused ? `Expected ${expected}.` : keys, width).map((row) =>
					this.theme.fg(isRefused ? "error" : "dim", row),
				),
				"",
				"",
			],
			handleInput: (key) => {
				const direction = name === "threshold" ? Number(matchesKey(key, "up")) - Number(matchesKey(key, "down")) : 0;
				const before = input.getValue();
				isRefused = false;
				if (isUntouched && /^[\w.]+/.test(decodeKittyPrintable(key) ?? key)) input.setValue("");
				isUntouched = false;
				if (direction) step(direction);
				else input.handleInput(key);
				if (input.getValue() !== before) this.trial = choiceOf(name, input.getValue()) ?? NO_CHOICES;
			},
			invalidate() {},
		};
	}

	private modelPicker(done: Done): Component {
		const models = this.controls.host.ctx.modelRegistry.getAvailable().map(nameOf);
		const all: SelectItem[] = [
			{ value: SESSION_MODEL, label: FIELDS.summaryModel.unset ?? "" },
			...models.map((value) => ({ value, label: oneLine(value, 200) })),
		];
		const filter = Object.assign(new Input(), { focused: true });
		const listOf = (items: SelectItem[]): SelectList => {
			const list = new SelectList(items, Math.max(3, rowsIn(this.tui) - ROWS_AROUND_LIST), getSelectListTheme());
			return Object.assign(list, { onSelect: ({ value }: SelectItem) => done(value), onCancel: () => done() });
		};
		let list = listOf(all);
		return {
			render: (width) => ["summaryModel: type to search", ...filter.render(width), ...list.render(width), "", ""],
			handleInput(key) {
				const before = filter.getValue();
				filter.handleInput(key);
				if (filter.getValue() === before) list.handleInput(key);
				else list = listOf(fuzzyFilter(all, filter.getValue(), ({ label }) => label));
			},
			invalidate() {},
		};
	}
}
