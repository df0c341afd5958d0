import { nameOf } from "../../pi/models.ts";
import { PLAIN } from "../bar.ts";
import type { Controls } from "../command/controls.ts";
import { billsOf } from "./bills.ts";
import { contentsOf, type Weighed } from "./contents.ts";
import { ReportPanel } from "./panel.ts";
import { remarksOn } from "./remarks.ts";
import { type Report, renderReport } from "./render.ts";
import { timelineOf } from "./timeline.ts";

const PLAIN_COLUMNS = 80;

function gather(controls: Controls): Report {
	const status = controls.status();
	const { tracker, size, model } = status;
	const branch = controls.host.ctx.sessionManager.getBranch();
	const weighed = tracker.context.items.map((item): Weighed => ({ ...item, tokens: tracker.tokensOfItem(item) }));
	return {
		model: model ? nameOf(model) : "no model",
		size,
		remarks: remarksOn(status),
		...contentsOf(weighed, size),
		...timelineOf(branch),
		bills: billsOf(branch, status, controls.host),
	};
}

/** Neither form is stored in the session, so the report never reaches the model. */
export async function showStatus(controls: Controls): Promise<void> {
	const { ctx, notices } = controls.host;
	const report = gather(controls);
	if (ctx.mode === "tui")
		await ctx.ui.custom<void>((tui, theme, _keys, done) => new ReportPanel(report, tui, theme, done));
	else notices.answer(renderReport(report, PLAIN_COLUMNS, PLAIN).join("\n"));
}
