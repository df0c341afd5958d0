// With PI_AUTO_COMPACT_DEBUG=<file>: a line for each event, decision and effect, for bug reports.
import { appendFileSync } from "node:fs";
import type { Host } from "../pi/host.ts";
import { errorText } from "../text.ts";
import { stateWord } from "./explain.ts";
import type { Effect, Event } from "./state.ts";
import type { Status } from "./status.ts";

const DEBUG_VARIABLE = "PI_AUTO_COMPACT_DEBUG";
/** Only these hold words of ours. Any other text may come from the conversation, and is left out. */
const OWN_WORDS = new Set([
	"type",
	"kind",
	"failure",
	"outcome",
	"route",
	"level",
	"moment",
	"reason",
	"name",
	"quirk",
	"mode",
	"urgency",
	"writer",
	"word",
	"job",
]);
/** These hold whole messages, whose own fields may have any of the names above. */
const LEFT_OUT = new Set(["entry", "compaction", "details", "usage", "recordedUsage"]);

function withoutText(key: string, value: unknown): unknown {
	if (LEFT_OUT.has(key) || Array.isArray(value)) return undefined;
	return typeof value === "string" && !OWN_WORDS.has(key) ? undefined : value;
}

/** `statusAfter` is called only where there is a log. */
export function logStep({ notices }: Host, event: Event, effects: readonly Effect[], statusAfter: () => Status): void {
	const file = process.env[DEBUG_VARIABLE];
	if (!file) return;
	const status = statusAfter();
	const { size, limits, startAt, urgency, mode, state } = status;
	const { tokens, window } = size;
	const decision = {
		tokens,
		window,
		trigger: limits.trigger,
		startAt,
		urgency,
		mode,
		job: state.job.kind,
		word: stateWord(status),
	};
	const line = (what: string, value: object): string =>
		`${new Date().toISOString()} ${process.pid} ${what} ${JSON.stringify(value, withoutText)}\n`;
	const lines = [line("event", event), line("decision", decision), ...effects.map((effect) => line("effect", effect))];
	try {
		appendFileSync(file, lines.join(""));
	} catch (error) {
		notices.warnOnce(`${DEBUG_VARIABLE} names a file that cannot be written: ${errorText(error)}`, DEBUG_VARIABLE);
	}
}
