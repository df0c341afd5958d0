// The newest plan or todo list, from a tool that keeps one or from the assistant's own words.
import { contentText } from "@earendil-works/pi-ai";
import { oneLine } from "../../text.ts";
import { isRecord } from "../../values.ts";
import type { HistoryCall } from "../history.ts";
import { type Content, textOf } from "../sections.ts";
import { firstThatFit } from "./fit.ts";
import type { SplitHistory } from "./split-history.ts";

const LIST_TOOL = /todo|plan|task_?list/i;
/** These change one item a call, and no call shows the whole list. */
const CREATES = /^task_?create$/i;
const UPDATES = /^task_?update$/i;
const TEXT_KEYS = ["step", "content", "text", "subject", "title", "task", "name", "description"];
const PLAN_HEADING = /^[#* ]{0,6}(?:\p{L}{1,16} ){0,2}(?:plan|todos?|to-do list)[:* ]{0,4}$/iu;
const LIST_ITEM = /^ {0,8}(?:[-*]|\d{1,3}[.)]) /;
const CHECKBOX = /^ {0,8}[-*] \[[ xX]\] /;
const DONE = /^[-* ]{0,10}\[(?:x|done|completed?|cancell?ed)\]/i;
const LONGEST_ITEM = 300;

function itemLine(item: unknown): string[] {
	if (!isRecord(item)) return typeof item === "string" ? [item] : [];
	const text = TEXT_KEYS.map((key) => item[key]).find((value) => typeof value === "string");
	const state = item.status ?? ((item.done ?? item.completed) ? "done" : "open");
	return text ? [`[${state}] ${item.id === undefined ? "" : `${item.id}: `}${text}`] : [];
}

/** A tool that changes one item keeps its list in the result's details. */
function listIn({ args, result }: HistoryCall): string[] | undefined {
	const values = [result?.details, args].flatMap((holder) => (isRecord(holder) ? Object.values(holder) : []));
	const list = values.find(Array.isArray);
	return list?.flatMap(itemLine) ?? (typeof args.plan === "string" ? args.plan.split("\n") : undefined);
}

function planInText(text: string): string[] | undefined {
	const lines = text.split("\n");
	const heading = lines.findLastIndex((line) => PLAN_HEADING.test(line));
	const after = heading < 0 ? [] : lines.slice(heading + 1);
	const end = after.findIndex((line) => /^\S/.test(line) && !LIST_ITEM.test(line));
	const lists = [after.slice(0, end < 0 ? undefined : end), lines.filter((line) => CHECKBOX.test(line))];
	return lists.find((list) => list.filter((line) => LIST_ITEM.test(line)).length >= 2);
}

export function planIn({ replaced, calls, inherited }: SplitHistory): string[] {
	let plan = inherited["latest-plan"]?.lines.map(textOf) ?? [];
	const tasks: Record<string, unknown>[] = [];
	const callsAt = Map.groupBy(calls, ({ id }) => id);
	for (const { id, message, isWithheld } of replaced) {
		if (message.role === "assistant" && !isWithheld) plan = planInText(contentText(message.content)) ?? plan;
		for (const call of callsAt.get(id)?.filter((each) => each.isOk && !each.isWithheld) ?? []) {
			const { name, args } = call;
			if (CREATES.test(name)) tasks.push({ ...args, id: tasks.length + 1 });
			if (UPDATES.test(name)) Object.assign(tasks[Number(args.taskId) - 1] ?? {}, args);
			if (CREATES.test(name) || UPDATES.test(name)) plan = tasks.flatMap(itemLine);
			else if (LIST_TOOL.test(name)) plan = listIn(call) ?? plan;
		}
	}
	return plan.map((line) => oneLine(line, LONGEST_ITEM)).filter(Boolean);
}

/** Finished items give way first. */
export function planLines(plan: readonly string[], budget: number): Content {
	const { lines, leftOut } = firstThatFit(
		plan.toSorted((a, b) => Number(DONE.test(a)) - Number(DONE.test(b))),
		budget,
	);
	const fitting = new Set(lines);
	return { lines: plan.filter((line) => fitting.has(line)).slice(0, lines.length), leftOut };
}
