// The real Pi inside this process, bound as its RPC mode binds it. It spares each test the start of a process.
import { statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTick } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import {
	type AgentSession,
	type AgentSessionRuntime,
	type CreateAgentSessionRuntimeFactory,
	createAgentSessionFromServices,
	createAgentSessionRuntime,
	createAgentSessionServices,
	type ExtensionFactory,
	type ExtensionUIContext,
	type PromptOptions,
	parseArgs,
	SessionManager,
	SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { PiDriver, type RpcLine } from "./driver.ts";
import type { Sandbox } from "./sandbox.ts";

interface Fields extends Pick<PromptOptions, "images" | "streamingBehavior"> {
	message: string;
	provider: string;
	modelId: string;
	customInstructions?: string;
	entryId: string;
	enabled: boolean;
	level: AgentSession["thinkingLevel"];
	sessionPath: string;
	command: string;
	excludeFromContext?: boolean;
}

type Command = (runtime: AgentSessionRuntime, fields: Fields) => unknown;

const COMMANDS: Record<string, Command> = {
	prompt: ({ session }, { message, images, streamingBehavior }) =>
		new Promise((preflightResult, reject) => {
			session.prompt(message, { images, streamingBehavior, source: "rpc", preflightResult }).catch(reject);
		}),
	steer: ({ session }, { message }) => session.steer(message, undefined, { source: "rpc" }),
	follow_up: ({ session }, { message }) => session.followUp(message, undefined, { source: "rpc" }),
	abort: ({ session }) => session.abort(),
	compact: ({ session }, { customInstructions }) => session.compact(customInstructions),
	new_session: (runtime) => runtime.newSession(),
	fork: (runtime, { entryId }) => runtime.fork(entryId),
	set_auto_compaction: ({ session }, { enabled }) => session.setAutoCompactionEnabled(enabled),
	set_model({ session }, { provider, modelId }) {
		const model = session.modelRuntime.getModel(provider, modelId);
		if (!model) throw new Error(`There is no model ${provider}/${modelId}.`);
		return session.setModel(model);
	},
	async bash({ session, cwd }, { command, excludeFromContext = false }) {
		await session.extensionRunner.emitUserBash({ type: "user_bash", command, excludeFromContext, cwd });
		return session.executeBash(command, undefined, { excludeFromContext });
	},
	set_thinking_level: ({ session }, { level }) => session.setThinkingLevel(level),
	switch_session: (runtime, { sessionPath }) => runtime.switchSession(sessionPath),
	get_state({ session }) {
		const { isStreaming, isCompacting, sessionFile, model, thinkingLevel } = session;
		return { isStreaming, isCompacting, sessionFile, model, thinkingLevel };
	},
	get_messages: ({ session }) => ({ messages: session.messages }),
	get_entries: ({ session }) => ({ entries: session.sessionManager.getEntries() }),
	get_session_stats: ({ session }) => session.getSessionStats(),
	get_fork_messages: ({ session }) => ({ messages: session.getUserMessagesForForking() }),
	get_last_assistant_text: ({ session }) => ({ text: session.getLastAssistantText() }),
};

async function loadExtension(path: string): Promise<ExtensionFactory> {
	const file = statSync(path).isDirectory() ? join(path, "src/index.ts") : path;
	return (await import(pathToFileURL(file).href)).default;
}

/** Takes the command line's arguments, as far as the tests use them. */
export class EmbeddedPi extends PiDriver {
	private readonly runtime: Promise<AgentSessionRuntime>;
	private readonly extensions: ExtensionFactory[];
	private closing: Promise<number> | undefined;

	constructor(sandbox: Sandbox, args: string[], extensions: ExtensionFactory[] = []) {
		super();
		this.extensions = extensions;
		sandbox.enter();
		this.runtime = this.open(sandbox, parseArgs(args));
	}

	async send(type: string, fields: object = {}): Promise<Record<string, unknown>> {
		const runtime = await this.runtime;
		const command = COMMANDS[type];
		if (!command) throw new Error(`EmbeddedPi has no command ${type}.`);
		// As over a pipe, Pi first finishes what it is doing.
		await nextTick();
		const data = await command(runtime, fields as Fields);
		await nextTick();
		return JSON.parse(JSON.stringify(data ?? {}));
	}

	close(): Promise<number> {
		this.closing ??= this.runtime.then((runtime) => runtime.dispose()).then(() => 0);
		return this.closing;
	}

	private async open({ cwd, agentDir }: Sandbox, args: ReturnType<typeof parseArgs>): Promise<AgentSessionRuntime> {
		const extensionFactories = [...this.extensions, ...(await Promise.all((args.extensions ?? []).map(loadExtension)))];
		const create: CreateAgentSessionRuntimeFactory = async ({ sessionManager, sessionStartEvent }) => {
			const services = await createAgentSessionServices({
				cwd,
				agentDir,
				settingsManager: SettingsManager.create(cwd, agentDir),
				extensionFlagValues: args.unknownFlags,
				resourceLoaderOptions: { extensionFactories, systemPrompt: args.systemPrompt },
			});
			const options = { services, sessionManager, sessionStartEvent, tools: args.tools };
			return { ...(await createAgentSessionFromServices(options)), services, diagnostics: services.diagnostics };
		};
		const sessionManager = args.session
			? SessionManager.open(args.session)
			: SessionManager[args.continue ? "continueRecent" : "create"](cwd);
		const runtime = await createAgentSessionRuntime(create, { cwd, agentDir, sessionManager });
		runtime.setRebindSession(() => this.bind(runtime));
		await this.bind(runtime);
		return runtime;
	}

	private async bind(runtime: AgentSessionRuntime): Promise<void> {
		const { session } = runtime;
		session.subscribe((event) => this.receive(event as RpcLine));
		await session.bindExtensions({
			mode: "rpc",
			uiContext: this.recordingUi(session),
			commandContextActions: {
				waitForIdle: () => session.waitForIdle(),
				newSession: (options) => runtime.newSession(options),
				fork: (entryId, options) => runtime.fork(entryId, options),
				switchSession: (path, options) => runtime.switchSession(path, options),
				navigateTree: (id, options) => session.navigateTree(id, options),
				reload: () => session.reload(),
			},
			onError: ({ error }) => this.receive({ type: "extension_error", error }),
		});
	}

	private recordingUi(session: AgentSession): ExtensionUIContext {
		const type = "extension_ui_request";
		return {
			...session.extensionRunner.getUIContext(),
			select: async () => this.answerDialog(),
			input: async () => this.answerDialog(),
			editor: async (_title, prefill) => this.answerDialog(prefill),
			notify: (message, notifyType) => this.receive({ type, method: "notify", message, notifyType }),
			setWidget: (widgetKey, widgetLines) => this.receive({ type, method: "setWidget", widgetKey, widgetLines }),
			setStatus: (statusKey, statusText) => this.receive({ type, method: "setStatus", statusKey, statusText }),
		};
	}
}
