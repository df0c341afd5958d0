// `/auto-compact advise`: reads the sessions while showing progress, and then shows the advice.
import { CancellableLoader } from "@earendil-works/pi-tui";
import { type Advice, adviceFrom } from "../../advice/advice.ts";
import { recentSessionFiles } from "../../advice/session-files.ts";
import { listPrices } from "../../pi/models.ts";
import { readChoice } from "../../settings/typed.ts";
import { formatPercent, oneLine } from "../../text.ts";
import { sum } from "../../values.ts";
import { advicePage } from "../advice-page.ts";
import { showPage } from "../panel.ts";
import { saveChoices } from "../settings/save.ts";
import type { Controls } from "./controls.ts";

const STATUS_KEY = "auto-compact-advise";
const READING = "Reading sessions";

async function gather(
	controls: Controls,
	isAll: boolean,
	showProgress: (text: string) => void,
	esc?: AbortSignal,
): Promise<Advice | undefined> {
	const { ctx, lifetime } = controls.host;
	const signal = AbortSignal.any(esc ? [esc, lifetime.signal] : [lifetime.signal]);
	const files = await recentSessionFiles(ctx.sessionManager.getSessionDir(), isAll ? undefined : ctx.cwd);
	const total = sum(files, ({ bytes }) => bytes);
	let [read, shown] = [0, ""];
	try {
		return await adviceFrom(files, {
			signal,
			modelOf: listPrices(ctx),
			configurationFor: (model) => controls.configurationFor(model),
			onBytes(count) {
				read += count;
				const text = `${READING}: ${formatPercent(Math.min(1, read / total))}`;
				if (text !== shown && !signal.aborted) showProgress(text);
				shown = text;
			},
		});
	} catch (error) {
		if (signal.aborted) return undefined;
		throw error;
	}
}

async function gatherWithStatus(controls: Controls, isAll: boolean): Promise<Advice | undefined> {
	const { host } = controls;
	const show = (text?: string): void => void (host.lifetime.isOver || host.ctx.ui.setStatus(STATUS_KEY, text));
	return gather(controls, isAll, show).finally(show);
}

/** In the TUI a loader takes the keys meanwhile, so that Esc stops the reading and not the agent. */
async function gatherWithLoader(controls: Controls, isAll: boolean): Promise<Advice | undefined> {
	const { host } = controls;
	let work: Promise<Advice | undefined> | undefined;
	await host.ctx.ui.custom<void>((tui, theme, _keys, done) => {
		const paint = (text: string): string => theme.fg("muted", text);
		const loader = new CancellableLoader(tui, paint, paint, `${READING}. Esc stops.`);
		work = gather(controls, isAll, (text) => loader.setMessage(`${text}. Esc stops.`), loader.signal);
		work.then(
			() => done(),
			() => done(),
		);
		return loader;
	});
	return work;
}

export async function advise(controls: Controls, typed: string): Promise<void> {
	const { host } = controls;
	const isAll = readChoice(typed, ["all"]) !== undefined;
	if (typed && !isAll)
		return host.notices.warn(`"${oneLine(typed, 40)}" is not an argument of advise. It takes all, or nothing.`);
	const advice = await (host.ctx.mode === "tui" ? gatherWithLoader : gatherWithStatus)(controls, isAll);
	if (host.lifetime.isOver) return;
	if (!advice) return host.notices.answer("Stopped reading sessions.");
	const saves = advice.verdict?.saves ?? [];
	const action = saves.length > 0 ? { key: "s" as const, does: "saves this" } : undefined;
	if (!(await showPage(host, advicePage(advice, isAll), action))) return;
	await saveChoices(controls, ...saves);
}
