// What the same work costs under each setting, and which one to choose. Advice, the report and the offer all go by this.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { Configuration } from "../compaction/snapshot.ts";
import { MIN_AUTO_TRIGGER_TOKENS } from "../costs/model.ts";
import { billWith, type Policy, plainPi } from "../costs/what-if.ts";
import { type Bill, sessionStatsOf, type Workload } from "../costs/workload.ts";
import { nameOf } from "../messages.ts";
import { pricesAt } from "../providers/hosts.ts";
import { DEFAULT_THRESHOLD, DEFAULTS, NO_MODEL, type Settings, written } from "../settings/schema.ts";
import { computeLimits } from "../size/limits.ts";
import { formatTokens } from "../text.ts";
import { sum } from "../values.ts";

/** A way to set the trigger. */
export interface Option {
	/** A cap suits every window. An exact size suits only the model that it was chosen for. */
	kind: "cap" | "auto" | "exact" | "current" | "plain";
	name: string;
	values: Partial<Pick<Settings, "threshold" | "maxTokens">>;
}

export interface Row extends Option {
	bill: Bill;
}

export interface ModelBills {
	model: Model<Api>;
	configuration: Configuration;
	replies: number;
	rows: Row[];
}

/** Compacting less forgets less, which is worth this share of the lowest bill. */
export const TOLERANCE_SHARE = 0.05;
/** A smaller difference is within the estimate's error. */
export const NOTABLE_SHARE = 0.03;

/** None is below the lowest that `auto` picks, since models then forget too much. */
const CAPS = [60, 80, 100, 120, 150, 200, 300].map((k) => k * 1000);
const EXACT_SIZES = [20_000, 32_000, 40_000, 50_000, ...CAPS, 400_000, 600_000];
/** On a small window an exact size may be lower, down to this share. */
const MIN_TRIGGER_SHARE = 0.3;
/** So close to Pi's own limit, a trigger changes nothing. */
const MAX_TRIGGER_SHARE = 0.8;

/** A setting of the trigger, as the tables name it. */
export function triggerName({
	enabled,
	threshold,
	maxTokens,
}: Pick<Settings, "enabled" | "threshold" | "maxTokens">): string {
	if (!enabled) return "off";
	const trigger = String(written("threshold", threshold));
	if (!maxTokens) return trigger;
	return `${threshold === DEFAULT_THRESHOLD ? "" : `${trigger}, `}cap ${formatTokens(maxTokens)}`;
}

const AS_IT_IS: Option = { kind: "current", name: "", values: {} };
export const DEFAULT_NAME = triggerName(DEFAULTS);

function optionsFor({ contextWindow }: Model<Api>, current: Settings): Option[] {
	const option = (kind: Option["kind"], threshold: Settings["threshold"], maxTokens = 0): Option => ({
		kind,
		name: triggerName({ enabled: true, threshold, maxTokens }),
		values: { threshold, maxTokens },
	});
	const lowest = Math.min(MIN_AUTO_TRIGGER_TOKENS, contextWindow * MIN_TRIGGER_SHARE);
	const sizes = EXACT_SIZES.filter((size) => size >= lowest && size <= contextWindow * MAX_TRIGGER_SHARE);
	return [
		option("auto", "auto"),
		...CAPS.map((cap) => option("cap", DEFAULT_THRESHOLD, cap)),
		...sizes.map((size) => option("exact", size)),
		{ kind: "current", name: triggerName(current), values: {} },
		{ kind: "plain", name: "Plain Pi", values: {} },
	];
}

/** What the live extension would do under this option, by the very function that it goes by. */
function policyOf({ kind, values }: Option, model: Model<Api>, configuration: Configuration, work: Workload): Policy {
	const { piSettings, sources } = configuration;
	const settings = { ...configuration.settings, ...values };
	const plain = plainPi(model.contextWindow, piSettings);
	const isOff = !settings.enabled || model.contextWindow < settings.minContextWindow;
	if (kind === "plain" || (kind === "current" && isOff)) return plain;
	const isLong = work.turns.some(({ billing }) => billing === "longWrite");
	const { trigger, startAt, ceiling, keepTokens, afterBreak } = computeLimits({
		settings,
		sources: kind === "exact" ? { threshold: { layer: "command" } } : sources,
		window: model.contextWindow,
		prices: pricesAt(model, isLong ? "long" : "short"),
		piLimit: plain.trigger,
		userPiKeep: piSettings.userKeepRecentTokens,
		fixedTokens: work.fixedTokens,
		sessionStats: sessionStatsOf(work),
	});
	if (settings.mode === "pi" || settings.mode === "idle") return { ...plain, trigger, ceiling: trigger };
	const waits = settings.mode === "blocking" || settings.summaryModel === NO_MODEL;
	return { trigger, startAt, ceiling, keepTokens, afterBreak, writer: waits ? "blocking" : "background" };
}

export function total(bills: readonly Bill[]): Bill {
	return {
		dollars: sum(bills, ({ dollars }) => dollars),
		tokens: sum(bills, ({ tokens }) => tokens),
		compactions: sum(bills, ({ compactions }) => compactions),
	};
}

