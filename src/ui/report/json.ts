// The report for programs. docs/reference/status.md describes each field, and none may change its meaning.
import { writeFileSync } from "node:fs";
import type { Status } from "../../compaction/status.ts";
import type { Host } from "../../pi/host.ts";
import type { Report } from "./render.ts";

/** This keeps the line well inside a pipe's buffer, which a synchronous write must not overrun. */
const MAX_ATTEMPTS = 50;
const STDOUT = 1;

function asJson(report: Report, { size, limits, mode, word, reason, whyOff, tracker }: Status): object {
	const { model, parts, attempts, sizes, bills } = report;
	const outcomes = Object.entries(Object.groupBy(attempts, ({ outcome }) => outcome));
	return {
		type: "auto_compact_status",
		version: 1,
		model,
		tokens: size.tokens,
		isEstimate: size.estimated,
		window: size.window,
		enabled: !whyOff,
		trigger: limits.trigger,
		triggerSetBy: limits.decidedBy,
		mode,
		state: word ?? "waiting",
		next: reason,
		contents: parts.map(({ kind, label, tokens }) => ({ kind, label, tokens })),
		turns: sizes.length,
		peak: Math.round(sizes.reduce((most, each) => Math.max(most, each), size.tokens)),
		outcomes: Object.fromEntries(outcomes.map(([outcome, each]) => [outcome, each.length])),
		attempts: attempts.slice(-MAX_ATTEMPTS),
		learned: tracker.facts.describe(),
		bills: bills?.rows ?? [],
	};
}

/** Without a UI, Pi sends what an extension writes to `process.stdout` to stderr. */
export function showJson({ ctx, notices }: Host, report: Report, status: Status): void {
	const line = JSON.stringify(asJson(report, status));
	if (ctx.hasUI) notices.answer(line);
	else writeFileSync(STDOUT, `${line}\n`);
}
