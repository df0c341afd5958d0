// The user's models and credentials, without a write to their Pi folder.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import { getAgentDir, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { nameOf } from "../src/messages.ts";
import { nearestKey } from "../src/settings/names.ts";
import { isRecord } from "../src/values.ts";

/** Renewing a login would spend the refresh token that the user's own Pi holds, so the copy has none. */
function withoutRefreshTokens(text: string): string {
	const blank = (_key: string, value: unknown): unknown =>
		isRecord(value) && value.type === "oauth" ? { ...value, refresh: "" } : value;
	try {
		return JSON.stringify(JSON.parse(text.trim() || "{}"), blank);
	} catch {
		// The parser's message would quote the file.
		throw new Error(`${join(getAgentDir(), "auth.json")} is not valid JSON.`);
	}
}

export function openModels(scratch: string): Promise<ModelRuntime> {
	const copy = (name: string, change = (text: string): string => text): string => {
		const [from, to] = [join(getAgentDir(), name), join(scratch, name)];
		if (existsSync(from)) writeFileSync(to, change(readFileSync(from, "utf8")), { mode: 0o600 });
		return to;
	};
	return ModelRuntime.create({
		authPath: copy("auth.json", withoutRefreshTokens),
		modelsPath: join(getAgentDir(), "models.json"),
		modelsStorePath: copy("models-store.json"),
	});
}

export function findModel(runtime: ModelRuntime, name: string): Model<Api> {
	const model = runtime.getModels().find((each) => nameOf(each) === name);
	if (model && runtime.hasConfiguredAuth(model.provider)) return model;
	if (model) throw new Error(`Pi has no credentials for ${model.provider}. Log in with Pi first.`);
	const nearest = nearestKey(name, runtime.getAvailableSnapshot().map(nameOf));
	const hint =
		runtime.getError() ?? (nearest ? `Did you mean ${nearest}?` : "It has no model with credentials either.");
	throw new Error(`Pi's folder ${getAgentDir()} has no model "${name}". ${hint}`);
}
