import type { ExtensionAPI, ExtensionFactory } from "@earendil-works/pi-coding-agent";
import earlyCompact from "../src/index.ts";

type Handler = (...args: unknown[]) => unknown;

/** The extension, with a stopwatch on every handler. */
export class Stopwatch {
	handlerMs = 0;
	/** Ends the extension's session while Pi's lives on, which frees exactly what the extension held. */
	shutDown: Handler | undefined;

	readonly factory: ExtensionFactory = (pi) => {
		const on = (name: string, handler: Handler): unknown => {
			if (name === "session_shutdown") this.shutDown = handler;
			return (pi.on as Handler)(name, async (...args: unknown[]) => {
				const start = performance.now();
				const result = await handler(...args);
				this.handlerMs += performance.now() - start;
				return result;
			});
		};
		earlyCompact({ ...pi, on: on as ExtensionAPI["on"] });
	};
}
