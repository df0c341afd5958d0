import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { nameOf } from "../messages.ts";
import { isSelfHosted } from "../providers/hosts.ts";

const VIRTUAL_API = "pi-virtual";

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

export function isVirtual(model: Model<Api> | undefined): boolean {
	return model?.api === VIRTUAL_API;
}

/** A virtual model has no window or prices of its own; as in Pi, those of the model that last replied apply. */
export function physicalModel(ctx: ExtensionContext, lastReply: AssistantMessage | undefined): Model<Api> | undefined {
	const selected: Model<Api> | undefined = ctx.model;
	const routed = isVirtual(selected) && lastReply && ctx.modelRegistry.find(lastReply.provider, lastReply.model);
	const model = routed || selected;
	return model && withWindow(model);
}

/** Pi runs a model that an extension registered without a window. It gets 0, which stands for unknown, as on a virtual one. */
export function withWindow(model: Model<Api>): Model<Api> {
	const isKnown = Number.isFinite(model.contextWindow) && model.contextWindow > 0;
	return isKnown ? model : { ...model, contextWindow: 0 };
}

/** The selected model and, under a virtual one, the model behind it. */
export function namesInUse(ctx: Pick<ExtensionContext, "model">, physical: Model<Api> | undefined): string[] {
	return [ctx.model, physical].flatMap((model) => (model ? nameOf(model) : []));
}

/** Pi's catalogue has no prices for the models of some plans. Those get the prices that another provider lists for them. */
export function withListPrices({ modelRegistry }: ExtensionContext, model: Model<Api>): Model<Api> {
	if (model.cost.input > 0 || isSelfHosted(model)) return model;
	const listed = modelRegistry.getAll().find(({ id, cost }) => id === model.id && cost.input > 0);
	return listed ? { ...model, cost: { ...listed.cost, tiers: undefined } } : model;
}

/** Finds models with their list prices, each only once. */
export function listPrices(ctx: ExtensionContext): (provider: string, id: string) => Model<Api> | undefined {
	const known = new Map<string, Model<Api> | undefined>();
	return (provider, id) => {
		const name = `${provider}/${id}`;
		if (!known.has(name)) {
			const model = ctx.modelRegistry.find(provider, id);
			known.set(name, model && withListPrices(ctx, withWindow(model)));
		}
		return known.get(name);
	};
}
