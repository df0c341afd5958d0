// Plays one session of real text through the real Pi, and compares both displays with each request.

import { join } from "node:path";
import { EmbeddedPi } from "../dev/embedded.ts";
import { ScriptedModel } from "../dev/model/server.ts";
import { blankSummary, seededRandom } from "../dev/model/text.ts";
import type { ModelRequest, Reply } from "../dev/model/types.ts";
import { ROOT, Sandbox } from "../dev/sandbox.ts";
import type { Displays } from "./displays.ts";

export interface Trial {
	countTokens: (text: string) => number;
	/** What the agent reads, and what is said. */
	documents: readonly string[];
	/** Read instead in one turn out of three, since real work changes its material. */
	others: readonly string[];
	turns: number;
	seed: number;
	trigger: number;
}

/** Signed errors, as shares of the request. Pi's footer has no figure just after a compaction. */
export interface Reading {
	when: "first" | "compacted" | "later";
	ours: number;
	footer: number;
}

const TURNS_PER_PROMPT = 10;
/** Results are spread evenly over the logarithm of their size, which gives many small ones and a few large. */
const [LEAST_CHARS, MOST_CHARS] = [200, 24_000];

export async function readings({ countTokens, documents, others, turns, seed, trigger }: Trial): Promise<Reading[]> {
	const random = seededRandom(seed);
	const excerpt = (from: readonly string[], chars: number): string => {
		let text = "";
		while (text.length < chars) {
			const document = from[Math.floor(random() * from.length)] ?? "";
			const start = Math.floor(random() * Math.max(0, document.length - chars));
			text += `${document.slice(start, start + chars - text.length)}\n`;
		}
		return text.toWellFormed();
	};
	let turn = 0;
	const script = ({ kind }: ModelRequest): Reply => {
		if (kind !== "agent") return { text: blankSummary(0) + excerpt(documents, 3000) };
		if (++turn % TURNS_PER_PROMPT === 0) return { text: excerpt(documents, 600) };
		const chars = Math.round(LEAST_CHARS * (MOST_CHARS / LEAST_CHARS) ** random());
		sandbox.write(`project/${turn}.txt`, excerpt(random() < 1 / 3 ? others : documents, chars));
		return { text: excerpt(documents, 80), calls: [{ name: "read", args: { path: `${turn}.txt` } }] };
	};
	const model = await ScriptedModel.start(script, { countTokens, cache: false });
	const settings = { autoCompactPct: { maxTokens: trigger, mode: "blocking" } };
	const sandbox: Sandbox = new Sandbox({ url: model.url, settings });
	const pi = new EmbeddedPi(sandbox, ["-e", ROOT, "-e", join(import.meta.dirname, "displays.ts")]);
	try {
		while (turn < turns) await pi.prompt(`Look at this: ${excerpt(documents, 200)}`);
		const shown = pi.lines.flatMap((line) =>
			line.statusKey === "displays" ? [JSON.parse(line.statusText ?? "")] : [],
		);
		return model.agentRequests.map((request, at) => {
			const { ours, footer, isEstimate } = shown[at] as Displays;
			const error = (tokens: number | null): number => (tokens ?? Number.NaN) / request.tokens - 1;
			return {
				when: at === 0 ? "first" : isEstimate ? "compacted" : "later",
				ours: error(ours),
				footer: error(footer),
			};
		});
	} finally {
		await pi.close();
		model.close();
		sandbox.remove();
	}
}
