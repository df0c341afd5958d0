// The user's search of compacted history: a line or two for each hit, and the whole entry on request.
import { getSelectListTheme } from "@earendil-works/pi-coding-agent";
import { type Component, SelectList } from "@earendil-works/pi-tui";
import type { BranchView } from "../../log/branch-view.ts";
import type { Host } from "../../pi/host.ts";
import { documentsIn } from "../../recall/documents.ts";
import { type Recalled, recall } from "../../recall/recall.ts";
import { errorText, oneLine, plural, slice } from "../../text.ts";
import { framed, type Page, ScrollPanel, showPage, wrapped } from "../panel.ts";
import type { Controls } from "./controls.ts";

interface Hit {
	label: string;
	/** The text from just before the match on. */
	preview: string;
	page: Page;
	lineAt(width: number): number;
}

const LEAD_CHARS = 30;
const PREVIEW_CHARS = 150;
const lastHits = new WeakMap<Controls, Hit[]>();

function hitsOf(view: BranchView, { excerpts }: Recalled, query: string): Hit[] {
	const documents = new Map(documentsIn(view, "all").map((each) => [each.id, each]));
	const words = query
		.toLowerCase()
		.split(/\s+/)
		.sort((a, b) => b.length - a.length);
	return excerpts.map(({ id, source, origin, age, files, moreVersions, related, offset, text }, at) => {
		const { text: whole = text } = documents.get(id) ?? {};
		const match = words.map((word) => text.toLowerCase().indexOf(word)).find((found) => found >= 0) ?? 0;
		const lead = text.slice(Math.max(0, match - LEAD_CHARS), match);
		const wordStart = match - lead.length + (match > LEAD_CHARS ? lead.search(/\s/) + 1 : 0);
		const start = Math.max(text.lastIndexOf("\n", match) + 1, wordStart);
		const notes = [
			files.changed && "changed since",
			related.some(({ tag }) => tag === "newest") && "not the newest",
			moreVersions && plural(moreVersions, "more version"),
		];
		const label = `${at + 1}. ${[oneLine(origin, 60) || source, age, ...notes].filter(Boolean).join(", ")}`;
		return {
			label,
			preview: oneLine(slice(text, start), PREVIEW_CHARS),
			page: (width, paint) => [paint("accent", label), ...wrapped(whole, width)],
			lineAt: (width) => wrapped(slice(whole, 0, offset + start), width).length - 2,
		};
	});
}

function browse({ ctx }: Host, headline: string, hits: readonly Hit[]): Promise<void> {
	return ctx.ui.custom<void>((tui, theme, _keys, done): Component => {
		const items = hits.map(({ label }, at) => ({ value: String(at), label }));
		const list = new SelectList(items, hits.length, getSelectListTheme());
		let opened: ScrollPanel | undefined;
		const back = (): void => {
			opened = undefined;
		};
		list.onCancel = done;
		list.onSelect = ({ value }) => {
			const hit = hits[Number(value)] as Hit;
			opened = new ScrollPanel(hit.page, tui, theme, back, { startAt: hit.lineAt });
		};
		const rows = (width: number): string[] =>
			list
				.render(width)
				.flatMap((row, at) => [row, theme.fg("muted", `     ${oneLine(hits[at]?.preview ?? "", width - 5)}`)]);
		return {
			capturesViewportInput: true,
			render: (width) =>
				opened?.render(width) ?? framed([headline, ...rows(width)], "Enter opens, Esc closes", width, theme),
			handleInput(key) {
				(opened ?? list).handleInput(key);
				tui.requestRender();
			},
			handleMouse: (event) => opened?.handleMouse(event),
			invalidate: () => opened?.invalidate(),
		};
	});
}

export async function recallForUser(controls: Controls, query: string): Promise<void> {
	const { host } = controls;
	const numbered = /^#\d+$/.test(query) && lastHits.get(controls)?.[Number(query.slice(1)) - 1];
	if (numbered) return void (await showPage(host, numbered.page));
	if (!query) return host.notices.warn("Say what to look for: /auto-compact recall <words>");
	const { view } = controls.status();
	let recalled: Recalled;
	try {
		recalled = recall(view, host.ctx.cwd, { query }, "all");
	} catch (error) {
		return host.notices.warn(errorText(error));
	}
	const hits = hitsOf(view, recalled, query);
	lastHits.set(controls, hits);
	if (hits.length === 0) return host.notices.answer(recalled.headline);
	if (host.ctx.mode === "tui") return browse(host, recalled.headline, hits);
	const lines = hits.map(({ label, preview }) => `${label}: ${preview}`);
	host.notices.answer([recalled.headline, ...lines, "To open the first, type /auto-compact recall #1."].join("\n"));
}
