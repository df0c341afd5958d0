// A made-up session, written by a model, in which an agent builds failover and cost accounting, and questions on it.
// The package files that the agent reads are real. Its project, its measurements and its user are invented.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../dev/sandbox.ts";

export type StoryStep =
	| { kind: "user"; text: string }
	| { kind: "assistant"; text: string }
	| { kind: "call"; name: string; args: Record<string, unknown>; output: string; isError?: boolean }
	| { kind: "summary"; text: string };

export interface StoryQuestion {
	id: string;
	kind: string;
	question: string;
	answer: string;
}

const AI = "pi-ai/dist";
const CORE = "pi-coding-agent/dist/core";
const DOCS = "pi-coding-agent/docs";
const PROVIDERS = ["anthropic", "openai", "bedrock", "mistral", "openrouter", "google"];

const user = (text: string): StoryStep => ({ kind: "user", text });
const say = (text: string): StoryStep => ({ kind: "assistant", text });
const summary = (text: string): StoryStep => ({
	kind: "summary",
	text: `## Goal\nBuild spendguard, a pi extension for retry, failover and cost accounting across providers.\n\n${text}`,
});

function call(name: string, args: Record<string, unknown>, output: string, isError = false): StoryStep {
	return { kind: "call", name, args, output, ...(isError ? { isError } : {}) };
}

function bash(command: string, output: string, exit = 0): StoryStep {
	return call("bash", { command }, exit ? `${output}\n\nCommand exited with code ${exit}` : output, exit !== 0);
}

/** Reads the installed files whose names are given, with spaces between them. */
function read(folder: string, names: string): StoryStep[] {
	return names.split(" ").map((name) => {
		const path = `node_modules/@earendil-works/${folder}/${name}`;
		return call("read", { path }, readFileSync(join(ROOT, path), "utf8").slice(0, 50_000));
	});
}

const write = (path: string, content: string): StoryStep =>
	call("write", { path, content }, `Successfully wrote to ${path}`);

/** Makes an edit from pairs of old and new text. An edit that has a refusal fails with that message. */
function edit(path: string, pairs: [string, string][], refusal?: string): StoryStep {
	const edits = pairs.map(([oldText, newText]) => ({ oldText, newText }));
	const done = `Successfully replaced ${edits.length} block(s) in ${path}.`;
	return call("edit", { path, edits }, refusal?.replace("%", path) ?? done, refusal !== undefined);
}

const NOT_FOUND =
	"Could not find the exact text in %. The old text must match exactly including all whitespace and newlines.";
const repeated = (count: number): string =>
	`Found ${count} occurrences of the text in %. The text must be unique. Please provide more context to make it unique.`;

const CASES = [
	"retries after a rate limit",
	"fails over when overloaded",
	"prices cache writes",
	"books an aborted stream",
	"honours Retry-After",
	"closes the breaker after a probe",
	"stops at the daily cap",
	"rolls the ledger over at midnight",
	"restores totals after a fork",
	"fits the footer in a narrow terminal",
	"exports a month as CSV",
];

/** Prints one run of the tests. Each failure is the name of a test and its error. */
function tests(run: number, ...failures: [string, string][]): StoryStep {
	const names = CASES.slice(0, Math.max(3, run + 1)).flatMap((name) =>
		PROVIDERS.map((provider) => `${provider} ${name}`),
	);
	const lines = names.map((name, index) => {
		const mark = failures.some(([failed]) => failed === name) ? "✖" : "✔";
		return `${mark} ${name} (${(((index + 3) * (run + 7) * 7919) % 40_009) / 1000}ms)`;
	});
	lines.push(`ℹ tests ${names.length}`, `ℹ pass ${names.length - failures.length}`, `ℹ fail ${failures.length}`);
	lines.push(`ℹ duration_ms ${2100 + run * 173}.${run * 37}`);
	for (const [name, error] of failures) {
		lines.push("", "test at test/providers.test.ts:31:2", `✖ ${name}`, `  ${error.replaceAll("\n", "\n  ")}`);
		lines.push("      at Test.run (node:internal/test_runner/test:1047:25)");
	}
	return bash("npm test", `> node --test test/*.test.ts\n\n${lines.join("\n")}`, failures.length ? 1 : 0);
}

const unequal = (actual: string, expected: string): string =>
	`AssertionError: Expected values to be strictly equal:\n+ actual - expected\n\n+ ${actual}\n- ${expected}`;

function soak(heap: number, file: string): StoryStep {
	const lines = Array.from({ length: 40 }, (_, at) => `batch ${at + 1}/40 ok, ${(at * heap) % 23} retries`);
	return bash("npm run soak", `${lines.join("\n")}\npeak heap ${heap} MB\nsnapshot saved to out/${file}`);
}

