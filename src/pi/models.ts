import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { nameOf } from "../messages.ts";

const VIRTUAL_API = "pi-virtual";

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

export function isVirtual(model: Model<Api> | undefined): boolean {
	return model?.api === VIRTUAL_API;
}

/** A virtual model has no window or prices of its own; as in Pi, those of the model that last replied apply. */
export function physicalModel(ctx: ExtensionContext, lastReply: AssistantMessage | undefined): Model<Api> | undefined {
	const selected: Model<Api> | undefined = ctx.model;
	if (!isVirtual(selected) || !lastReply) return selected;
	return ctx.modelRegistry.find(lastReply.provider, lastReply.model) ?? selected;
}

/** The selected model and, under a virtual one, the model behind it. */
export function namesInUse(ctx: ExtensionContext, physical: Model<Api> | undefined): string[] {
	return [ctx.model, physical].flatMap((model) => (model ? nameOf(model) : []));
}

/** As Pi's footer tells it. */
export function isSubscription({ modelRegistry }: ExtensionContext, model: Model<Api>): boolean {
	if (model.provider === "kimi-coding") return true;
	return (
		modelRegistry.isUsingOAuth(model) && modelRegistry.getProvider(model.provider)?.auth.oauth?.isSubscription === true
	);
}
