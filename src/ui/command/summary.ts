// Reading, correcting and undoing a summary.

import type { Revision } from "../../compaction/revision.ts";
import { editOfCurrent, editOfNewest, newestText, undoOfCurrent } from "../../compaction/revision.ts";
import type { Status } from "../../compaction/status.ts";
import { linesAdded } from "../../log/summaries.ts";
import { withoutSections } from "../../log/tags.ts";
import type { Host } from "../../pi/host.ts";
import { readChoice } from "../../settings/typed.ts";
import { errorText, formatTokens, oneLine, printable } from "../../text.ts";
import { showPage } from "../panel.ts";
import { summaryPage } from "../summary-page.ts";
import type { Controls } from "./controls.ts";

const NO_SUMMARY_YET = "There is no summary yet. To have one written, type /auto-compact now.";

export async function showSummary(controls: Controls): Promise<void> {
	const { host } = controls;
	const page = summaryPage(controls.status());
	if (page) await showPage(host, page);
	else host.notices.answer(NO_SUMMARY_YET);
}

/** What takes the user's last correction back, if no compaction has come since. */
function lastCorrectionUndone(host: Host, status: Status): Revision | undefined {
	const { readyVersions, active } = status.view.summaries;
	const ofReady = status.state.job.kind === "ready" ? readyVersions.at(-1) : undefined;
	if (ofReady !== undefined) return editOfNewest(host, status, withoutSections(ofReady));
	const inForce = active.at(-1)?.versions.at(-2);
	return inForce === undefined ? undefined : editOfCurrent(host, status, withoutSections(inForce));
}

/** The newer summary, with the lines that the user added to the older. */
function carriedOver(newer: string, older: string, typed: string): string {
	const added = linesAdded(older, typed);
	return added.length > 0 ? `${newer}\n\n## Corrections\n${added.join("\n")}` : newer;
}

/** The run goes on behind the dialog. Whatever stands in the way then opens it again, so that no typing is lost. */
export async function editSummary(controls: Controls): Promise<void> {
	const { host } = controls;
	const { notices, lifetime } = host;
	let original = newestText(controls.status());
	if (original === undefined) return notices.answer(NO_SUMMARY_YET);
	if (!host.ctx.hasUI) return notices.warn("Editing needs Pi's editor dialog, which this mode lacks.");
	const isReady = controls.status().state.job.kind === "ready";
	let [title, draft] = [isReady ? "Correct the new summary. It then takes effect" : "Correct the summary", original];
	for (;;) {
		const typed = await host.ctx.ui.editor(title, printable(draft));
		if (lifetime.isOver) return;
		const text = withoutSections(printable(typed ?? original));
		if (text === withoutSections(printable(original))) return notices.answer("The summary is unchanged.");
		if (!text)
			return notices.warn(
				"The summary is unchanged, as it cannot be empty. To get rid of it, type /auto-compact undo.",
			);
		const newest = newestText(controls.status());
		if (newest === undefined) return notices.warn(`That summary has been dropped. Your text was:\n${text}`);
		if (newest !== original) {
			title = "A newer summary came meanwhile. Your new lines are at its end";
			[draft, original] = [carriedOver(newest, original, text), newest];
			continue;
		}
		try {
			await controls.prepareRevision();
			await controls.revise(editOfNewest(host, controls.status(), text));
			return notices.answer("The corrected summary applies from the next request.");
		} catch (error) {
			const cause = errorText(error);
			if (title === cause && text === draft) return notices.warn(`The summary is unchanged. ${cause}`);
			[title, draft] = [cause, text];
		}
	}
}

async function undoCompaction(controls: Controls): Promise<string> {
	const before = controls.status();
	await controls.revise(undoOfCurrent(controls.host, before));
	const { size, limits, isOff } = controls.status();
	const at = formatTokens(limits.trigger);
	const move = limits.trigger === before.limits.trigger ? `stays at ${at}` : `moves to ${at} until the next compaction`;
	const trigger = isOff ? "" : ` The trigger ${move}.`;
	return `The compaction is undone. The context goes from ${formatTokens(before.size.tokens)} to ~${formatTokens(size.tokens)}.${trigger}`;
}

export async function undo(controls: Controls, what: string): Promise<void> {
	const { notices } = controls.host;
	if (what && !readChoice(what, ["edit"]))
		return notices.warn(`"${oneLine(what, 40)}" is not an argument of undo. It takes edit, or nothing.`);
	try {
		await controls.prepareRevision();
		const correction = lastCorrectionUndone(controls.host, controls.status());
		if (!correction && what) throw new Error("The current summary has no correction.");
		if (!correction) return notices.answer(await undoCompaction(controls));
		await controls.revise(correction);
		notices.answer("Your last correction is taken back. The compaction stays.");
	} catch (error) {
		notices.warn(`Nothing was undone. ${errorText(error)}`);
	}
}
