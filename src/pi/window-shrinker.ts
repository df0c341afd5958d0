// Makes Pi compact between two turns of a run, where `ctx.compact()` would abort the run.
// Pi compacts there if the context exceeds the model's window less `reserveTokens`. So the session is given our own
// copy of its model, and that copy's window is lowered for the one check. Pi does not promise that this works.
import type { ThinkingLevel } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import { estimateTokens, type TurnEndEvent } from "@earendil-works/pi-coding-agent";
import { sum } from "../values.ts";
import type { Host } from "./host.ts";
import { THINKING_LEVELS } from "./models.ts";

/** The window is lowered no further than needed, since another extension may size a request by it meanwhile. */
const MARGIN_TOKENS = 1024;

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
	private readonly host: Host;
	/** Runs before each `pi.setModel` of ours, which writes a `model_change` entry. */
	private readonly beforeSelecting: () => void;
	private own: { model: Model<Api>; window: number } | undefined;

	constructor(host: Host, beforeSelecting: () => void) {
		this.host = host;
		this.beforeSelecting = beforeSelecting;
	}

	async shrink(turn: TurnEndEvent, reserveTokens: number): Promise<void> {
		const { ctx, lifetime } = this.host;
		const { model, signal } = ctx;
		if (model && model !== this.own?.model) await this.selectCopyOf(model);
		if (lifetime.isOver || signal?.aborted || !this.own || ctx.model !== this.own.model) return;
		const window = tokensInPi(this.host, turn) + reserveTokens - MARGIN_TOKENS;
		this.own.model.contextWindow = Math.min(window, this.own.window);
		// After Esc, Pi would still make its check before the run ends.
		signal?.addEventListener("abort", this.restore);
	}

	/** It calls nothing of Pi's, so it cannot fail, and cannot overwrite a model that the user has just picked. */
	readonly restore = (): void => {
		if (this.own) this.own.model.contextWindow = this.own.window;
	};

	private async selectCopyOf(model: Model<Api>): Promise<void> {
		const { pi, ctx } = this.host;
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
		this.beforeSelecting();
		// It fails if the login has just run out. Pi then does not compact, which the caller notices.
		await pi.setModel(copy).catch(() => false);
		unsubscribe();
		delete copy.thinkingLevelMap;
		this.own = { model: Object.assign(copy, model), window: model.contextWindow };
		if (overwritten) await this.selectCopyOf(overwritten);
	}
}
