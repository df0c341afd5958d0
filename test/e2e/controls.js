// Commands for what RPC lacks, and a witness of our event.
export default function controls(pi) {
	pi.registerCommand("go-to", { handler: (id, ctx) => ctx.navigateTree(id) });
	pi.registerCommand("restart", { handler: (_args, ctx) => ctx.reload() });
	pi.registerCommand("inject", { handler: async (text) => pi.sendUserMessage(text) });
	pi.registerCommand("wake", {
		handler: async (content) => pi.sendMessage({ customType: "wake", content, display: true }, { triggerTurn: true }),
	});

	let ui;
	pi.on("session_start", (_event, ctx) => {
		ui = ctx.mode === "rpc" ? ctx.ui : undefined;
	});
	pi.events.on("pi-early-compact:compacted", ({ entry, ...rest }) => {
		ui?.notify(`event ${JSON.stringify({ id: entry.id, ...rest })}`);
	});
}
