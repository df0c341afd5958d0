import type { Status } from "../../compaction/status.ts";
import { nameOf } from "../../pi/models.ts";
import { readChoice } from "../../settings/typed.ts";
import { oneLine } from "../../text.ts";
import type { Controls } from "../command/controls.ts";
import { showPage } from "../panel.ts";
import { billsOf } from "./bills.ts";
import { contentsOf, type SizedItem } from "./contents.ts";
import { showJson } from "./json.ts";
import { remarksOn } from "./remarks.ts";
import { type Report, renderReport } from "./render.ts";
import { timelineOf } from "./timeline.ts";

function gather(controls: Controls, status: Status): Report {
	const { tracker, size, model, limits, whyOff } = status;
	const branch = controls.host.ctx.sessionManager.getBranch();
	const weighed = tracker.context.items.map((item): SizedItem => ({ ...item, tokens: tracker.tokensOfItem(item) }));
	return {
		model: model ? nameOf(model) : "no model",
		size,
		room: whyOff
			? { upTo: size.window, label: "Left in the window" }
			: { upTo: limits.trigger, label: "Left to compaction" },
		remarks: remarksOn(status),
		...contentsOf(weighed, size),
		...timelineOf(branch),
		bills: billsOf(branch, status, controls.host),
	};
}

export async function showStatus(controls: Controls, format: string): Promise<void> {
	const { host } = controls;
	if (format && !readChoice(format, ["json"]))
		return host.notices.warn(`"${oneLine(format, 40)}" is not an argument of status. It takes json, or nothing.`);
	const status = controls.status();
	const report = gather(controls, status);
	if (format) showJson(host, report, status);
	else await showPage(host, (width, paint) => renderReport(report, width, paint));
}
