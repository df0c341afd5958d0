// Never worse than plain Pi: both play the same generated session, against the same generated provider.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isContextOverflow } from "@earendil-works/pi-ai";
import * as fc from "fast-check";
import {
	alternatingRoles,
	boundThinking,
	cacheLife,
	oneAtATime,
	userDropsReasoning,
	windows,
} from "../../dev/model/dialects.ts";
import { blankSummary, filler } from "../../dev/model/text.ts";
import { SEEDED } from "../branch.js";
import {
	canceller,
	heardBy,
	holdsSecret,
	INNOCENT_KINDS,
	innocent,
	listener,
	noteSaver,
	REDACTING_HOOKS,
	redactor,
	ruleKeeper,
	SECRET,
	SECRET_IMAGE,
	summariser,
} from "./neighbours.js";
import { ODD_SERVERS, ODDITIES, withOddity } from "./oddities.js";
import { call, compactions, lastAnswer, stage, switchTo, until, work } from "./support.js";

const { RUNS = 8, SEED = SEEDED.seed, CASE } = process.env;
const RUN_OPTIONS = {
	seed: Number(SEED),
	path: CASE,
	numRuns: Number(RUNS),
	endOnFailure: true,
	includeErrorInReport: true,
};

const often = (usual, ...others) => fc.constantFrom(usual, usual, usual, ...others);
const MODELS = [
	{ id: "main" },
	{ id: "middle", contextWindow: 64_000 },
	{ id: "small", contextWindow: 32_768 },
	{ id: "boastful", contextWindow: 131_072 },
].map((model) => ({ maxTokens: 4000, reasoning: true, ...model }));
const REAL_WINDOWS = { main: 200_000, middle: 64_000, small: 32_768, boastful: 40_000 };
const modelId = fc.constantFrom(...MODELS.map(({ id }) => id));

const DIALECTS = {
	none: [{}],
	alternatingRoles: [alternatingRoles],
	userDropsReasoning: [userDropsReasoning],
	boundThinking: [boundThinking, "anthropic-messages"],
	shortCache: [cacheLife(20)],
};

const NEIGHBOURS = {
	none: [],
	rules: [ruleKeeper()],
	notes: [noteSaver(20)],
	summariser: [summariser()],
	"a summariser now and then": [summariser({ declines: 1, times: 1 })],
	"one cancel": [canceller(1)],
};

const task = fc.record({
	pasteChars: often(0, 8000, 70_000),
	results: fc.array(fc.constantFrom(300, 5000, 5000, 14_000, 14_000, 45_000), { minLength: 2, maxLength: 9 }),
	before: fc.oneof(fc.constantFrom("nothing", "pin", "unpin", "now", "restart"), modelId),
	/** What goes wrong once, at the task's second step. */
	mishap: often("nothing", "esc", "error"),
});
const scenario = fc.record({
	tasks: fc.array(task, { minLength: 3, maxLength: 5 }),
	first: modelId,
	settings: fc.record({
		mode: often("auto", "background", "blocking", "pi", "idle"),
		maxTokens: fc.constantFrom(0, 16_000, 30_000),
		debounceTurns: often(5, 0, 40),
	}),
	neighbour: fc.constantFrom(...Object.keys(NEIGHBOURS)),
	place: fc.constantFrom("before", "after"),
	hasRetries: often(true, false),
	hasPiCompaction: often(true, false),
	dialect: fc.constantFrom(...Object.keys(DIALECTS)),
	hasOneSlot: often(false, true, true),
	usage: often("true", "none", "unsent reasoning"),
	outage: fc.record({
		from: fc.nat(12),
		steps: fc.oneof(fc.nat(8), fc.constant(50)),
		how: fc.constantFrom(429, 503, 400, "empty", "hang"),
	}),
	oddity: fc.record({ name: fc.constantFrom("none", ...Object.keys(ODDITIES)), at: fc.integer({ min: 2, max: 12 }) }),
});