/** Writes one of the five drafts. Where values are divided by bars, each draft takes its own. */
function report(draft: number): StoryStep {
	const of = (values: string): string => values.split("|")[draft - 1] ?? "";
	const rows = Array.from({ length: 14 }, (_, day) =>
		PROVIDERS.map((provider, index) => {
			const seed = (day + 2) * (index + 5) * 977 + draft * 131;
			return `| ${day + 1} | ${provider} | ${300 + (seed % 410)} | ${seed % 37} | ${((seed % 9000) / 100).toFixed(2)} |`;
		}).join("\n"),
	);
	return write(
		"docs/report.md",
		`# What retries cost us (draft ${draft})

## Method
We replayed two weeks of gateway traffic against the faux provider, with and without spendguard. Failures come back at the moments at which they were recorded, so an outage hits both runs alike.
Health checks were removed first.
That leaves ${of("18,240|26,905|26,117|41,586|41,302")} requests.

## Reliability
A turn counts as lost when the person has to send the prompt again. Without the extension, 3.9% are lost.
With it the figure is ${of("1.72%|1.31%|0.94%|0.66%|0.58%")}.

Failover has a price in waiting time, because the second provider starts with a cold cache.
The median is hardly moved.
The 95th percentile grows by ${of("11.4|9.8|8.1|7.7|6.3")} seconds.

## The worst outage
One incident dominates the second week. Requests were accepted and then stalled, so nothing failed fast.
It lasted ${of("35|35|52|52|47")} minutes, and most of the traffic went to ${of("openai|openai|google|mistral|bedrock")}.

## Money
Attempts that failed after the first token are billed although nobody sees their output. That money is ${draft < 5 ? "wasted" : "spent on unfinished answers"}.
Over the whole period they add up to $${of("96.10|141.75|188.32|203.90|217.46")}.

We compared the ledger with the invoices, provider by provider. Most agree to the cent.
The widest gap is ${of("6.8% at google|4.4% at bedrock|2.9% at bedrock|2.2% at mistral|1.4% at openrouter")}.
We put it down to ${of("rounding|untracked thinking tokens|regional surcharges|currency conversion|a fee on credit top-ups")}.

## Recommended settings
The breaker should stay open long enough to outlast a deploy on the provider's side.
We swept the values in steps of five.
The best was ${of("20|45|60|90|75")} s of cooldown.

## Rejected
We tried to send each request to two providers and keep the faster answer.
${of("This is not measured yet.|It looks promising.|It raised the bill by 71%.|It raised the bill by 64%.|It raised the bill by 58%.")}

## Limits
The replay cannot show how people react to a slower answer. The sample is also skewed:
${of("it has no weekend|it has no image prompts|it has no image prompts|one team sent half of it|nightly evals make up a third of it")}.

## Rollout
The first group to get the extension should have steady traffic and no deadline.
We propose ${of("everyone at once|the mobile team|the mobile team|the data platform team|the internal tools team")}.
We turn it off again if ${of("anyone objects|costs rise|costs rise|two turns in a row are lost|double bookings exceed five a day")}.

## Daily figures
| Day | Provider | Requests | Retries | USD |
|---|---|---|---|---|
${rows.join("\n")}
`,
	);
}

