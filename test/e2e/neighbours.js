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
export const summariser = ({ ms = 0, details, times = 1e9, declines = 0 } = {}) => `(pi) => {
	let calls = 0;
	pi.on("session_before_compact", async ({ preparation }, ctx) => {
		if (++calls <= ${declines} || calls > ${declines + times}) return undefined;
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

export const SECRET = "hunter2zebra";
/** A PNG of one pixel. */
export const SECRET_IMAGE =
	"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
export const REDACTING_HOOKS = ["context", "context_with_system", "before_provider_request"];

/**
 * Returns a new value without `SECRET`, PEM blocks or, if asked, images. With `isLate` it starts once `hide` exists in
 * the project, and with `roles` it reads only those messages.
 */
export const redactor = ({ hook = "context", isLate = false, hidesImages = false, roles } = {}) => `(pi) => {
	const roles = ${JSON.stringify(roles)};
	const mask = (value) => JSON.parse(JSON.stringify(value), (_key, each) => {
		if (${hidesImages} && each?.type?.startsWith?.("image")) return { type: "text", text: "[no image]" };
		return typeof each === "string" ? each.replaceAll("${SECRET}", "[redacted]").replace(/-----BEGIN KEY-----[^]*?-----END KEY-----/g, "[a key]") : each;
	});
	pi.on("${hook}", ({ messages, payload }, ctx) => {
		if (${isLate} && !process.getBuiltinModule("fs").existsSync(ctx.cwd + "/hide")) return undefined;
		return payload ? mask(payload) : { messages: messages.map((each) => (!roles || roles.includes(each.role) ? mask(each) : each)) };
	});
}`;

/** Keeps the newest two tool results. */
export const pruner = `(pi) => pi.on("context", ({ messages }) => {
	const old = messages.filter(({ role }) => role === "toolResult").slice(0, -2);
	return { messages: messages.map((each) => (old.includes(each) ? { ...each, content: [{ type: "text", text: "(pruned)" }] } : each)) };
})`;

/** The same in the request as it leaves, keeping three. */
export const payloadPruner = `(pi) => pi.on("before_provider_request", ({ payload }) => {
	const old = payload.messages.filter(({ role }) => role === "tool").slice(0, -3);
	return { ...payload, messages: payload.messages.map((each) => (old.includes(each) ? { ...each, content: "(pruned)" } : each)) };
})`;

export const router = `(pi) => pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", route: (_request, ctx) => {
	const fs = process.getBuiltinModule("fs");
	const id = fs.existsSync(ctx.cwd + "/route") ? fs.readFileSync(ctx.cwd + "/route", "utf8") : "main";
	return { model: ctx.modelRegistry.find("scripted", id), thinkingLevel: id === "main" ? "off" : "low" };
} })`;

export const holdsSecret = ({ body }) => [SECRET, SECRET_IMAGE].some((secret) => JSON.stringify(body).includes(secret));