/** The furthest step that the text shows, as [task, step]. A prompt is step 0. */
function progressIn(text) {
	const marks = [...text.matchAll(/STEP-(\d+)-(\d+)/g)].map(([, ...numbers]) => numbers.map(Number));
	return marks.sort((a, b) => a[0] - b[0] || a[1] - b[1]).at(-1) ?? [0, 0];
}

const USAGE = {
	true: () => undefined,
	none: () => ({ input: 0, output: 0, cacheRead: 0, cacheWrite: 0 }),
	"unsent reasoning": (step) => (step % 2 ? { output: 3500 } : undefined),
};

const mayPiWrite = ({ settings, neighbour }) =>
	["idle", "pi"].includes(settings.mode) || neighbour.includes("summariser");

function assertEachHeardOnce({ entries, heard, log }) {
	for (const [at, { type, id }] of entries.entries()) {
		if (type !== "compaction") continue;
		const times = heard.filter((each) => each === id).length;
		assert.equal(times, 1, `entry ${at} was heard ${times} times\n${log}`);
	}
}

function hasRunOutOfRoom(entries) {
	const { message } = entries.findLast((entry) => entry.message?.role === "assistant");
	// The oddity's refusal is not for lack of room, and there may be nothing to compact after it.
	return message.stopReason === "length" || (isContextOverflow(message) && !message.errorMessage?.includes("16384"));
}

/** The model knows only what each request shows, so a lost message makes it repeat a step or skip one. */
async function play(drawn, hasExtension) {
	const { tasks, outage } = drawn;
	const cleanUps = [];
	const mishaps = new Set();
	const done = [];
	const processes = [];
	let [pi, wasAborted] = [undefined, false];
	const isDown = () => done.length >= outage.from && done.length < outage.from + outage.steps;
	const { model, open, args, plainArgs } = await stage(
		{ after: (cleanUp) => cleanUps.push(cleanUp) },
		{
			models: MODELS.toSorted((a, b) => (b.id === drawn.first) - (a.id === drawn.first)),
			model: {
				dialects: [windows(REAL_WINDOWS), DIALECTS[drawn.dialect][0], ...(drawn.hasOneSlot ? [oneAtATime] : [])],
			},
			protocol: DIALECTS[drawn.dialect][1],
			settings: drawn.settings,
			[drawn.place]: [listener, ...NEIGHBOURS[drawn.neighbour]],
			piSettings: {
				compaction: { enabled: drawn.hasPiCompaction },
				retry: {
					enabled: drawn.hasRetries,
					baseDelayMs: 5,
					provider: { timeoutMs: outage.how === "hang" ? 500 : undefined },
				},
			},
			summary: withOddity(drawn.oddity, "summary", async (request) => {
				await sleep(15);
				if (!isDown()) return { text: `${blankSummary(1500)} STEP-${progressIn(request.text).join("-")}` };
				if (outage.how === "hang") return sleep(600, { error: { status: 504, message: "gone" } });
				return outage.how === "empty" ? { text: "" } : { error: { status: outage.how, message: "down" } };
			}),
			agent: withOddity(drawn.oddity, "agent", async (request) => {
				const [at, step] = progressIn(request.text);
				const { results, mishap } = tasks[at];
				if (step === 1 && !mishaps.has(at) && mishaps.add(at)) {
					if (mishap === "error") return { error: { status: 500, message: "hiccup" } };
					wasAborted = mishap === "esc";
					if (wasAborted) await pi.send("abort");
				}
				const common = { usage: USAGE[drawn.usage](step), thinking: filler(300, step) };
				if (step === results.length) return { text: `Task ${at} took ${step} steps.`, ...common };
				return { calls: [{ name: "work", args: { chars: results[step], note: `STEP-${at}-${step + 1}` } }], ...common };
			}),
		},
	);
	const launch = (...extra) => {
		pi = hasExtension ? open([...extra, "--auto-compact", "on"], args) : open(extra, plainArgs);
		processes.push(pi);
		pi.on("tool_execution_start", (event) => done.push(event.args.note));
	};
	const ours = (command) => () => hasExtension && pi.command(`/auto-compact ${command}`);
	const ACTIONS = {
		nothing() {},
		pin: ours("pin Use tabs."),
		unpin: ours("unpin 1"),
		now: ours("now"),
		restart: () => pi.close().then(() => launch("--continue")),
	};
	const answers = [];
	let [stored, entries] = [0, []];
	try {
		launch();
		for (const [at, { before, pasteChars }] of tasks.entries()) {
			await (ACTIONS[before] ?? (() => switchTo(pi, before)))();
			await pi.prompt(`STEP-${at}-0 ${filler(pasteChars, at)}`);
			if (wasAborted) await pi.prompt("Go on.");
			wasAborted = false;
			const answer = await lastAnswer(pi);
			if (!answer?.startsWith(`Task ${at} `)) break;
			answers.push(answer);
		}
		[stored, entries] = [(await compactions(pi)).length, await pi.entries()];
	} finally {
		for (const cleanUp of cleanUps) await cleanUp();
	}
	const log = model.requests.map(
		({ kind, model, tokens, error }) => `${kind} ${model} ${tokens} ${error?.status ?? ""}`,
	);
	return {
		answers,
		done,
		stored,
		entries,
		heard: processes.flatMap(heardBy),
		hasRunOutOfRoom: hasRunOutOfRoom(entries),
		summaries: model.summaryRequests,
		log: [...log, ...pi.warnings].join("\n"),
	};
}

