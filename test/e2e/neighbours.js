// Stand-ins for the kinds of extension that care about compaction, as source for `before` and `after`.

const pause = (ms) => `await new Promise((done) => setTimeout(done, ${ms}));`;

export const listener = `(pi) => {
	pi.on("session_before_compact", (_event, ctx) => void ctx.ui.notify("heard before"));
	pi.on("session_compact", (_event, ctx) =>
		ctx.ui.notify("heard " + ctx.sessionManager.getBranch().findLast((entry) => entry.type === "compaction").id));
}`;

export const ruleKeeper = (options = {}) => `(pi) => pi.on("session_compact", () =>
	pi.sendMessage({ customType: "rules", content: "RULES: be kind.", display: false }, ${JSON.stringify(options)}))`;

export const noteSaver = (ms = 0) => `(pi) => pi.on("session_before_compact", async ({ preparation }) => {
	${pause(ms)}
	pi.appendEntry("notes", { messages: preparation.messagesToSummarize.length + preparation.turnPrefixMessages.length });
})`;

/** Like a provider that keeps the conversation on its side: it takes only what is new, until it hears of a compaction. */
export const historyHolder = `(pi) => {
	let held;
	pi.on("session_compact", () => { held = undefined; });
	pi.on("before_provider_request", ({ payload }) => {
		const { messages } = payload;
		held = held ? [...held, ...messages.slice(messages.findLastIndex(({ role }) => role === "assistant"))] : messages;
		return { ...payload, messages: held };
	});
}`;

/** `STEP` marks are passed on, for the differential test's agent. */
export const summariser = ({ ms = 0, details, times = 1e9 } = {}) => `(pi) => {
	let left = ${times};
	pi.on("session_before_compact", async ({ preparation }, ctx) => {
		if (left-- <= 0) return undefined;
		ctx.ui.notify("they write");
		${pause(ms)}
		const { firstKeptEntryId, tokensBefore } = preparation;
		const summary = "Their summary. " + (JSON.stringify(preparation).match(/STEP-\\d+-\\d+/g) ?? []).join(" ");
		return { compaction: { summary, firstKeptEntryId, tokensBefore, details: ${JSON.stringify(details)} } };
	});
}`;

export const canceller = (times = 1e9) => `(pi) => {
	let left = ${times};
	pi.on("session_before_compact", () => (left-- > 0 ? { cancel: true } : undefined));
}`;

export const heardBy = (pi) => pi.notices.flatMap((notice) => /^heard (\w+)$/.exec(notice)?.[1] ?? []);