/** Adds sessions up, model by model. */
export class Comparison {
	private readonly byModel = new Map<string, ModelBills>();
	private readonly configurationFor: (model: Model<Api>) => Configuration;

	constructor(configurationFor: (model: Model<Api>) => Configuration) {
		this.configurationFor = configurationFor;
	}

	get models(): ModelBills[] {
		return [...this.byModel.values()];
	}

	/** The options that can cover every model, with the bills of all. */
	get rows(): Row[] {
		const all = this.models.flatMap(({ rows }) => rows).filter(({ kind }) => kind !== "exact");
		const groups = Map.groupBy(all, ({ kind, name }) => (kind === "current" ? kind : name));
		return [...groups.values()].map((same) => {
			const first = same[0] as Row;
			const name = same.every((row) => row.name === first.name) ? first.name : "by model";
			return { ...first, name, bill: total(same.map(({ bill }) => bill)) };
		});
	}

	add(work: Workload): void {
		const models = [...new Set(work.turns.map(({ model }) => model))].map(
			(model) => [model, this.configurationFor(model)] as const,
		);
		const paid = work.turns.filter(({ isLeftOut }) => !isLeftOut);
		for (const turns of Map.groupBy(paid, ({ model }) => nameOf(model)).values()) {
			const bills = this.billsOf((turns[0] as (typeof turns)[number]).model);
			const own = new Set(turns);
			// Many options come to the same on one model.
			const played = new Map<string, Bill>();
			bills.replies += own.size;
			for (const row of bills.rows) {
				const policies = new Map<Model<Api>, Policy>();
				for (const [model, configuration] of models) {
					const applies = row.kind !== "exact" || nameOf(model) === nameOf(bills.model);
					policies.set(model, policyOf(applies ? row : AS_IT_IS, model, configuration, work));
				}
				const key = JSON.stringify([...policies.values()]);
				const policyFor = (model: Model<Api>): Policy => policies.get(model) as Policy;
				const bill = played.get(key) ?? billWith(work, policyFor, (turn) => own.has(turn));
				played.set(key, bill);
				row.bill = total([row.bill, bill]);
			}
		}
	}

	private billsOf(model: Model<Api>): ModelBills {
		const known = this.byModel.get(nameOf(model));
		if (known) return known;
		const configuration = this.configurationFor(model);
		const rows = optionsFor(model, configuration.settings).map((option) => ({ ...option, bill: total([]) }));
		const bills = { model, configuration, replies: 0, rows };
		this.byModel.set(nameOf(model), bills);
		return bills;
	}
}

export function rowOf(rows: readonly Row[], kind: "auto" | "current" | "plain"): Row {
	return rows.find((row) => row.kind === kind) as Row;
}

/** Without the caps that change nothing beside a lower one. The sessions say nothing in favour of those. */
export function distinct(rows: readonly Row[]): Row[] {
	return rows.filter(({ kind, bill }, at) => {
		const lower = rows[at - 1];
		return !(lower?.kind === kind && lower.bill.tokens === bill.tokens);
	});
}

function nearLowest(rows: readonly Row[]): Row[] {
	const lowest = Math.min(...rows.map(({ bill }) => bill.dollars));
	return rows.filter(({ bill }) => bill.dollars <= lowest * (1 + TOLERANCE_SHARE));
}

/** Of the rows whose bill is near the lowest, the one that compacts least, and then the last. */
export function bestOf(rows: readonly Row[]): Row {
	const near = nearLowest(rows);
	const fewest = Math.min(...near.map(({ bill }) => bill.compactions));
	return near.findLast(({ bill }) => bill.compactions === fewest) as Row;
}

/** The one setting for every model. A current one that is near the lowest bill stays, so that the advice does not waver. */
export function recommend(rows: readonly Row[]): Row {
	const current = rowOf(rows, "current");
	const candidates = distinct(rows).filter(({ kind }) => kind === "cap" || kind === "auto");
	if (!nearLowest([current, ...candidates]).includes(current)) return bestOf(candidates);
	// The default suits only windows like these. A cap that does the same here suits larger ones too.
	const isTwin = ({ kind, bill }: Row): boolean =>
		kind === "cap" && bill.compactions > 0 && bill.tokens === current.bill.tokens;
	return (current.name === DEFAULT_NAME && candidates.find(isTwin)) || current;
}

/** What follows `/auto-compact save` to get a cap or `auto`. */
export function saveArguments({ kind, name, values }: Option, models: readonly ModelBills[]): string {
	if (kind !== "cap") return name;
	const isDefault = models.every(
		({ configuration: { settings } }) => settings.enabled && settings.threshold === DEFAULT_THRESHOLD,
	);
	const threshold = isDefault ? "" : `${written("threshold", DEFAULT_THRESHOLD)} `;
	return `${threshold}maxTokens=${written("maxTokens", values.maxTokens ?? 0)}`;
}
