import { recall, recalledForUser } from "../../memory/recall/recall.ts";
import type { Session } from "../../session.ts";
import { type Overrides, readOverrides } from "../../settings/overrides.ts";
import { formatTokens, oneLine } from "../../text.ts";
import { showStatus } from "../report/show.ts";
import { listPins, pin, unpin } from "./pins.ts";
import { COMMAND, USAGE } from "./usage.ts";

const SOURCE = `/${COMMAND}`;

function steer(session: Session, overrides: Overrides): void {
	session.gauge.steer(overrides);
	if (overrides.enabled) session.compactor.backoff.release();
	else session.pipeline.cancel();
	const { limits, whyOff, size } = session.refresh();
	const at = size.window > 0 ? `, at ${formatTokens(limits.trigger)}` : "";
	const moved = size.window > 0 && limits.decidedBy !== SOURCE ? `: ${limits.decidedBy}` : "";
	const on = whyOff ?? `Auto-compact is on for this session${at}${moved}.`;
	session.host.notices.answer(overrides.enabled ? on : "Auto-compact is off for this session.");
}

function toggle(session: Session): void {
	steer(session, { enabled: session.refresh().whyOff !== undefined, source: SOURCE });
}

async function compactNow(session: Session, instructions: string): Promise<void> {
	const { compactor, pipeline, host } = session;
	const { mode, limits } = session.refresh();
	if (compactor.delegatedSince !== undefined) return host.notices.answer("A compaction is already under way.");
	if (!(mode === "idle" ? pipeline : compactor).request(instructions)) {
		const kept = formatTokens(limits.keepTokens);
		return host.notices.answer(`Nothing is old enough to summarise: the last ${kept} stay word for word.`);
	}
	if (mode === "idle" && !host.ctx.isIdle()) host.notices.answer("Compacting when this run has ended (idle mode).");
	// A script would exit before the summary came.
	if (!host.ctx.hasUI && host.ctx.isIdle()) await compactor.slot.wait(undefined);
	const compaction = session.betweenRuns.asked();
	if (!host.lifetime.isOver && !host.ctx.hasUI) await compaction;
}

function recallForUser({ host: { ctx, notices } }: Session, query: string): void {
	if (query) notices.answer(recalledForUser(recall(ctx.sessionManager.getBranch(), { query })));
	else notices.warn(`Say what to look for: ${SOURCE} recall <words>`);
}

export async function runCommand(session: Session, args: string): Promise<void> {
	const line = args.trim();
	const [typed = ""] = line.split(/\s/, 1);
	const [word, rest] = [typed.toLowerCase(), line.slice(typed.length).trim()];
	const overrides = readOverrides(line, SOURCE);

	if (line === "") toggle(session);
	else if (overrides) steer(session, overrides);
	else if (word === "now") await compactNow(session, rest);
	else if (word === "pin") pin(session, rest);
	else if (word === "unpin") unpin(session, rest);
	else if (word === "recall") recallForUser(session, rest);
	else if (word === "pins" && !rest) listPins(session);
	else if (word === "status" && !rest) await showStatus(session);
	else if (word === "help") session.host.notices.answer(USAGE);
	else session.host.notices.warn(`"${oneLine(line, 60)}" is not an argument.\n${USAGE}`);
}
