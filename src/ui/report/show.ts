// `/auto-compact status`: gathers the report, and shows it to people or to programs.
import { writeFileSync } from "node:fs";
import { stateWord, whatComesNext } from "../../compaction/explain.ts";
import type { Status } from "../../compaction/status.ts";
import { nameOf } from "../../messages.ts";
import { readChoice } from "../../settings/typed.ts";
import { oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";
import { showPage } from "../panel.ts";
import { onFile, triggerOrigin } from "../settings/rows.ts";
import { billsOf } from "./bills.ts";
import { contentsOf, sizedItems } from "./contents.ts";
import { remarksOn } from "./remarks.ts";
import { type Report, renderReport } from "./render.ts";
import { timelineOf } from "./timeline.ts";

/** This keeps the line well inside a pipe's buffer, which a synchronous write must not overrun. */
const MAX_ATTEMPTS = 50;
const STDOUT = 1;

function gather(controls: Controls, status: Status): Report {
	const { view, meter, size, model, limits, isOff } = status;
	const setBy = triggerOrigin(status, onFile(controls));
	return {
		model: model ? nameOf(model) : "no model",
		size,
		room: isOff
			? { upTo: size.window, label: "Left in the window" }
			: { upTo: limits.trigger, label: "Left to compaction" },
		triggerSetBy: setBy,
		remarks: remarksOn(status, setBy),
		...contentsOf(sizedItems(view.context.items, meter), size),
		...timelineOf(view.entries, status.state.job.kind !== "none"),
		bills: billsOf(controls),
	};
}

/** docs/reference/status.md describes each field, and none may change its meaning. */
export function statusAsJson(controls: Controls): object {
	const status = controls.status();
	const report = gather(controls, status);
	const { size, limits, mode, isOff, view } = status;
	const { model, parts, attempts, sizes, bills } = report;
	const outcomes = Object.entries(Object.groupBy(attempts, ({ outcome }) => outcome));
	return {
		type: "auto_compact_status",
		version: 1,
		model,
		tokens: size.tokens,
		isEstimate: size.estimated,
		window: size.window,
		enabled: !isOff,
		trigger: limits.trigger,
		triggerSetBy: report.triggerSetBy,
		mode: status.writer === "other" ? "pi" : mode,
		state: stateWord(status) ?? "waiting",
		next: whatComesNext(status),
		contents: parts.map(({ kind, label, tokens }) => ({ kind, label, tokens })),
		turns: sizes.length,
		peak: Math.round(sizes.reduce((most, each) => Math.max(most, each), size.tokens)),
		outcomes: Object.fromEntries(outcomes.map(([outcome, each]) => [outcome, each.length])),
		attempts: attempts.slice(-MAX_ATTEMPTS),
		learned: view.quirks.inWords(),
		bills: bills?.rows ?? [],
	};
}

export async function showStatus(controls: Controls, format: string): Promise<void> {
	const { host } = controls;
	if (format && !readChoice(format, ["json"]))
		return host.notices.warn(`"${oneLine(format, 40)}" is not an argument of status. It takes json, or nothing.`);
	if (!format) {
		const report = gather(controls, controls.status());
		return void (await showPage(host, (width, paint) => renderReport(report, width, paint)));
	}
	const line = JSON.stringify(statusAsJson(controls));
	// Without a UI, Pi sends what an extension writes to `process.stdout` to stderr.
	if (host.ctx.hasUI) host.notices.answer(line);
	else writeFileSync(STDOUT, `${line}\n`);
}
