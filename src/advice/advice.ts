// Which trigger would have suited the user's own sessions, for each model that matters.
import { setImmediate } from "node:timers/promises";
import type { Api, Model } from "@earendil-works/pi-ai";
import { afterBreakAt, MIN_AUTO_TRIGGER_TOKENS } from "../costs/model.ts";
import { TYPICAL_REREADING } from "../costs/rereading.ts";
import { billWith, type Policy, plainPi } from "../costs/what-if.ts";
import type { Bill, Turn, Workload } from "../costs/workload.ts";
import { nameOf } from "../messages.ts";
import { type PiSettings, type RawSettings, readPiSettings } from "../pi/settings.ts";
import { isSelfHosted } from "../providers/hosts.ts";
import { parseSettings } from "../settings/parse.ts";
import { type LimitInputs, type Limits, limitsAt } from "../size/limits.ts";
import { sum } from "../values.ts";
import { type FoundSession, type Reading, readSessionFile, type SkipReason } from "./session-files.ts";

export interface TriggerBills {
	trigger: number;
	bill: Bill;
	/** The same with a summary before each break, from that size on. */
	withBreaks?: { afterBreak: number; bill: Bill };
}

export interface ModelBills {
	model: Model<Api>;
	/** On a subscription, or without prices, a bill is a count of tokens. */
	inTokens: boolean;
	isSelfHosted: boolean;
	sessions: number;
	replies: number;
	plain: Bill;
	triggers: TriggerBills[];
}

export interface Recommendation {
	trigger: number;
	/** Present where it pays, with the share of the bill that it saves. */
	afterBreak?: { tokens: number; saving: number };
}

export interface Advice {
	sessions: number;
	skipped: Record<SkipReason, number>;
	/** The dearest first. */
	models: ModelBills[];
	/** How many more were used, but too little to matter. */
	minorModels: number;
}

export interface AdviceSources extends Reading {
	settings: RawSettings;
	isSubscription(model: Model<Api>): boolean;
}

/** Compacting less forgets less, which is worth this share of the lowest bill. */
export const TOLERANCE_SHARE = 0.05;
export const MIN_REPLIES = 50;
const TRIGGERS_SHOWN = 6;
const MAX_MODELS = 3;
const MIN_SHARE_OF_TOKENS = 0.05;
/** A smaller saving is within the estimate's error. */
const MIN_BREAK_SAVING = 0.03;
const TYPICAL_FIXED_TOKENS = 4000;

const ROUND_TRIGGERS = [12, 16, 20, 25, 32, 40, 50, 60, 80, 100, 120, 150, 200, 300, 400, 600].map((k) => k * 1000);
/** Nothing lower is offered, since models then forget too much: the lowest that `auto` picks, or this share of the window. */
const MIN_TRIGGER_SHARE = 0.3;
/** So close to Pi's own limit, a trigger changes nothing. */
const MAX_SHARE_OF_LIMIT = 0.9;

/** At most `count` round triggers, spread over those that would really take effect. */
export function triggersToTry(inputs: LimitInputs, count: number): Limits[] {
	const lowest = Math.min(MIN_AUTO_TRIGGER_TOKENS, inputs.window * MIN_TRIGGER_SHARE);
	const all = ROUND_TRIGGERS.filter((trigger) => trigger >= lowest).flatMap((trigger) => {
		const limits = limitsAt(inputs, trigger);
		return limits.trigger === trigger && trigger <= limits.hardLimit * MAX_SHARE_OF_LIMIT ? limits : [];
	});
	const step = Math.max(1, (all.length - 1) / (count - 1));
	return Array.from({ length: count }, (_, at) => all[Math.round(at * step)] ?? []).flat();
}

const noBill = (): Bill => ({ dollars: 0, tokens: 0, compactions: 0 });

export function amountOf({ inTokens }: Pick<ModelBills, "inTokens">, bill: Bill): number {
	return inTokens ? bill.tokens : bill.dollars;
}

function limitInputsFor(model: Model<Api>, settings: RawSettings, piSettings: PiSettings): LimitInputs {
	return {
		...parseSettings(settings, [nameOf(model)]),
		window: model.contextWindow,
		piLimit: plainPi(model.contextWindow, piSettings).trigger,
		userPiKeep: piSettings.userKeepRecentTokens,
		fixedTokens: TYPICAL_FIXED_TOKENS,
	};
}

