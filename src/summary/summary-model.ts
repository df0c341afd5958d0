import type { ModelRegistry } from "@earendil-works/pi-coding-agent";
import { THINKING_LEVELS } from "../pi/models.ts";
import { readChoice } from "../settings/typed.ts";
import { formatTokens } from "../text.ts";
import { fits, type Writer } from "./transcript-route.ts";

type Registry = Pick<ModelRegistry, "find" | "hasConfiguredAuth">;

function findWriter(registry: Registry, setting: string): Writer | undefined {
	const [provider = "", ...rest] = setting.split("/");
	const id = rest.join("/");
	// An id may itself hold a colon, as in "qwen3:8b".
	const whole = registry.find(provider, id);
	if (whole) return { model: whole, thinkingLevel: undefined };
	const colon = id.lastIndexOf(":");
	const thinkingLevel = readChoice(id.slice(colon + 1), THINKING_LEVELS);
	const model = colon > 0 && thinkingLevel ? registry.find(provider, id.slice(0, colon)) : undefined;
	return model && { model, thinkingLevel };
}

/** The model that the `summaryModel` setting names, or why it cannot be used. */
export function summaryWriter(registry: Registry, setting: string, tokens: number): Writer | { problem: string } {
	const writer = findWriter(registry, setting);
	if (!writer) return { problem: "is not a model that Pi knows" };
	if (!registry.hasConfiguredAuth(writer.model)) return { problem: "has no credentials" };
	if (fits(tokens, writer.model)) return writer;
	const window = formatTokens(writer.model.contextWindow);
	return { problem: `has too small a window (${window}) for ${formatTokens(tokens)} of history` };
}