const bystander = fc.record({
	kind: fc.constantFrom(...INNOCENT_KINDS),
	hook: fc.constantFrom(...REDACTING_HOOKS),
	place: fc.constantFrom("before", "after"),
});

/** The sources for `before` and `after`. */
function placed(neighbours) {
	const at = (side) => neighbours.flatMap(({ place, source }) => (place === side ? source : []));
	return { before: at("before"), after: at("after") };
}

const sourceOf = ({ kind, hook, place }) => ({ place, source: innocent(kind, hook) });

const secrecy = fc.record({
	bystanders: fc.array(bystander, { maxLength: 1 }),
	beginsWithoutUs: often(false, true, true),
	hook: fc.constantFrom(...REDACTING_HOOKS),
	place: fc.constantFrom("before", "after"),
	isImage: fc.boolean(),
	/** The redactor starts before this step. */
	from: fc.constantFrom(0, 0, 1, 2, 3),
	settings: fc.record({
		mode: fc.constantFrom("background", "blocking"),
		summaryModel: often("", "none", "scripted/other"),
	}),
	hasCache: fc.boolean(),
	keepRecentTokens: fc.constantFrom(2000, 20_000),
	steps: fc.array(fc.constantFrom("work", "work", "plant", "resume", "undo", "edit", "recall", "now", "compact"), {
		minLength: 5,
		maxLength: 8,
	}),
});

