// The list that a todo tool keeps. Whether a plan in a reply still stands is for the summariser to judge.

import { contentText } from "@earendil-works/pi-ai";
import { plainText, wordsOfName } from "../log/calls.ts";
import type { HistoryCall } from "../log/history.ts";
import { quotedLine } from "../text.ts";
import { isRecord, sum } from "../values.ts";
import { type Content, firstThatFit, lineTokens } from "./lines.ts";
import type { SplitHistory } from "./split-history.ts";

const TODO_WORDS = /\b(?:todos?(?:write|read|list)?|plan|checklist|task ?list|tasks)\b/;
/** These two change one item a call, and no call shows the whole list. */
const CREATES = /^task_?create$/i;
const UPDATES = /^task_?update$/i;
const TEXT_KEYS = ["step", "content", "text", "subject", "title", "task", "name", "description"];
const DONE = /^\[(?:done|completed?|cancell?ed)\]/i;
const STATE_OR_NUMBER = /^(?:open|pending|in.progress|done|completed?|cancell?ed|\d{1,3})$/i;
const MAX_ITEM_CHARS = 300;
const FINISHED_SHARE = 1 / 8;

export function isTodoTool(name: string): boolean {
	return TODO_WORDS.test(wordsOfName(name));
}

/** Gives a value back if it may be quoted, and else a mark. */
type Quoter = (value: string) => string;

/** An item has a text and a state. Steps without a state are a proposal, which the user may have turned down. */
function lineOf(item: unknown, quote: Quoter): string | undefined {
	if (!isRecord(item)) return undefined;
	const text = TEXT_KEYS.map((key) => item[key]).find((value) => typeof value === "string");
	const isDone = item.done ?? item.completed;
	const state = typeof isDone === "boolean" ? (isDone ? "done" : "open") : item.status;
	if (text === undefined || typeof state !== "string") return undefined;
	const id = item.id === undefined ? "" : `${quote(String(item.id))}: `;
	return `[${quote(state)}] ${id}${quote(text)}`;
}

/** No request shows a result's details, which may repeat what another extension hid or only a script knew. */
function quoterFor({ calls, hasChanges }: SplitHistory): Quoter {
	const isTodoCall = ({ name }: HistoryCall): boolean => isTodoTool(name) || CREATES.test(name) || UPDATES.test(name);
	const todoCalls = calls.filter(isTodoCall);
	if (!hasChanges && !todoCalls.some(({ isNested }) => isNested)) return (value) => value;
	const ids = new Set(todoCalls.map(({ id }) => id));
	const shown = calls
		.filter(({ id }) => ids.has(id))
		.map(({ args, result }) => `${plainText(args)}\n${contentText(result?.content ?? [])}`);
	return (value) => {
		const isShown = value !== "" && shown.some((text) => text.includes(value));
		return isShown || STATE_OR_NUMBER.test(value) ? value : "(not shown)";
	};
}

/** A tool that changes one item keeps its list in the result's details. */
function listIn({ args, details }: HistoryCall, quote: Quoter): string[] | undefined {
	for (const [key, value] of [details, args].flatMap((holder) => (isRecord(holder) ? Object.entries(holder) : []))) {
		// An empty list has no shape, so its name has to tell.
		if (!Array.isArray(value) || (value.length === 0 && !TODO_WORDS.test(wordsOfName(key)))) continue;
		const lines = value.map((item) => lineOf(item, quote));
		if (lines.every((line) => line !== undefined)) return lines;
	}
	return undefined;
}

export function todoListIn(history: SplitHistory): string[] {
	const { replaced, calls } = history;
	const quote = quoterFor(history);
	let list: string[] = [];
	const tasks: Record<string, unknown>[] = [];
	// A call that asked the user something may have been answered with no.
	const asked = new Set(replaced.flatMap(({ id, dialogTitle }) => (dialogTitle === undefined ? [] : id)));
	for (const call of calls.filter(({ id, isOk, dialog }) => isOk && !dialog && !asked.has(id))) {
		const { name, args } = call;
		if (CREATES.test(name)) tasks.push({ status: "open", ...args, id: tasks.length + 1 });
		if (UPDATES.test(name)) Object.assign(tasks[Number(args.taskId) - 1] ?? {}, args);
		if (CREATES.test(name) || UPDATES.test(name)) list = tasks.flatMap((task) => lineOf(task, quote) ?? []);
		else if (isTodoTool(name)) list = listIn(call, quote) ?? list;
	}
	return list.map((line) => quotedLine(line, MAX_ITEM_CHARS));
}

/** Finished items give way first, and are worth only a small share of the room. */
export function todoLines(list: readonly string[], budget: number): Content {
	const openFirst = list.toSorted((a, b) => Number(DONE.test(a)) - Number(DONE.test(b)));
	const open = sum(list, (line) => (DONE.test(line) ? 0 : lineTokens(line)));
	const { lines, leftOut } = firstThatFit(openFirst, Math.min(budget, open + budget * FINISHED_SHARE));
	const fitting = new Set(lines);
	return { lines: list.filter((line) => fitting.has(line)).slice(0, lines.length), leftOut };
}