/** Adds up one model's bills under each policy. */
class Ledger {
	readonly bills: ModelBills;
	private readonly accounts: [Policy, Bill][] = [];

	constructor(model: Model<Api>, sources: AdviceSources) {
		const piSettings = readPiSettings(sources.settings, model);
		const writer = isSelfHosted(model) ? "blocking" : "background";
		const open = (policy: Policy): Bill => {
			const bill = noBill();
			this.accounts.push([policy, bill]);
			return bill;
		};
		const triggers = triggersToTry(limitInputsFor(model, sources.settings, piSettings), TRIGGERS_SHOWN).map(
			(limits) => {
				const afterBreak = afterBreakAt(limits.trigger, limits.floor, TYPICAL_REREADING.tokens);
				const mayPay = afterBreak < limits.trigger && writer === "background";
				const withBreaks = mayPay ? { afterBreak, bill: open({ ...limits, writer, afterBreak }) } : undefined;
				return { trigger: limits.trigger, bill: open({ ...limits, writer, afterBreak: Infinity }), withBreaks };
			},
		);
		const inTokens = sources.isSubscription(model) || !(model.cost.input > 0);
		const plain = open(plainPi(model.contextWindow, piSettings));
		this.bills = { model, inTokens, isSelfHosted: isSelfHosted(model), sessions: 0, replies: 0, plain, triggers };
	}

	async add(work: Workload): Promise<void> {
		const name = nameOf(this.bills.model);
		const own = new Set(work.turns.filter((turn) => !turn.isInherited && nameOf(turn.model) === name));
		if (own.size === 0) return;
		this.bills.sessions++;
		this.bills.replies += own.size;
		for (const [policy, total] of this.accounts) {
			const bill = billWith(work, policy, (turn: Turn) => own.has(turn));
			for (const part of ["dollars", "tokens", "compactions"] as const) total[part] += bill[part];
			// Pi gets a turn in between, as a long session takes a while.
			await setImmediate();
		}
	}
}

export async function adviceFrom(files: readonly FoundSession[], sources: AdviceSources): Promise<Advice> {
	const advice: Advice = { sessions: 0, skipped: { damaged: 0, foreign: 0, empty: 0 }, models: [], minorModels: 0 };
	const ledgers = new Map<string, Ledger>();
	for (const file of files) {
		const work = await readSessionFile(file, sources);
		if (typeof work === "string") advice.skipped[work]++;
		if (typeof work !== "object") continue;
		advice.sessions++;
		for (const [name, model] of new Map(work.turns.map(({ model }) => [nameOf(model), model]))) {
			const ledger = ledgers.get(name) ?? new Ledger(model, sources);
			ledgers.set(name, ledger);
			await ledger.add(work);
		}
	}
	const all = [...ledgers.values()].map(({ bills }) => bills).sort((a, b) => b.plain.tokens - a.plain.tokens);
	const least = sum(all, ({ plain }) => plain.tokens) * MIN_SHARE_OF_TOKENS;
	advice.models = all
		.filter(({ plain, replies }) => plain.tokens >= least && replies >= MIN_REPLIES)
		.slice(0, MAX_MODELS);
	advice.minorModels = all.length - advice.models.length;
	return advice;
}

/** The highest trigger whose bill is near the lowest. There is none if no session reached any. */
export function recommend(bills: ModelBills): Recommendation | undefined {
	// One's own server sends no bill, and rereads its cache for nothing, so fewer tokens would buy only more waiting.
	if (bills.isSelfHosted) return undefined;
	const amount = (bill: Bill): number => amountOf(bills, bill);
	const lowest = Math.min(...bills.triggers.map(({ bill }) => amount(bill)));
	const best = bills.triggers.findLast(({ bill }) => amount(bill) <= lowest * (1 + TOLERANCE_SHARE));
	if (!best || bills.triggers.every(({ bill }) => bill.compactions === 0)) return undefined;
	const { trigger, bill, withBreaks } = best;
	const saving = withBreaks ? 1 - amount(withBreaks.bill) / amount(bill) : 0;
	const pays = withBreaks && saving >= MIN_BREAK_SAVING;
	return { trigger, afterBreak: pays ? { tokens: withBreaks.afterBreak, saving } : undefined };
}