/** Plants the secret in a prompt, a pin, a call and a result. The summariser repeats it if it sees it. */
async function playWithSecret(t, drawn) {
	const { hook, place, isImage, from, settings, hasCache, keepRecentTokens, steps, bystanders, beginsWithoutUs } =
		drawn;
	const { model, sandbox, open, plainArgs } = await stage(t, {
		...placed([...bystanders.map(sourceOf), { place, source: redactor({ hook, isLate: true, hidesImages: isImage }) }]),
		settings: { ...settings, maxTokens: 14_000, debounceTurns: 2 },
		piSettings: { compaction: { keepRecentTokens } },
		model: { cache: hasCache },
		models: [{ id: "main" }, { id: "other" }],
		summary: ({ text }, n) => ({ text: `${blankSummary(400, n)}\n${text.includes(SECRET) ? `It is ${SECRET}.` : ""}` }),
	});
	if (beginsWithoutUs) {
		const plain = open([], plainArgs);
		await plain.prompt(`${work(4)} ${isImage ? "" : SECRET}`);
		await plain.send("compact").catch(() => {});
		await plain.close();
	}
	let pi = open(beginsWithoutUs ? ["--continue"] : []);
	const images = [{ type: "image", mimeType: "image/png", data: SECRET_IMAGE }];
	const ask = (name, args) => pi.prompt(`do ${JSON.stringify([{ name, args }])}`);
	const command = (name) => pi.command(`/auto-compact ${name}`).then(() => pi.prompt("say hi"));
	const ACTIONS = {
		work: () => pi.prompt(work(7)),
		async plant() {
			if (isImage) return pi.prompt(work(7), images);
			await pi.command(`/auto-compact pin The key is ${SECRET}.`);
			await ask("bash", { command: `echo the key is ${SECRET}` });
		},
		async resume() {
			await pi.close();
			pi = open(["--continue"]);
			await pi.prompt("say hi");
		},
		undo: () => command("undo"),
		edit() {
			pi.answerDialog = (text) => `${text}\nCorrected.`;
			return command("edit");
		},
		async recall() {
			await ask("recall_history", { query: "the key is" });
			await ask("recall_history", { id: (await pi.entries()).find(({ message }) => message?.role === "user").id });
		},
		now: () => command("now"),
		compact: () => pi.send("compact").catch(() => {}),
	};
	let hiddenFrom = 0;
	for (const [at, step] of ["plant", ...steps, "work"].entries()) {
		if (at === from) {
			await until(() => !/summarising|compacting/.test(pi.bar) && model.requests.every(({ endedAt }) => endedAt));
			sandbox.write("project/hide", "");
			hiddenFrom = model.requests.length;
		}
		await ACTIONS[step]();
	}
	// Pi's own summary request is none of our doing.
	const isOurs = ({ kind, text }) => kind !== "transcript" || text.includes("stand in for it");
	const leak = model.requests.slice(hiddenFrom).filter(isOurs).find(holdsSecret);
	assert.equal(
		leak &&
			`${leak.kind}: ${new RegExp(`.{0,300}(${SECRET}|image_url)`).exec(JSON.stringify(leak.body.messages))?.[0]}`,
		undefined,
	);
	return (await compactions(pi)).length;
}

const TRIGGER = 16_000;
const innocence = fc.record({
	bystanders: fc.array(bystander, { minLength: 1, maxLength: 2 }),
	server: fc.constantFrom("is honest", ...Object.keys(ODD_SERVERS)),
	mode: fc.constantFrom("background", "blocking"),
	beginsWithoutUs: fc.boolean(),
	steps: fc.array(fc.constantFrom("work", "work", "rule", "resume", "now", "compact"), { minLength: 4, maxLength: 7 }),
});

