import { join } from "node:path";
import {
	type AgentSession,
	createAgentSession,
	DefaultResourceLoader,
	type ExtensionFactory,
	ModelRuntime,
	SessionManager,
	SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { PROVIDER, type Sandbox } from "./sandbox.ts";

/** The real Pi in this process, with a session that lives in memory. */
export async function openSdkSession(
	sandbox: Sandbox,
	extensionFactories: ExtensionFactory[],
	sessionManager = SessionManager.inMemory(sandbox.cwd),
): Promise<AgentSession> {
	const { cwd, agentDir } = sandbox;
	sandbox.enter();
	const modelRuntime = await ModelRuntime.create({
		authPath: join(agentDir, "auth.json"),
		modelsPath: join(agentDir, "models.json"),
	});
	const settingsManager = SettingsManager.create(cwd, agentDir);
	const resourceLoader = new DefaultResourceLoader({
		cwd,
		agentDir,
		settingsManager,
		extensionFactories,
		noSkills: true,
		noContextFiles: true,
	});
	await resourceLoader.reload();
	const model = modelRuntime.getModel(PROVIDER, "main");
	const options = { cwd, agentDir, model, modelRuntime, settingsManager, resourceLoader, sessionManager };
	return (await createAgentSession(options)).session;
}
