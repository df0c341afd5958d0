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

/** What a handler may do to a request without hiding anything. Each gets the messages, in Pi's form or the provider's. */
const INNOCENT = {
	drop: `(list) => { const [first] = exchanges(list); return first && exchanges(list).length > 3 ? list.toSpliced(first, 2) : list; }`,
	trim: `(list) => list.map((each, at) => (isResult(each) && at < list.length - 4 ? withText(each, (text) => text.length > 800 ? text.slice(0, 400) + "…" + text.slice(-400) : text) : each))`,
	number: `(list) => list.map((each, at) => withText(each, (text) => "[m" + at + "] " + text))`,
	wrap: `(list) => list.map((each) => withText(each, (text) => "<message>" + text + "</message>"))`,
	tag: `(list) => list.with(-1, withText(list.at(-1), (text) => text + " <reminder/>"))`,
	reorder: `(list) => { const [a, b, ...rest] = exchanges(list); return rest.length > 1 ? list.toSpliced(b, 2, ...list.slice(a, a + 2)).toSpliced(a, 2, ...list.slice(b, b + 2)) : list; }`,
	count: `(list) => (++calls % 3 ? list : list.map((each) => (isResult(each) ? withText(each, (text) => text + " (call " + calls + ")") : each)))`,
};
export const INNOCENT_KINDS = Object.keys(INNOCENT);

export const innocent = (kind, hook = "context") => `(pi) => {
	let calls = 0;
	const isResult = ({ role }) => role.startsWith("tool");
	const exchanges = (list) => list.flatMap((each, at) => (isResult(each) && list[at - 1].role === "assistant" && !(list[at + 1] && isResult(list[at + 1])) ? at - 1 : []));
	const withText = (message, change) => {
		const { role, content } = message;
		if (!content || role === "system" || role === "developer") return message;
		return { ...message, content: typeof content === "string" ? change(content) : content.map((block) => (block.type === "text" ? { ...block, text: change(block.text) } : block)) };
	};
	const change = ${INNOCENT[kind]};
	pi.on("${hook}", ({ messages, payload }) => (payload ? { ...payload, messages: change(payload.messages) } : { messages: change(messages) }));
}`;

/** Hides the messages whose text the user has named with `/hide`, by their time and not by a pattern. */
export const hider = `(pi) => {
	const hidden = new Set();
	pi.registerCommand("hide", { async handler(text, { sessionManager }) {
		hidden.add(sessionManager.getBranch().find(({ message }) => JSON.stringify(message?.content ?? "").includes(text)).message.timestamp + text);
	} });
	const isHidden = (each) => [...hidden].some((key) => key.startsWith(each.timestamp) && JSON.stringify(each.content ?? "").includes(key.slice(13)));
	pi.on("context", ({ messages }) => ({ messages: messages.map((each) => (isHidden(each) ? { ...each, content: [{ type: "text", text: "[a hidden quokka]" }] } : each)) }));
}`;

export const router = `(pi) => pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto", route: (_request, ctx) => {
	const fs = process.getBuiltinModule("fs");
	const id = fs.existsSync(ctx.cwd + "/route") ? fs.readFileSync(ctx.cwd + "/route", "utf8") : "main";
	return { model: ctx.modelRegistry.find("scripted", id), thinkingLevel: id === "main" ? "off" : "low" };
} })`;

export const holdsSecret = ({ body }) => [SECRET, SECRET_IMAGE].some((secret) => JSON.stringify(body).includes(secret));
