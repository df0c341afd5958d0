// Which trigger would have suited the user's own sessions.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { Configuration } from "../compaction/snapshot.ts";
import { nameOf } from "../messages.ts";
import { sum } from "../values.ts";
import { bestOf, Comparison, distinct, type ModelBills, type Row, recommend, saveArguments } from "./comparison.ts";
import { type FoundSession, type Reading, readSessionFile, type SkipReason } from "./session-files.ts";

/** A model that does clearly better with a trigger of its own. */
export interface Exception {
	model: string;
	row: Row;
	dollarsSaved: number;
}

export interface Verdict {
	rows: Row[];
	best: Row;
	exceptions: Exception[];
	/** What follows `/auto-compact save`, once for each command. */
	saves: string[];
}

export interface Advice {
	sessions: number;
	skipped: Record<SkipReason, number>;
	/** Those with prices, the most used first. */
	models: ModelBills[];
	/** The names of the others. */
	unpriced: string[];
	/** The names of those that Pi no longer lists. Their replies are left out. */
	unlisted: string[];
	/** There is none with too little history. */
	verdict?: Verdict;
}

export interface AdviceSources extends Reading {
	configurationFor(model: Model<Api>): Configuration;
}

export const MIN_REPLIES = 50;
/** A second setting must save this share of the whole bill. */
const EXCEPTION_SHARE = 0.1;

function exceptionFor({ model, replies, rows }: ModelBills, best: Row): Exception[] {
	const usual = rows.find(({ kind, name }) => kind === best.kind && name === best.name);
	if (!usual || replies < MIN_REPLIES) return [];
	const row = bestOf(distinct(rows).filter(({ kind }) => kind === "exact" || kind === "auto"));
	const dollarsSaved = usual.bill.dollars - row.bill.dollars;
	return dollarsSaved >= best.bill.dollars * EXCEPTION_SHARE ? [{ model: nameOf(model), row, dollarsSaved }] : [];
}

export function verdictOn({ rows, models }: Comparison): Verdict {
	const best = recommend(rows);
	if (best.kind === "current") return { rows, best, exceptions: [], saves: [] };
	const exceptions = models.flatMap((bills) => exceptionFor(bills, best));
	const saves = [saveArguments(best, models), ...exceptions.map(({ model, row }) => `${model} ${row.name}`)];
	return { rows, best, exceptions, saves };
}

export async function adviceFrom(files: readonly FoundSession[], sources: AdviceSources): Promise<Advice> {
	const skipped = { damaged: 0, foreign: 0, empty: 0, oversized: 0 };
	const comparison = new Comparison(sources.configurationFor);
	const [unpriced, unlisted] = [new Set<string>(), new Set<string>()];
	let sessions = 0;
	for (const file of files) {
		const work = await readSessionFile(file, sources);
		if (typeof work === "string") skipped[work]++;
		if (typeof work !== "object") continue;
		sessions++;
		for (const name of work.unlisted.models) unlisted.add(name);
		for (const turn of work.turns.filter(({ model }) => !(model.cost.input > 0))) {
			unpriced.add(nameOf(turn.model));
			turn.isLeftOut = true;
		}
		comparison.add(work);
	}
	const models = comparison.models.sort((a, b) => b.replies - a.replies);
	const hasEnough = sum(models, ({ replies }) => replies) >= MIN_REPLIES;
	return {
		sessions,
		skipped,
		models,
		unpriced: [...unpriced],
		unlisted: [...unlisted],
		verdict: hasEnough ? verdictOn(comparison) : undefined,
	};
}
