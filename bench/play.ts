// Plays a workload through the real Pi, in one set-up.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { CHARS_PER_TOKEN, ScriptedModel } from "../dev/model/server.ts";
import { blankSummary } from "../dev/model/text.ts";
import type { ModelRequest, Reply } from "../dev/model/types.ts";
import { RpcPi } from "../dev/rpc.ts";
import { ROOT, Sandbox } from "../dev/sandbox.ts";
import { type Run, replyOf, type Turn } from "./script.ts";

export interface SetUp {
	name: string;
	hasExtension: boolean;
	settings: Record<string, unknown>;
}

export interface Played {
	setUp: SetUp;
	requests: ModelRequest[];
	/** When each run was prompted, and when it settled. */
	spans: { from: number; to: number }[];
	entries: SessionEntry[];
	cutShort: number;
	refused: number;
}

/** About the JSON around one message on the wire: role, ids and punctuation. */
const FRAMING_CHARS = 100;
const SUMMARY_CHARS = 4000;
const SUMMARY_TOKENS_PER_SECOND = 50;
/** A long break only helps a background summary, and would make the replay slow. */
const LONGEST_PAUSE_MS = 20_000;
export const SUMMARY_MS = (1000 * SUMMARY_CHARS) / CHARS_PER_TOKEN / SUMMARY_TOKENS_PER_SECOND;

/** `speed` divides every delay: the model's, the summariser's and the user's. */
export async function play(runs: readonly Run[], setUp: SetUp, speed: number, onTurn: () => void): Promise<Played> {
	let turnsLeft: Turn[] = [];
	let [turns, summaries, cutShort, refused] = [0, 0, 0, 0];
	const script = async (request: ModelRequest): Promise<Reply> => {
		// Only the sizes are needed later, and the text of a long replay would fill the memory.
		Object.assign(request, { text: "", turns: [], body: {} });
		if (request.kind !== "agent") return sleep(SUMMARY_MS / speed, { text: blankSummary(SUMMARY_CHARS, ++summaries) });
		const turn = turnsLeft.shift();
		if (!turn) return { error: { status: 400, message: "A request that the workload does not hold." } };
		const { step, steering } = turn;
		if (steering) await pi.send("steer", { message: steering });
		await sleep(step.ms / speed);
		onTurn();
		return replyOf(step, ++turns);
	};
	const model = await ScriptedModel.start(script, { framingChars: FRAMING_CHARS });
	const sandbox = new Sandbox({ url: model.url, settings: setUp.settings });
	const extensions = [join(import.meta.dirname, "replay-tools.ts"), ...(setUp.hasExtension ? [ROOT] : [])];
	const pi: RpcPi = new RpcPi(sandbox, ["--no-session", ...extensions.flatMap((path) => ["-e", path])]);
	try {
		await pi.send("get_state");
		const spans: Played["spans"] = [];
		for (const run of runs) {
			await sleep(Math.min(run.pauseMs, LONGEST_PAUSE_MS) / speed);
			turnsLeft = [...run.turns];
			const from = performance.now();
			await pi.prompt(run.prompt).catch(() => refused++);
			spans.push({ from, to: performance.now() });
			if (turnsLeft.length > 0) cutShort++;
		}
		return { setUp, requests: model.requests, spans, entries: await pi.entries(), cutShort, refused };
	} finally {
		await pi.close();
		model.close();
		sandbox.remove();
	}
}