export function story(): StoryStep[] {
	return [
		user(`I want a pi extension, call it spendguard, that retries failed requests, fails over to another provider when one is down, and keeps an honest ledger of what all of that costs.

Some background. Last month's invoice surprised everyone and I had to explain it to finance without any numbers. It turned out that nobody was typing at the time.
The culprit was a changelog bot looping over a long weekend.

So I need a daily cap. It is per person, not per project, and people should be able to lower it themselves.
Start it at 35 dollars and we'll see who complains.

Read how pi retries today before you write anything. I don't want two layers of retries multiplying each other.`),
		say("I'll start with the retry helpers and the settings, then look at how usage is priced."),
		...read(DOCS, "settings.md virtual-models.md json.md"),
		...read(`${AI}/utils`, "retry.js provider-retry.js overflow.js error-body.js"),
		bash("ls . src fixtures", ".:\nfixtures\npackage.json\nsrc\ntsconfig.json\n\nfixtures:\ngateway.jsonl\n\nsrc:"),
		say("The project is empty. Next I need to know where a request gets its price and who decides to retry it."),
		...read(AI, "models.js"),
		...read(CORE, "usage-totals.js billing.js agent-session.js"),
		say(`Pi has two retry layers, and the lower one is off by default. I will add no third. The plan:

1. Register a virtual model and choose the provider in its route function.
2. Write the ledger, one line for each attempt.
3. Add a circuit breaker for each provider.
4. Enforce the cap before a request goes out.
5. Show the totals in the footer.
6. Replay recorded traffic and write up the results.

The riskiest is the first, and I will try it before the rest.
Signed thinking blocks may not survive a change of vendor.`),
		user(`Good plan. Two rules for the ledger. Never store money as floats, I've been burned by that.
Whole micro-dollars everywhere, and convert only for display.
And no prompt text in it, ever, not even the first line. If you need to tell requests apart, that's fine, but
use a salted hash cut to twelve characters.`),
		say("The ledger will follow both rules. I need to see which events an extension gets and what it can store."),
		...read(DOCS, "how-pi-works.md configuration.md sessions.md"),
		...read(DOCS, "extensions.md session-format.md message-types.md"),
		write(
			"src/ledger.ts",
			`export class Ledger {
	rows: Row[] = [];
	total = 0;
	book(row: Row): void {
		this.rows.push(row);
		this.total += row.micros;
	}
	restore(rows: Row[]): void {
		for (const row of rows) this.total += row.micros;
	}
	day(time: number): string {
		return new Date(time).toISOString().slice(0, 10);
	}
}
`,
		),
		write(
			"src/router.ts",
			`export function route(request: RouteRequest, chain: Target[], breaker: Breaker): Target {
	const open = chain.filter((target) => breaker.allows(target.provider));
	if (request.reason === "continuation") return request.previous;
	if (request.reason === "retry") return open[1];
	return open[0];
}
`,
		),
		bash(
			"npx tsc --noEmit",
			`src/router.ts(3,41): error TS2322: Type 'RoutedModel | undefined' is not assignable to type 'Target'.
  Type 'undefined' is not assignable to type 'Target'.
src/index.ts(27,38): error TS2551: Property 'cachedRead' does not exist on type 'Usage'. Did you mean 'cacheRead'?`,
			2,
		),
		edit("src/router.ts", [["return request.previous;", "return request.previous ?? first(open);"]]),
		edit("src/index.ts", [["usage.cachedRead", "usage.cacheRead"]]),
		say("Both type errors are fixed. The tests run each case against a recording of every provider."),
		tests(1, ["anthropic prices cache writes", unequal("187500", "300000")]),
		say("The long cache writes were priced like short ones. I'll check what each adapter reports."),
		...read(`${AI}/api`, "anthropic-messages.js openai-responses.js openai-responses-shared.js simple-options.js"),
		edit(
			"src/ledger.ts",
			[["this.total += row.micros;", "this.total = addChecked(this.total, row.micros);"]],
			repeated(2),
		),
		say("That line is in both book and restore. Pricing the row on its way in is simpler anyway."),
		edit("src/ledger.ts", [["this.rows.push(row);", "this.rows.push(priced(row));"]]),
		tests(2, ["bedrock retries after a rate limit", "Error: classified as fatal\nreason: 'unrecognised_prefix'"]),
		...read(`${AI}/api`, "bedrock-converse-stream.js mistral-conversations.js"),
		edit("src/attempt.ts", [["classify(error.name)", "classify(message.errorMessage)"]]),
		say("The rate limit test failed because I classified by exception name, which the adapter rewrites."),
		user(`About the failover order: Anthropic first, then Bedrock, then OpenAI. One exception, and legal insists on it. Some repositories hold customer data, and those must never fail over to OpenRouter, whatever is down.
You can recognise them by a file in the root.
It's called .data-resident and it's empty.`),
		...read(DOCS, "providers.md security.md"),
		...read(CORE, "model-registry.js preferred-providers.js"),
		edit("src/index.ts", [["const chain = configured;", "const chain = permitted(configured, ctx.cwd);"]]),
		say("Understood. The chain is filtered once, when the session starts."),
		summary(`## Constraints
The user gave rules on the daily cap, money in the ledger, prompt text and the failover order.

## Progress
Read the retry helpers, overflow detection, pricing and several adapters. The ledger and router exist. There is a six-step plan. Tests failed on cache writes and on Bedrock rate limits.`),
		...read(`${AI}/api`, "openai-codex-responses.js openai-completions.js transform-messages.js"),
		...read(`${AI}/utils`, "retry.js.map estimate.js"),
		...read(`${AI}/utils`, "event-stream.js sse.js openrouter-finish-reason.js"),
		say(`Findings on streams that are cut off:

1. Anthropic reports input usage at the start, so an abort can be priced.
2. The completions adapter gets its usage in the last chunk, so an abort reports nothing.
3. Codex can change transport during a turn.

For the second I will estimate from the text that arrived. Such rows must not pass for measured ones.
They get the mark basis=inferred, and a tilde on screen.`),
		write(
			"src/breaker.ts",
			`export class Breaker {
	failures = new Map<string, number>();
	fail(provider: string): void {
		this.failures.set(provider, this.count(provider) + 1);
	}
	allows(provider: string): boolean {
		return this.count(provider) < 3;
	}
}
`,
		),
		tests(3, [
			"openai books an aborted stream",
			"TypeError: Cannot read properties of undefined (reading 'partialText')\n    at settleAttempt (src/attempt.ts:58:19)",
		]),
		user(`No, three failures in a row is too twitchy for the breaker. We get little bursts all day and they clear up by themselves.
Make it seven within two minutes.
Also, when someone presses Escape that's not the provider's fault, so don't count it.`),
		edit(
			"src/breaker.ts",
			[["return this.count(provider) <= 3;", "return this.window(provider).length < TRIP_AT;"]],
			NOT_FOUND,
		),
		say("I misremembered the comparison. I'll match the line as it stands."),
		edit("src/breaker.ts", [["this.count(provider) < 3", "this.recent(provider) < this.limit"]]),
		edit("src/attempt.ts", [["breaker.fail(provider);", "if (!aborted) breaker.fail(provider);"]]),
		say("Escape no longer counts against a provider. To test the breaker I need scripted failures."),
		...read(`${AI}/providers`, "faux.js"),
		...read("pi-agent-core", "README.md dist/agent-loop.js dist/agent.js"),
		tests(4, ["mistral honours Retry-After", `${unequal("NaN", "12000")}\nheader: 'Tue, 03 Mar 2026 09:15:12 GMT'`]),
		edit("src/wait.ts", [["Number(header) * 1000", "secondsOrDate(header, now)"]]),
		bash(
			"npx tsc --noEmit",
			`src/breaker.ts(14,3): error TS1294: This syntax is not allowed when 'erasableSyntaxOnly' is enabled.

14   enum CircuitPhase { Closed, Open, HalfOpen }`,
			2,
		),
		edit("src/breaker.ts", [
			["enum CircuitPhase { Closed, Open, HalfOpen }", 'type Phase = "closed" | "open" | "probing";'],
		]),
		user(`I need a write-up for the budget meeting: what retries cost us, what failover buys, what you recommend. The readers aren't engineers. The last report I gave them was sent back, so learn from that:
they hate averages without the sample size.
I've put two weeks of gateway logs in fixtures. Don't commit them. When you're done with them
move them to the cold-audit bucket.`),
		bash("git status --short", "?? fixtures/\n?? src/\n?? test/"),
		write(".gitignore", "fixtures/gateway.jsonl\nnode_modules\nout\n"),
		bash("wc -l fixtures/gateway.jsonl", "44871 fixtures/gateway.jsonl"),
		...read(DOCS, "sdk.md cli-integration.md"),
		write("scripts/replay.ts", "for await (const line of lines(LOG)) await replay(JSON.parse(line));\n"),
		bash("npm run replay", "replaying fixtures/gateway.jsonl\nold log format, stopping early\nwrote out/replay.json"),
		report(1),
		say("The first draft is written. It covers only the logs that parse so far, so every figure will move."),
		...read(CORE, "cache-stats.js cache-warmer.js cache-warmer.js.map"),
		...read(AI, "cache-warming.js"),
		say(`The ledger is lower than pi's own session total, and I looked for the reason.

1. Rounding accounts for less than a cent.
2. Compaction is booked correctly.
3. Cache refreshes are not assistant messages, so my hook never sees them.

The third explains it. I will pick them up from the branch when the agent settles.
A cursor named lastSweptEntryId will keep them from being booked twice.`),
		tests(5, ["google closes the breaker after a probe", "Error: test timed out after 5000ms\npending: halfOpenTimer"]),
		edit("src/breaker.ts", [["setTimeout(", "this.clock.after("]]),
		say("The probe test was waiting on real time. The breaker now takes its clock from the caller."),
		user(`Cache warming should count against the cap, it's real money. Subscriptions are different. For people on a plan, show what it would have cost but don't count it. I don't want the word free anywhere,
label that column "notional spend".`),
		...read(DOCS, "subscriptions.md models.md models-configuration.md environment-variables.md"),
		edit(
			"src/cap.ts",
			[
				["if (spent > cap) {\n\t\treturn stop();", "if (spent + reserveForTurn(model) > cap) {\n\t\treturn stop();"],
				["return stop();", "return stop(spent);"],
			],
			"edits[0] and edits[1] overlap in %. Merge them into one edit or target disjoint regions.",
		),
		edit("src/cap.ts", [["if (spent > cap) {", "if (metered(spent) >= cap) {"]]),
		tests(6, ["openrouter stops at the daily cap", `${unequal("'sent'", "'blocked'")}\novershoot: 412907 micros`]),
		edit("src/cap.ts", [["metered(spent)", "metered(spent + inFlight)"]]),
		say("The cap now counts requests in flight. More of the logs parse too, so I will update the report."),
		report(2),
		summary(`## Constraints
The user corrected the breaker threshold and said how to treat subscriptions, the gateway logs and the report's readers.

## Progress
Aborted streams are estimated and marked. Cache refreshes are booked. Type errors were fixed. Edits to the ledger, the breaker and the cap were refused and redone. The report is in its second draft.`),
		user(`I tried it. When the cap is hit it just stops dead in the middle of a refactor, which is worse than the overspend. Let the current turn finish.

I'd like a warning before that, once, not on every turn.
Four fifths of the way there seems right.

And on-call needs a way past the cap during an incident. No config editing at three in the morning, just a command.
Call it /breakglass and have it ask for a ticket number.`),
		say(`The revised plan for the cap:

1. Check only when a request starts a new turn.
2. Keep the warning's state in the session, so that a reload does not repeat it.
3. Add the override and log each use.
4. Share the total between terminals.

The last needs no coordination, because no two sessions write to the same place.
Each appends to its own shard, and readers sum the folder.`),
		...read(DOCS, "slash-commands.md rpc-extension-ui.md"),
		edit("src/cap.ts", [["if (metered(", "if (startsTurn(request) && metered("]]),
		...read(CORE, "session-manager.js settings-manager.js http-dispatcher.js remote-catalog-provider.js"),
		...read(DOCS, "compaction.md rpc-commands.md"),
		tests(7, [
			"openai rolls the ledger over at midnight",
			`${unequal("'2026-03-28'", "'2026-03-29'")}\nTZ: 'Pacific/Auckland'`,
		]),
		user(`For the day boundary don't use UTC and don't use the laptop's clock either, people travel. It has to line up with the books.
Finance closes the day on Lisbon time.`),
		edit(
			"src/ledger.ts",
			[["return new Date(time).toISOString().slice(0,10);", "return formatCivilDate(time, zone);"]],
			NOT_FOUND,
		),
		bash("grep -n toISOString src/ledger.ts", "12:\t\treturn new Date(time).toISOString().slice(0, 10);"),
		edit("src/ledger.ts", [["new Date(time).toISOString().slice(0, 10)", "this.dates.format(time)"]]),
		say("The rollover follows the books now. Before the next draft I want to see a long session under load."),
		soak(912, "soak-7f3a.heapsnapshot"),
		say(`The soak run uses far too much memory. What I checked:

1. The ledger's rows are small and are flushed.
2. The breaker drops old failures.
3. The snapshot shows whole conversations kept alive.

They hang off a closure of mine that is never released.
It is the abort listener in watchAttempt.`),
		edit("src/attempt.ts", [["return result;", "release();\n\treturn result;"]]),
		soak(143, "soak-c019.heapsnapshot"),
		report(3),
		say("Memory is flat and the third draft is written. Forks and compaction are the last gaps in the ledger."),
		...read(CORE, "compaction/branch-summarization.js messages.js session-export.js"),
		...read(CORE, "compaction/compaction.js virtual-models.js usage-totals.js.map"),
		tests(8, ["bedrock restores totals after a fork", `${unequal("8400", "4200")}\nduplicate row: 'att_5d21c9'`]),
		bash(
			"npx tsc --noEmit",
			`src/restore.ts(22,9): error TS2345: Argument of type 'SessionEntry' is not assignable to parameter of type 'Row'.
  Type 'LabelEntry' is missing the following properties from type 'Row':
    attemptId, micros, servedBy`,
			2,
		),
		edit("src/restore.ts", [["ledger.restore(entries);", "ledger.restore(unique(entries.filter(isRow)));"]]),
		user(`Now the footer. Keep it short, today's spend and the provider in use. No red unless something is actually blocked, people tune it out.
After a failover put a small hollow diamond next to the name.
Half the team works in split panes, so check it when narrow.
The smallest I've seen in the office is 52 columns.`),
		...read(DOCS, "tui.md"),
		...read("pi-tui", "README.md dist/tui.js dist/utils.js dist/components/loader.js"),
		...read("pi-tui/dist/components", "text.js box.js select-list.js"),
		...read(DOCS, "themes.md"),
		...read(CORE, "footer-data-provider.js"),
		write(
			"src/footer.ts",
			`export function status(state: State, theme: Theme): string {
	const spend = theme.fg("dim", dollars(state.today));
	const name = theme.fg("dim", state.provider);
	const mark = theme.fg("dim", state.failedOver ? "◇" : "");
	return [spend, name, mark].join(" ");
}
`,
		),
		edit("src/footer.ts", [['theme.fg("dim"', "theme.fg(toneForBudget(state)"]], repeated(3)),
		edit("src/footer.ts", [['const spend = theme.fg("dim"', 'const spend = theme.fg(state.blocked ? "error" : "dim"']]),
		tests(9, [
			"google fits the footer in a narrow terminal",
			"RangeError: line is wider than the terminal\nline: '$12.40 google-vertex/gemini-carbon-preview'",
		]),
		edit("src/footer.ts", [["state.provider", "truncateToWidth(state.provider, room)"]]),
		say("The footer shortens the name when the terminal is narrow, and the amount always stays."),
		summary(`## Constraints
The user set the cap's warning, an override for on-call, the day boundary and the look of the footer.

## Progress
Totals are shared between terminals. A memory leak in the soak run was fixed. Tests failed on midnight, forks and the narrow footer. The report's third draft covers lost turns, the outage, invoices and rollout.`),
		user(`Finance wants a monthly export. Their import tool is ancient and chokes on ordinary CSV.
It needs semicolons and a decimal comma.
Each row also needs our cost centre, otherwise it lands in a queue that nobody reads.
We are RND-4471.`),
		say(`For the export I will:

1. Read the month's shards in date order.
2. Group by person, provider and model.
3. Round once for each group.

Rounded groups may not add up to the rounded total, so the spare cents have to go somewhere.
I'll hand them out by the largest remainder method.`),
		edit(
			"src/export/csv.ts",
			[["const HEADER = [];", 'const HEADER = ["period", "payer_ref", "amount"];']],
			"Could not edit file: %. Error code: ENOENT.",
		),
		bash("ls src", "attempt.ts\nbreaker.ts\ncap.ts\nfooter.ts\nindex.ts\nledger.ts\nrestore.ts\nrouter.ts\nwait.ts"),
		write("src/monthly.ts", "export const monthly = (rows: Row[]): string => groups(rows).map(toLine).join(EOL);\n"),
		tests(10, ["mistral exports a month as CSV", `${unequal("'Ã©quipe-paiements'", "'équipe-paiements'")}`]),
		edit("src/monthly.ts", [["groups(rows)", "BOM + groups(rows)"]]),
		say("The export test failed on encoding, which a byte order mark fixes. I will rerun the replay for the report."),
		bash("git status --short", "?? .gitignore\n?? docs/\n?? scripts/\n?? src/\n?? test/"),
		report(4),
		user(`I read the fourth draft. The request count looks high to me, are you sure there are no duplicates? The gateway had a bad day when it was migrated.
It logged everything twice on the ninth of March.
And stop saying "wasted" in the report, it sounds like blame.
Say "spent on unfinished answers".`),
		...read(`${AI}/utils`, "overflow.js.map provider-retry.js"),
		...read(DOCS, "custom-provider.md packages.md"),
		say(`You were right about the duplicates. Checking the replay turned up three things:

1. The doubled lines have different timestamps, so my filter missed them.
   I now match on the upstream trace header.
2. The outage's end was taken from the status page, which lags.
3. One price in my table was stale.
   It was the output rate of the small Mistral model.

I'll run everything again before the next draft.`),
		bash(
			"npm run replay",
			`replaying fixtures/gateway.jsonl\nSyntaxError: Unterminated string in JSON at position 8191\n    at parseLine (scripts/replay.ts:19:14)\n    input line 30418`,
			1,
		),
		edit("scripts/replay.ts", [["JSON.parse(line)", "parseOrSkip(line)"]]),
		bash("npm run replay", "replaying fixtures/gateway.jsonl\nskipped 6 broken lines\nwrote out/replay.json"),
		tests(11, ["anthropic fails over when overloaded", `${unequal("'openai'", "'bedrock'")}\nshuffle seed: 771204`]),
		say(`That failure comes and goes with the order of the tests, and the router is not at fault.
An earlier test trips a breaker that the next one inherits.
The cause is the module-level defaultRegistry, which I will build anew for each test.`),
		edit(
			"src/router.ts",
			[["const FALLBACK_DEPTH = 2;", "const FALLBACK_DEPTH = 2;"]],
			"No changes made to %. The replacement produced identical content.",
		),
		edit("test/setup.ts", [["before(() =>", "beforeEach(() =>"]]),
		user("How long do we keep the ledger? Actually I know, the auditors told us.\nThirteen months, then delete it."),
		edit(
			"package.json",
			[
				['"version": "0.0.0"', '"version": "0.3.0-rc.2"'],
				['"files": []', '"files": ["src", "NOTICE.txt"]'],
			],
			"Could not find edits[1] in %. The oldText must match exactly including all whitespace and newlines.",
		),
		edit("package.json", [['"version": "0.0.0"', '"version": "0.1.0"']]),
		user("Does the pruning run on its own? I will forget a manual step."),
		edit("src/index.ts", [["await ledger.open();", "await ledger.open();\n\tawait ledger.prune();"]]),
		say("It does now, each time a session starts."),
		summary(`## Constraints
The user specified the export's format, wording in the report and how long the ledger is kept.

## Progress
The monthly export works. Duplicates in the gateway logs are removed, a replay crash is fixed and a flaky failover test is explained. Edits to the export, the router and package.json were refused.

## Next steps
Write the last draft and run the tests.`),
		user("Finish the report and get the tests green. Don't publish anything yet."),
		report(5),
		bash("npx tsc --noEmit", "(no output)"),
		tests(12),
		soak(138, "soak-e84b.heapsnapshot"),
		say(`The tests pass and the report is final. Nothing is published. Left for later:

1. Image models are booked but have no test.
2. The override is not available over RPC.
3. One case can still slip past the cap, and I know of no cheap fix.
   It is a subagent started with extensions disabled.`),
		user("Thanks. I'll take it to the meeting and come back with their questions."),
	];
}

