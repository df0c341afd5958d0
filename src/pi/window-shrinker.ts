// Makes Pi compact between two turns of a run, where `ctx.compact()` would abort the run.
// Pi compacts there if the context exceeds the model's window less `reserveTokens`. So the session is given our own
// copy of its model, and that copy's window is lowered for the one check. Pi does not promise that this works.
import type { ThinkingLevel } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import { estimateTokens, type SessionBoundaryDraft, type TurnEndEvent } from "@earendil-works/pi-coding-agent";
import { FORMAT_VERSION, NAME } from "../log/records.ts";
import { sum } from "../values.ts";
import { FirstInLine } from "./first-in-line.ts";
import type { Host } from "./host.ts";
import { THINKING_LEVELS } from "./models.ts";

/** The window is lowered no further than needed, since a `session_before_compact` handler may size a request by it. */
const MARGIN_TOKENS = 1024;
const MARKER = `${NAME}:cut`;

function allowingOnly(level: ThinkingLevel): Model<Api>["thinkingLevelMap"] {
	return Object.fromEntries(THINKING_LEVELS.map((each) => [each, each === level ? each : null]));
}

/** Pi's own figure. After a context edit, which a later handler may still draft, it goes by characters alone. */
function tokensInPi({ ctx }: Host, { context }: TurnEndEvent): number {
	const byCharacters = sum(context.contextMessages, estimateTokens);
	const isEdited = context.contextEntries.some(({ sourceEntry }) => sourceEntry.type === "context_edit");
	const counted = ctx.getContextUsage()?.tokens ?? byCharacters;
	return isEdited ? Math.min(counted, byCharacters) : counted;
}

export class WindowShrinker {
	hasJustLostMarker = false;
	private readonly host: Host;
	/** Pi reads the model's id on its way to the `session_before_compact` handlers. */
	private readonly line = new FirstInLine();
	private copy: Model<Api> | undefined;
	private lowered: { window: number; isDue(): boolean } | undefined;
	/** A later `turn_end` handler replaces the drafts, so the window has to be lowered at once. */
	private isMarkerDropped = false;

	constructor(host: Host) {
		this.host = host;
	}

	/** For the start of our `session_before_compact` handler. */
	get hasHandlerRunFirst(): boolean {
		return !this.line.isFirst && this.host.ctx.model === this.copy;
	}

	/**
	 * Later `turn_end` handlers must see the real window. Pi stores drafts after all of them and before its check,
	 * so the window is lowered only once the returned marker is stored.
	 */
	async shrink(turn: TurnEndEvent, reserveTokens: number): Promise<SessionBoundaryDraft[]> {
		const { ctx, lifetime } = this.host;
		const { signal, sessionManager } = ctx;
		await this.selectCopy();
		if (lifetime.isOver || signal?.aborted) return [];
		const leafId = sessionManager.getLeafId();
		const isDue = (): boolean => {
			let entry = sessionManager.getLeafEntry();
			for (; entry && entry.id !== leafId; entry = sessionManager.getEntry(entry.parentId ?? "")) {
				if (entry.type === "custom" && entry.customType === MARKER) return true;
			}
			return false;
		};
		const window = tokensInPi(this.host, turn) + reserveTokens - MARGIN_TOKENS;
		this.lowered = { window, isDue: this.isMarkerDropped ? () => true : isDue };
		// After Esc, Pi would still make its check before the run ends.
		signal?.addEventListener("abort", this.restore);
		return [{ type: "custom", customType: MARKER, data: { version: FORMAT_VERSION } }];
	}

	/** It cannot fail, and cannot overwrite a model that the user has just picked. */
	readonly restore = (): void => {
		if (!this.lowered) return;
		this.hasJustLostMarker = !this.lowered.isDue();
		this.isMarkerDropped ||= this.hasJustLostMarker;
		this.lowered = undefined;
	};

	/** Pi keeps the copy after a reload, and its getters would keep all of our old session in memory. */
	release(): void {
		this.restore();
		const { copy } = this;
		if (!copy) return;
		for (const key of ["id", "contextWindow"] as const)
			Object.defineProperty(copy, key, { value: copy[key], writable: true });
	}

	async selectCopy(model = this.host.ctx.model): Promise<void> {
		const { pi, ctx, file } = this.host;
		if (!model || model === this.copy) return;
		// `setModel` resets the thinking level to the saved default, as far as the model allows. So for that moment
		// the copy allows only the level in use.
		const copy: Model<Api> = {
			...model,
			reasoning: true,
			get thinkingLevelMap() {
				return allowingOnly(pi.getThinkingLevel());
			},
		};
		// `setModel` first checks the login. If the user picks another model meanwhile, our call overwrites that.
		const selected = ctx.model;
		let overwritten: Model<Api> | undefined;
		const unsubscribe = pi.on("model_select", (event) => {
			if (event.model === copy && event.previousModel !== selected) overwritten = event.previousModel;
		});
		const leafId = ctx.sessionManager.getLeafId();
		// It fails if the login has just run out. Pi then does not compact, which the caller notices.
		await pi.setModel(copy).catch(() => file.repair(leafId));
		unsubscribe();
		for (const key of Object.keys(copy)) Reflect.deleteProperty(copy, key);
		this.copy = this.withGetters(Object.assign(copy, model));
		if (overwritten) await this.selectCopy(overwritten);
	}

	private withGetters(copy: Model<Api>): Model<Api> {
		let { id, contextWindow } = copy;
		return Object.defineProperties(copy, {
			id: {
				get: () => {
					this.line.touch();
					return id;
				},
				set: (value: string) => {
					id = value;
				},
			},
			contextWindow: {
				get: () => (this.lowered?.isDue() ? Math.min(this.lowered.window, contextWindow) : contextWindow),
				set: (value: number) => {
					contextWindow = value;
				},
			},
		});
	}
}
