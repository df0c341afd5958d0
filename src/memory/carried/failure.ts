// The last command that failed and has not passed since.
import { contentText } from "@earendil-works/pi-ai";
import { callsIn, commandOf, type HistoryMessage } from "../history.ts";
import { type Content, type Quote, textOf } from "../sections.ts";
import { isRead, pathsOf } from "./file-trail.ts";
import { lineTokens, shortened } from "./fit.ts";
import type { SplitHistory } from "./split-history.ts";

export interface Outcome {
	id: string;
	command: string;
	output: string;
	hasFailed: boolean;
}

/** Codex's shell tool reports the exit code in its text, and no error. */
const REPORTED_FAILURE = /^Process exited with code [1-9]/m;
const NEVER_FINISHED = /^(?:Command|Operation) aborted$|^Process running with session/m;
/** Their exit code 1 is an answer. */
const SEARCH = /^(?:grep|rg|which|test|diff)\s/;

function outcomesIn(past: readonly HistoryMessage[]): Outcome[] {
	const calls = Map.groupBy(callsIn(past), ({ id }) => id);
	return past.flatMap(({ id, message, isWithheld }): Outcome[] => {
		if (message.role === "bashExecution" && !message.cancelled && !isWithheld) {
			return [{ id, command: message.command, output: message.output, hasFailed: message.exitCode !== 0 }];
		}
		return (calls.get(id) ?? []).flatMap((call) => {
			const [command, output] = [commandOf(call), contentText(call.result?.content ?? [])];
			const isShell = command && !isRead(call) && pathsOf(call).length === 0;
			if (!isShell || NEVER_FINISHED.test(output)) return [];
			const hasFailed = !call.isOk || REPORTED_FAILURE.test(output.slice(0, 200));
			return call.isWithheld && hasFailed ? [] : { id, command, output, hasFailed };
		});
	});
}

export function failureIn({ replaced, kept, inherited }: SplitHistory): Outcome | undefined {
	const [command, output = ""] = inherited["last-failure"]?.lines.map(textOf) ?? [];
	const outcomes = [...(command ? [{ id: "", command, output, hasFailed: true }] : []), ...outcomesIn(replaced)];
	const keyOf = (outcome: Outcome): string => outcome.command.trim().replace(/\s+/g, " ");
	const latest = new Map([...outcomes, ...outcomesIn(kept)].map((outcome) => [keyOf(outcome), outcome]));
	return outcomes.findLast((each) => each.hasFailed && latest.get(keyOf(each)) === each && !SEARCH.test(each.command));
}

export function failureLines(failure: Outcome | undefined, budget: number): Content {
	if (!failure) return { lines: [] };
	const command: Quote = { tag: "failed-command", text: shortened(failure.command, budget / 3, "") };
	const room = budget - lineTokens(command) - lineTokens({ tag: "its-output", text: "" });
	return { lines: [command, { tag: "its-output", text: shortened(failure.output, room, failure.id, 0.3) }] };
}
