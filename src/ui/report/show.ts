import { keptItems } from "../../compaction/cut.ts";
import { nameOf } from "../../pi/models.ts";
import type { Session } from "../../session.ts";
import { PLAIN } from "../bar.ts";
import { contentsOf, type Weighed } from "./contents.ts";
import { ReportPanel } from "./panel.ts";
import { remarksOn } from "./remarks.ts";
import { type Report, renderReport } from "./render.ts";
import { timelineOf } from "./timeline.ts";

const PLAIN_COLUMNS = 80;

function gather(session: Session): Report {
	const status = session.refresh();
	const { tracker, size, model } = status;
	const { state } = session.compactor.slot;
	const isInForce = state.phase === "ready" && state.inForce;
	const items = isInForce ? [state.finished.item, ...keptItems(state.attempt.plan)] : tracker.context.items;
	const weighed = items.map((item): Weighed => ({ ...item, tokens: tracker.tokensOfItem(item) }));
	return {
		model: model ? nameOf(model) : "no model",
		size,
		remarks: remarksOn(status),
		...contentsOf(weighed, size),
		...timelineOf(session.host.ctx.sessionManager.getBranch()),
	};
}

/** Neither form is stored in the session, so the report never reaches the model. */
export async function showStatus(session: Session): Promise<void> {
	const { ctx, notices } = session.host;
	const report = gather(session);
	if (ctx.mode === "tui")
		await ctx.ui.custom<void>((tui, theme, _keys, done) => new ReportPanel(report, tui, theme, done));
	else notices.answer(renderReport(report, PLAIN_COLUMNS, PLAIN).join("\n"));
}
