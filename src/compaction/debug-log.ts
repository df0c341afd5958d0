// With PI_AUTO_COMPACT_DEBUG=<file>: a line for each event, decision and effect, for bug reports.
import { appendFileSync } from "node:fs";
import type { Host } from "../pi/host.ts";
import { errorText } from "../text.ts";
import type { Effect, Event } from "./state.ts";
import type { Status } from "./status.ts";

const VARIABLE = "PI_AUTO_COMPACT_DEBUG";
/** Only these hold words of ours. Any other text may come from the conversation, and is left out. */
const OWN_WORDS = new Set([
	"type",
	"kind",
	"failure",
	"outcome",
	"route",
	"level",
	"to",
	"customType",
	"lesson",
	"mode",
	"due",
	"word",
	"job",
]);
/** These hold whole messages, whose own fields may have any of the names above. */
const LEFT_OUT = new Set(["drafts", "entry", "compaction", "details", "revised", "usage", "recordedUsage"]);

function withoutText(key: string, value: unknown): unknown {
	if (LEFT_OUT.has(key) || Array.isArray(value)) return undefined;
	return typeof value === "string" && !OWN_WORDS.has(key) ? undefined : value;
}

/** `statusAfter` is called only where there is a log. */
export function logStep({ notices }: Host, event: Event, effects: readonly Effect[], statusAfter: () => Status): void {
	const file = process.env[VARIABLE];
	if (!file) return;
	const { size, limits, startAt, isFull, mode, job, due, word } = statusAfter();
	const { trigger } = limits;
	const decision = {
		tokens: size.tokens,
		window: size.window,
		trigger,
		startAt,
		isFull,
		mode,
		job: job.kind,
		due,
		word,
	};
	const line = (what: string, value: object): string =>
		`${new Date().toISOString()} ${process.pid} ${what} ${JSON.stringify(value, withoutText)}\n`;
	const lines = [line("event", event), line("decision", decision), ...effects.map((effect) => line("effect", effect))];
	try {
		appendFileSync(file, lines.join(""));
	} catch (error) {
		notices.warnOnce(`${VARIABLE} names a file that cannot be written: ${errorText(error)}`, VARIABLE);
	}
}