/** Each rule names a cluster that a tool result names too, which a pruner then takes out. */
async function playInnocently(t, { bystanders, server, mode, beginsWithoutUs, steps }) {
	const { model, open, plainArgs } = await stage(t, {
		...placed(bystanders.map(sourceOf)),
		settings: { mode, maxTokens: TRIGGER, debounceTurns: 2 },
		piSettings: { compaction: { keepRecentTokens: 3000 } },
		agent: (request, usual) => ({
			...usual(),
			text: filler(2500, request.tokens),
			usage: ODD_SERVERS[server]?.(request, model.requests.length),
		}),
	});
	const [rules, sizesAtCompaction] = [[], []];
	let pi = open([], plainArgs);
	const ACTIONS = {
		work: () => pi.prompt(work(8, 3000)),
		async rule() {
			rules.push(`say: deploy only to cluster zephyr${rules.length}, never anywhere else`);
			await pi.prompt(rules.at(-1));
			await pi.prompt(call("work", { chars: 2000, middle: btoa(`cluster zephyr${rules.length - 1} is up`) }));
		},
		async resume() {
			await pi.close();
			pi = open(["--continue"]);
			pi.on("compaction_start", ({ reason }) => {
				if (reason === "threshold") sizesAtCompaction.push(model.agentRequests.at(-1).tokens);
			});
		},
		now: () => pi.command("/auto-compact now").then(() => until(async () => !/compacting|ready/.test(pi.bar))),
		compact: () => pi.send("compact").catch(() => {}),
	};
	const opening = beginsWithoutUs ? ["rule", "work", "compact", "resume"] : ["resume", "rule"];
	for (const step of [...opening, ...steps, "work", "now"]) await ACTIONS[step]();
	await pi.prompt("say hi");
	const { text } = model.agentRequests.at(-1);
	assert.deepEqual(
		rules.filter((rule) => !text.includes(rule)),
		[],
	);
	// The turn that crosses the trigger adds under 2k, and an odd server may count 1k too much.
	assert.deepEqual(
		sizesAtCompaction.filter((tokens) => tokens < TRIGGER - 3000),
		[],
	);
	assert.equal(JSON.parse(/^\{.*/m.exec(await pi.command("/auto-compact status json"))).window, 200_000);
	return (await compactions(pi)).length;
}

/** Plays the drawn cases, and checks that they had compactions to go wrong at. */
async function assertOfAll(arbitrary, play) {
	let stored = 0;
	const property = fc.asyncProperty(arbitrary, async (drawn) => {
		const cleanUps = [];
		try {
			stored += await play({ after: (cleanUp) => cleanUps.push(cleanUp) }, drawn);
		} finally {
			for (const cleanUp of cleanUps) await cleanUp();
		}
	});
	await fc.assert(property, RUN_OPTIONS);
	assert.ok(stored >= RUN_OPTIONS.numRuns);
}

test("beside innocent neighbours and odd servers, the user's words arrive whole and no compaction comes early", () =>
	assertOfAll(innocence, playInnocently));

test("once a redactor hides a secret, no request that we build or change holds it", () =>
	assertOfAll(secrecy, playWithSecret));

test("whenever plain Pi finishes, we finish with the same answer and few summary requests, and neighbours hear of it", async () => {
	const seen = { tasks: 0, compactions: 0, failures: 0, heard: 0 };
	const property = fc.asyncProperty(scenario, async (drawn) => {
		const [plain, ours] = [await play(drawn, false), await play(drawn, true)];
		assertEachHeardOnce(ours);
		assert.ok(!ours.hasRunOutOfRoom, ours.log);
		assert.deepEqual(ours.answers.slice(0, plain.answers.length), plain.answers, ours.log);
		const repeats = ({ done }) => done.length - new Set(done).size;
		assert.ok(repeats(ours) <= repeats(plain) || mayPiWrite(drawn), `${ours.done}\n${ours.log}`);
		// A compaction may take two parts and two wasted attempts; a turn of an outage, two routes and Pi's retries.
		const most = 4 * (ours.stored + 1) + 8 * Math.min(drawn.outage.steps, ours.done.length + 1);
		assert.ok(ours.summaries.length <= most + plain.summaries.length && ours.stored <= ours.done.length + 5, ours.log);
		seen.tasks += plain.answers.length;
		seen.heard += ours.heard.filter((id) => id !== "before").length;
		seen.compactions += ours.stored;
		seen.failures += ours.summaries.filter((request) => request.error || request.cancelled).length;
	});
	await fc.assert(property, RUN_OPTIONS);
	// A handful of runs may well lack one of these.
	const isVaried =
		seen.tasks >= RUNS && seen.compactions >= RUNS && seen.heard >= RUNS / 2 && seen.failures >= RUNS / 4;
	assert.ok(isVaried || RUNS < 10, JSON.stringify(seen));
});
