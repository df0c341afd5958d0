import { nameOf } from "../../pi/models.ts";
import type { Controls } from "../command/controls.ts";
import { showPage } from "../panel.ts";
import { billsOf } from "./bills.ts";
import { contentsOf, type SizedItem } from "./contents.ts";
import { remarksOn } from "./remarks.ts";
import { type Report, renderReport } from "./render.ts";
import { timelineOf } from "./timeline.ts";

function gather(controls: Controls): Report {
	const status = controls.status();
	const { tracker, size, model } = status;
	const branch = controls.host.ctx.sessionManager.getBranch();
	const weighed = tracker.context.items.map((item): SizedItem => ({ ...item, tokens: tracker.tokensOfItem(item) }));
	return {
		model: model ? nameOf(model) : "no model",
		size,
		remarks: remarksOn(status),
		...contentsOf(weighed, size),
		...timelineOf(branch),
		bills: billsOf(branch, status, controls.host),
	};
}

export function showStatus(controls: Controls): Promise<void> {
	const report = gather(controls);
	return showPage(controls.host, (width, paint) => renderReport(report, width, paint));
}