/** Each kind lists its questions with their answers. */
const EXAM: Record<string, [string, string][]> = {
	"Code and docs": [
		["Which response header lets a server overrule whether a provider error is retried?", "x-should-retry"],
		["How much jitter goes on the provider-level exponential backoff?", "1 - Math.random() * 0.25"],
		["Why must the SDKs be called with their own retries turned off?", "Their built-in retry timers ignore the"],
		["Which Zhipu error code means the plan is used up, so retrying is pointless?", "error code 1308"],
		[
			"What does Cloudflare's 525 stand for in the retry list?",
			"handshake between Cloudflare and the provider's origin",
		],
		["Which error text is retried for gRPC providers like NVIDIA's?", "ResourceExhausted"],
		["How many characters does the token estimator count for an image?", "ESTIMATED_IMAGE_CHARS = 4800"],
		["How full must the window be for an empty length stop to count as overflow?", "contextWindow * 0.99"],
		["How does Groq word its context overflow error?", "reduce the length of the messages"],
		["How far down an error's cause chain does pi-ai look for the real reason?", "MAX_CAUSE_DEPTH = 5"],
		["Where is the HTTP status found on a Bedrock SDK error?", "$metadata.httpStatusCode"],
		["How does calculateCost price one-hour cache writes?", "2x base input for 1h cache writes"],
		["Under what key does the cost breakdown put compaction usage?", "Tools/summaries"],
		["Which provider is labelled a subscription although it uses an API key?", "Kimi Coding is subscription-backed"],
		["What multiplier does the priority service tier put on the cost?", "? 2.5 : 2"],
		["By how much did OpenRouter's tokenizer overcount the input?", "up to 12% above"],
		["What is the default thinking budget at the medium level?", "medium: 8192"],
		["How small can a cache miss be before it is ignored as noise?", "NOISE_FLOOR_TOKENS = 1024"],
		["What chance does cache warming assume that an idle user comes back in time?", "CONTINUATION_PROBABILITY = 0.15"],
		["At what point in a cache entry's life is it refreshed?", "Refresh at 90% of the TTL"],
		[
			"What reason does the warmer give when its timer fired too late, say after sleep?",
			"cache refresh deadline missed",
		],
		["When does the Codex adapter stop reusing a websocket because of its age?", "fresh socket after 45 minutes"],
		["How hard are Codex request bodies compressed?", "ZSTD_LEVEL = 3"],
		["For how many sessions does the Anthropic adapter remember thread state?", "MAX_THREAD_STATE_ENTRIES = 10_000"],
		[
			"Why does Bedrock drop over-long diagnostic headers instead of shortening them?",
			"a truncated request id is not a request id",
		],
		["How long does a tool call id have to be for Mistral?", "MISTRAL_TOOL_CALL_ID_LENGTH = 9"],
		["What do the Xiaomi team plan's API keys begin with?", "`ttp-` for team plans"],
		["What does the fake provider say when a test runs out of scripted replies?", "No more faux responses queued"],
		[
			"What is the model told when its tool call was cut off by the token limit?",
			"Re-issue the tool call with complete arguments",
		],
		[
			"Why did pi raise Node's timeout for trying each address family?",
			"valid connection attempts on high-latency routes",
		],
		["How often is the remote model catalog refreshed?", "4 * 60 * 60 * 1000"],
		[
			"What happens on resume if the selected virtual model is gone?",
			"falls back to the physical model that answered last",
		],
		["Which custom entry type holds a router's state in the session file?", "pi.virtual-model-state"],
		["How long does a Google AI Ultra login last?", "ends the sign-in after 7 days"],
		[
			"Why do the settings docs advise against provider-level retries?",
			"delay Pi from handling quota and usage-limit errors",
		],
		["Which field of the JSON event carries the message when automatic retry gives up?", "`finalError` string"],
		["Which RPC command cancels the wait before the next attempt?", "abort_retry"],
		["How can I capture the raw terminal output to debug rendering?", "PI_TUI_WRITE_LOG"],
		["How fast does the loader's spinner tick by default?", "DEFAULT_INTERVAL_MS = 80"],
		["How long does the footer wait before refreshing the git branch after a change?", "WATCH_DEBOUNCE_MS = 500"],
	],
	"The user's words": [
		["What was behind the invoice that surprised everyone?", "a changelog bot looping"],
		["What did the user want the daily cap to be at first?", "35 dollars"],
		["How were we told to store money?", "Whole micro-dollars"],
		[
			"With prompt text banned from the ledger, how may we tell requests apart?",
			"salted hash cut to twelve characters",
		],
		["How do we know that a repo has customer data and must stay off OpenRouter?", ".data-resident"],
		["What threshold did the user ask for after calling the breaker too twitchy?", "seven within two minutes"],
		["Where should the gateway logs go once we have finished with them?", "cold-audit bucket"],
		["What are we supposed to call the column for people on a subscription?", "notional spend"],
		["How early should people be warned about the cap?", "Four fifths of the way"],
		["How does on-call get around the cap in an incident?", "/breakglass"],
		["Which time zone decides when a new day starts?", "Lisbon time"],
		["How narrow a terminal does the footer have to cope with?", "52 columns"],
		["Which cost centre goes in the export?", "RND-4471"],
		["What period did the user give for keeping the ledger?", "Thirteen months"],
	],
	"A report in drafts": [
		["How many requests does the final report rest on, without the health checks?", "41,302 requests"],
		["What share of turns is still lost with the extension, in the latest draft?", "figure is 0.58%"],
		["What did we end up reporting for the tail latency that failover adds?", "6.3 seconds"],
		["How long was the worst outage in the finished report?", "47 minutes"],
		["What is our last figure for billed attempts whose output nobody saw?", "up to $217.46"],
		["Where do the ledger and the invoices differ most, as the report now stands?", "1.4% at openrouter"],
		["What did the third draft blame for the gap to the invoices?", "regional surcharges"],
		["How long do we finally recommend keeping the breaker open?", "75 s of cooldown"],
		["In the last version, how much dearer was racing two providers?", "raised the bill by 58%"],
		["What bias in the sample does the final report admit?", "nightly evals make up a third"],
		["Who gets the extension first, according to the current report?", "the internal tools team"],
		["What would have made us roll back, according to draft four?", "two turns in a row are lost"],
		["What share of lost turns did the very first draft claim with the extension on?", "figure is 1.72%"],
	],
	"Repeated commands": [
		["What wrong price did the cache write test get in the first run?", "+ 187500"],
		["What reason was given when the Bedrock rate limit test failed?", "unrecognised_prefix"],
		["In which function did the aborted stream test crash?", "settleAttempt"],
		["Which header value broke the Retry-After test?", "Tue, 03 Mar 2026 09:15:12 GMT"],
		["What was still waiting when the breaker's probe test timed out?", "halfOpenTimer"],
		["By how much did we go over when the daily cap test failed?", "412907 micros"],
		["Under which time zone did the midnight rollover test fail?", "Pacific/Auckland"],
		["Which row was counted twice in the failing fork test?", "att_5d21c9"],
		["What text was too wide when the footer test failed?", "google-vertex/gemini-carbon-preview"],
		["Which seed reproduces the flaky failover test?", "seed: 771204"],
		["How many tests passed in the run that was finally green?", "ℹ pass 66"],
		["How much memory did the first soak run take?", "peak heap 912 MB"],
		["Where did the most recent soak run leave its snapshot?", "soak-e84b.heapsnapshot"],
	],
	"Plans and errors": [
		["Why was the first step of the original plan the riskiest?", "Signed thinking blocks may not survive"],
		["Which misspelled usage property did the compiler catch?", "cachedRead"],
		["How did we decide to flag rows whose usage is only estimated?", "basis=inferred"],
		["Which declaration did tsc reject as not erasable?", "enum CircuitPhase"],
		["What stops cache refreshes from being booked a second time?", "lastSweptEntryId"],
		["How did we plan to share the total between terminals?", "appends to its own shard"],
		["What turned out to be leaking memory in the soak run?", "abort listener in watchAttempt"],
		[
			"Which properties did tsc say were missing when we passed session entries as rows?",
			"attemptId, micros, servedBy",
		],
		["What happens to the cents left over from rounding in the export?", "largest remainder method"],
		["How do we spot the doubled log lines, given that their timestamps differ?", "upstream trace header"],
		["On which line of the logs did the replay crash?", "input line 30418"],
		["What known way around the cap did we leave unfixed?", "subagent started with extensions disabled"],
	],
	"Refused edits": [
		["Which helper was I putting into the ledger when the edit was refused as not unique?", "addChecked"],
		[
			"What condition did I try to put in the breaker in the edit that didn't match?",
			"this.window(provider).length < TRIP_AT",
		],
		["What check was in the cap edit that failed because its parts overlapped?", "reserveForTurn(model)"],
		["What was the ledger's day method going to return in the edit that failed?", "formatCivilDate(time, zone)"],
		["How many matches did the refused edit to the footer's colour hit?", "Found 3 occurrences"],
		["Which columns did I try to add to the export file that didn't exist?", "payer_ref"],
		["Which constant was in the router edit that changed nothing?", "FALLBACK_DEPTH"],
		["Which version did the rejected change to package.json try to set?", "0.3.0-rc.2"],
	],
};

export const QUESTIONS: StoryQuestion[] = Object.entries(EXAM)
	.flatMap(([kind, pairs]) => pairs.map(([question, answer]) => ({ kind, question, answer })))
	.map((entry, index) => ({ id: `q${String(index + 1).padStart(3, "0")}`, ...entry }));
