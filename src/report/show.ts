import { keptItems } from "../compaction/plan.ts";
import { nameOf } from "../host/models.ts";
import type { Session } from "../session.ts";
import { PLAIN } from "../ui/bar.ts";
import { contentsOf, type Weighed } from "./contents.ts";
import { remarksOn } from "./outlook-text.ts";
import { ReportPanel } from "./panel.ts";
import { type Report, renderReport } from "./render.ts";
import { timelineOf } from "./timeline.ts";

const PLAIN_COLUMNS = 80;

function gather(session: Session): Report {
	const outlook = session.refresh();
	const { ledger, reading, model } = outlook;
	const { state } = session.compactor.slot;
	const isInForce = state.phase === "ready" && state.inForce;
	const items = isInForce ? [state.finished.item, ...keptItems(state.attempt.plan)] : ledger.context.items;
	const weighed = items.map((item): Weighed => ({ ...item, tokens: ledger.tokensOfItem(item) }));
	return {
		model: model ? nameOf(model) : "no model",
		reading,
		remarks: remarksOn(outlook),
		...contentsOf(weighed, reading),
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
