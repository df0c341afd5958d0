// A real session as a story for the probe, with the points at which both set-ups compact it.
import { runsOf } from "../bench/script.ts";
import { readWorkload } from "../bench/workload.ts";
import { notesTokensAt } from "../src/costs/model.ts";
import { formatTokens } from "../src/text.ts";
import type { Request, Story, Turn } from "./story.ts";

export interface RecordedStory extends Story {
	/** As text, what each compaction removes and the last does not keep. */
	removed: string[];
}

/** Real sessions are denser than the scripted one. */
export const RECORDED_CHARS_PER_TOKEN = 3;
const CLOSING_TURN: Turn = { text: "I will pause here." };

/** One call a turn, and a new request where the user steered. */
function requestsIn(file: string): Request[] {
	return runsOf(readWorkload(file)).flatMap(({ prompt, turns }) => {
		const requests: Request[] = [{ prompt, turns: [] }];
		for (const { reply, outputs, steering } of turns) {
			const calls = (reply.calls ?? []).map(({ name, args }, at): Turn => {
				return { text: at === 0 ? reply.text : "", call: { name, args, output: outputs[at]?.text ?? "" } };
			});
			requests
				.at(-1)
				?.turns.push(
					...(calls.length > 0 ? calls : [{ text: reply.text }]),
					...(steering ? [{ ...CLOSING_TURN }] : []),
				);
			if (steering) requests.push({ prompt: steering, turns: [] });
		}
		return requests;
	});
}

function textOf({ text, call }: Turn): string {
	const said = text ? `[Assistant]: ${text}\n` : "";
	return call ? `${said}[Call]: ${call.name} ${JSON.stringify(call.args)}\n[Result]: ${call.output}\n` : said;
}

/** It ends with the last compaction, or with the last that the session has room for. */
export function recordedStory(file: string, trigger: number, compactions: number): RecordedStory {
	const keepTokens = Math.round(trigger / 8);
	const requests: Request[] = [];
	const removed: string[] = [];
	let story: Request[] = [];
	let text = "";
	for (const { prompt, turns } of requestsIn(file)) {
		const played: Turn[] = [];
		requests.push({ prompt, turns: played });
		text += `[User]: ${prompt}\n`;
		for (const turn of turns) {
			played.push(turn);
			text += textOf(turn);
			const floor = removed.length > 0 ? notesTokensAt(trigger) : 0;
			if (!turn.call || removed.length === compactions || floor + text.length / RECORDED_CHARS_PER_TOKEN < trigger)
				continue;
			turn.compacts = true;
			// The last turn always stays, and either side may keep half as much again as it is asked to.
			const keptChars = Math.max(1.5 * keepTokens * RECORDED_CHARS_PER_TOKEN, textOf(turn).length);
			removed.push(text.slice(0, -keptChars));
			text = text.slice(-keptChars);
			story = requests.with(-1, { prompt, turns: [...played, CLOSING_TURN] });
		}
	}
	if (removed.length === 0) {
		const size = formatTokens(text.length / RECORDED_CHARS_PER_TOKEN);
		throw new Error(
			`it has about ${size} tokens, and no tool call past the ${formatTokens(trigger)} trigger. Lower --threshold`,
		);
	}
	const howToAnswer = "Answer in a sentence or two. If you cannot tell, say so.";
	return { requests: story, facts: [], howToAnswer, keepTokens, removed };
}
