/**
 * A long coding session for the recall benchmark, with questions about it.
 *
 * The text and the questions are model-written, by a model that had not seen the search or its ranking. The bulk is
 * real: docs, compiled code and source maps are read from the installed Pi package. Everything else is fiction,
 * including the fork, its defects, its measurements and its test runs. The answers about real files match Pi 1.11.0.
 */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

export type StoryStep =
	| { kind: "user"; text: string }
	| { kind: "assistant"; text: string }
	| { kind: "call"; name: string; args: Record<string, unknown>; output: string; isError?: boolean }
	| { kind: "summary"; text: string };

export interface StoryQuestion {
	id: string;
	kind: string;
	question: string;
	/** An exact substring of the story, on one line, that shows the question has been answered. */
	answer: string;
}

const PACKAGE = join(import.meta.dirname, "..", "node_modules", "@earendil-works", "pi-coding-agent");
const OUTPUT_LIMIT = 50_000;
const REPORT = "reports/core-review.md";
const LOCK = "src/core/file-lock.ts";
const RUNNER = "src/core/run-child.ts";
const POLICY = "config/limits.json";

const real = (path: string) => readFileSync(join(PACKAGE, path), "utf8");
const names = (dir: string) => readdirSync(join(PACKAGE, dir)).sort();
const words = (list: string) => list.split(" ");

/** Cuts an output to the tools' limit, at the end of a line where there is one. */
function clip(text: string): string {
	if (text.length <= OUTPUT_LIMIT) return text;
	const head = text.slice(0, OUTPUT_LIMIT - 100);
	const end = head.lastIndexOf("\n");
	const kept = end > 0 ? head.slice(0, end) : head;
	return `${kept}\n\n[Showing lines 1-${kept.split("\n").length} of ${text.split("\n").length} (50KB limit).]`;
}

/** The report's sections. A list holds one wording for each draft, and a hole repeats the wording before it. */
const SECTIONS: [title: string, background: string, drafts: (string | undefined)[]][] = [
	[
		"Verdict",
		`This review covers the parts of the core that touch other processes: file locks, child processes, saved output, crash records and the network dispatcher.
Each finding says what the code does, what we saw on the build farm and what we propose. Severity runs from low to blocking.`,
		[
			"The fork is unfit for unattended use until the locks are rewritten.",
			"The fork can run unattended on Linux, but not yet on Windows.",
			undefined,
			"The fork can go to the canary pool once the orphaned children are dealt with.",
			"Ship to two racks first, and widen after nine quiet nights.",
		],
	],
	[
		"Method",
		`We read the compiled core next to its docs, then replayed recorded farm jobs against the stock build and the fork.
Every job ran with a scratch agent directory and a stub model, so no figure here includes provider latency.
Timings are medians unless the text says otherwise.`,
		[
			"The sample is 140 jobs from a single afternoon.",
			"The sample is 600 jobs from one working week.",
			undefined,
			undefined,
			"The sample is 2,315 jobs spanning three weekends and the days between.",
		],
	],
	[
		"Lock contention",
		`The trust store, the credential file and the settings file each carry their own copy of a lock loop.
The synchronous copies spin while they wait, so a waiting agent cannot render, stream or answer an abort.
On a farm host, dozens of agents start within the same second and all of them want the same files.`,
		[
			"We estimate that startup stalls for about 900 ms at worst. Severity: blocking.",
			"Measured, the worst startup stall is 410 ms. Severity: high.",
			"Measured on network storage, the worst startup stall is 1,270 ms. Severity: high.",
			undefined,
			"With the shared module, the worst startup stall falls to 63 ms. Severity: closed.",
		],
	],
	[
		"Orphaned children",
		`A command that times out gets a polite signal and later a forced one, but only the direct child receives them.
A build tool that has started workers of its own leaves them behind, and they keep their ports and their memory.
The next job on the host then fails for a reason that has nothing to do with its own change.`,
		[
			"We have not counted the survivors yet. Severity: unknown.",
			"About one job in fifty leaves a survivor. Severity: medium.",
			"About one job in twelve leaves a survivor, mostly the Gradle daemon. Severity: high.",
			undefined,
			"No survivor was seen after the change to signal whole groups. Severity: closed.",
		],
	],
	[
		"Saved output",
		`Long command output is cut for the model and saved in full to a temporary file. Nothing removes those files.
A laptop clears them at reboot, but farm hosts stay up for months and share one small temporary volume.`,
		[
			"The files look harmless. Severity: low.",
			undefined,
			"The fullest host held 38 GB of them. We propose a nightly sweep. Severity: medium.",
			"The fullest host held 38 GB of them. We propose a quota for each job. Severity: medium.",
			"The fullest host held 38 GB of them. We propose to unlink them when the session closes. Severity: medium.",
		],
	],
	[
		"Crash records",
		`The crash log is read, extended and written back without a lock. Two agents that crash together can lose a record.
The log is best effort by design, and a process that is already failing should not wait on anything.`,
		[
			"We propose to put the log under the shared lock. Severity: medium.",
			undefined,
			"We propose an append-only journal instead. Severity: medium.",
			"We propose one file per crash, named by host and pid. Severity: low.",
		],
	],
	[
		"Credential leak",
		`Config values can name a shell command whose output becomes a key or a header.
We checked whether that output can reach a session file, a crash record or a bug report.`,
		[
			"A resolved key seems to reach the session file. Severity: blocking.",
			"Withdrawn: the string we saw was a placeholder planted by our own fixture.",
			"No finding.",
		],
	],
	[
		"Proxy behaviour",
		`All provider traffic from the farm passes through one forward proxy. The dispatcher tunnels through it.
A model that thinks for a long time sends nothing, and an idle tunnel is a candidate for closing.`,
		[
			"Not examined yet.",
			undefined,
			"Streams drop now and then, and the cause is unknown. Severity: medium.",
			"The appliance severs silent tunnels after 110 seconds. Severity: medium.",
		],
	],
	[
		"Cost of the remaining work",
		`The estimate covers code, tests and review. It leaves out the rollout, which the farm's operators schedule.
It assumes that upstream does not reshape these modules in the meantime.`,
		[
			"Roughly six engineer-weeks.",
			"Roughly four engineer-weeks.",
			undefined,
			"Roughly thirteen working days.",
			"Eight working days, half of them on Windows.",
		],
	],
	[
		"Not covered",
		`The terminal interface, themes and HTML export were read but not tested, since the farm runs without a terminal.
Provider code lives in another package and was treated as correct.`,
		[
			"Nothing else was left out.",
			undefined,
			undefined,
			undefined,
			"We had no access to the FreeBSD signing hosts, so nothing here applies to them.",
		],
	],
	[
		"Rolling back",
		`The fork changes no file format, so the stock build can read everything that the fork writes.
A rollback therefore needs no migration, only a way to select the old code.`,
		[
			"Reinstall the stock package on each host.",
			undefined,
			"Set FARM_LEGACY_LOCKS=1 and restart the agents.",
			undefined,
			"Repoint the agent-current symlink and drain the queue.",
		],
	],
];

const MODULES = words(
	"trust-manager auth-storage settings-manager models-store exec bash-executor crash-log output-guard http-dispatcher cache-warmer resolve-config-value session-manager",
);

function report(draft: number): string {
	const sections = SECTIONS.map(([title, background, drafts], index) => {
		const current = drafts.slice(0, draft).findLast((text) => text !== undefined);
		return `## ${index + 1}. ${title}\n\n${background}\n\n${current}`;
	});
	const notes = MODULES.map((name, index) => {
		const calls = 3 + ((index * 7 + draft * 5) % 19);
		return `### ${name}\n\nWe traced ${calls} call sites of ${name} through startup, a normal turn, an abort and shutdown. For each we checked who holds a lock, who owns a child process, which timeout applies and what the user sees on an error. ${index < draft * 2 + 2 ? "The replay agrees with the reading." : "The replay for this module is still to be run."}`;
	});
	return `# Core review for the build farm (draft ${draft})\n\n${sections.join("\n\n")}\n\n## Notes by module\n\n${notes.join("\n\n")}\n`;
}

const SUITES = words("file-lock trust-store auth-storage settings run-child saved-output crash-log dispatcher");
const CASES = [
	"starts from an empty directory",
	"releases on error",
	"honours an abort",
	"times out with a clear message",
	"survives two agents at once",
	"follows a symlinked directory",
	"keeps file permissions",
	"handles a path with spaces",
	"cleans up on exit",
	"reads what the stock build wrote",
];

/** A failure names a suite, the index of a case in it, and what the runner printed. */
type Failure = [suite: string, test: number, detail: string];

function testOutput(run: number, failures: Failure[]): string {
	const lines = SUITES.flatMap((suite, s) =>
		CASES.map((name, c) => {
			const failed = failures.some(([where, test]) => where === suite && test === c);
			return ` ${failed ? "×" : "✓"} test/${suite}.test.ts > ${name} ${2 + ((run * 31 + s * 17 + c * 13) % 240)}ms`;
		}),
	);
	const details = failures.map(
		([suite, test, detail]) =>
			` FAIL  test/${suite}.test.ts > ${CASES[test]}\n${detail}\n ❯ test/${suite}.test.ts:${18 + test * 14}:9\n`,
	);
	const total = lines.length;
	const count = failures.length ? `${failures.length} failed | ${total - failures.length} passed` : `${total} passed`;
	const exit = failures.length ? "\n\nCommand exited with code 1" : "";
	return `> farm-agent test\n> vitest run --reporter=verbose\n\n${lines.join("\n")}\n\n${details.join("\n")}\n      Tests  ${count} (${total})\n   Duration  ${(21.4 - run * 0.83).toFixed(2)}s${exit}`;
}

const LOCK_SOURCE = `import { setTimeout as sleep } from "node:timers/promises";
import lockfile from "proper-lockfile";

export interface LockOptions {
	signal?: AbortSignal;
	deadlineMs?: number;
}

const DEFAULT_DEADLINE_MS = 4_500;

/** Runs fn while this process holds the lock on path. */
export async function withFileLock<T>(path: string, fn: () => Promise<T>, options: LockOptions = {}): Promise<T> {
	const deadline = Date.now() + (options.deadlineMs ?? DEFAULT_DEADLINE_MS);
	for (let attempt = 0; ; attempt++) {
		options.signal?.throwIfAborted();
		const release = await lockfile.lock(path, { realpath: false }).catch(ignoreBusy);
		if (release) {
			const result = await fn();
			await release();
			return result;
		}
		if (Date.now() > deadline) throw new Error("lock timeout");
		await sleep(25);
	}
}

function ignoreBusy(error: NodeJS.ErrnoException): undefined {
	if (error.code !== "ELOCKED") throw error;
}
`;

const RUNNER_SOURCE = `import { spawn } from "node:child_process";
import { limits } from "./limits.ts";

/** Runs a command and stops it, with everything it started, on abort. */
export function runChild(command: string, args: string[], signal: AbortSignal): Promise<number> {
	const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"] });
	const stop = () => {
		child.kill("SIGTERM");
		setTimeout(() => child.kill("SIGKILL"), limits.graceMs);
	};
	signal.addEventListener("abort", stop, { once: true });
	return new Promise((resolve, reject) => {
		child.on("error", reject);
		child.on("exit", (code) => resolve(code ?? 1));
	});
}
`;

const policy = (graceMs: number, agentsPerHost: number, spoolDir: string) =>
	`${JSON.stringify({ graceMs, agentsPerHost, spoolDir, logLevel: "warn", keepSessions: true }, null, 2)}\n`;

/** Builds the session. The same installed package always gives the same steps. */
export function story(): StoryStep[] {
	const steps: StoryStep[] = [];
	// The invented files are kept here, so that a later read shows the edits made before it.
	const files = new Map([[POLICY, policy(3000, 24, "/var/tmp/agent-spool")]]);
	const seen = new Set<string>();
	let runs = 0;

	const user = (text: string) => steps.push({ kind: "user", text });
	const say = (text: string) => steps.push({ kind: "assistant", text });
	const call = (name: string, args: Record<string, unknown>, output: string, isError = false) =>
		steps.push({ kind: "call", name, args, output: clip(output), ...(isError ? { isError } : {}) });
	const bash = (command: string, output: string) => call("bash", { command }, output);
	const fail = (command: string, output: string) =>
		call("bash", { command }, `${output}\n\nCommand exited with code 1`, true);
	const read = (path: string) => {
		seen.add(path);
		call("read", { path }, files.get(path) ?? real(path));
	};
	const docs = (list: string) => {
		for (const name of words(list)) read(`docs/${name}.md`);
	};
	const code = (list: string) => {
		for (const name of words(list)) read(`dist/core/${name}.js`);
	};
	const write = (path: string, content: string) => {
		files.set(path, content);
		call("write", { path, content }, `Successfully wrote ${content.length} bytes to ${path}`);
	};
	const edit = (path: string, oldText: string, newText: string) => {
		const before = files.get(path);
		if (before !== undefined) {
			if (!before.includes(oldText)) throw new Error(`The story edits text that ${path} does not hold: ${oldText}`);
			files.set(path, before.split(oldText).join(newText));
		}
		call("edit", { path, edits: [{ oldText, newText }] }, `Successfully replaced 1 block(s) in ${path}.`);
	};
	const refused = (path: string, oldText: string, newText: string, reason: string) =>
		call("edit", { path, edits: [{ oldText, newText }] }, reason, true);
	const test = (...failures: Failure[]) =>
		call("bash", { command: "npm test" }, testOutput(++runs, failures), failures.length > 0);
	const typecheck = (...errors: string[]) => {
		if (errors.length === 0) return bash("npx tsc --noEmit", "(no output)");
		return fail("npx tsc --noEmit", `${errors.join("\n")}\n\nFound ${errors.length} error(s).`);
	};
	const list = (dir: string) => {
		const rows = names(dir).map((name) => {
			const stat = statSync(join(PACKAGE, dir, name));
			const [mode, size] = stat.isDirectory() ? ["drwxr-xr-x", 4096] : ["-rw-r--r--", stat.size];
			return `${mode} 1 dev dev ${String(size).padStart(7)} Mar  3 09:12 ${name}`;
		});
		bash(`ls -l ${dir}`, rows.join("\n"));
	};
	const grep = (word: string, dir: string, ...endings: string[]) => {
		const hits = names(dir)
			.filter((name) => endings.some((ending) => name.endsWith(ending)))
			.flatMap((name) =>
				real(`${dir}/${name}`)
					.split("\n")
					.flatMap((line, index) => (line.includes(word) ? [`${dir}/${name}:${index + 1}:${line}`] : [])),
			);
		bash(`grep -n '${word}' ${endings.map((ending) => `${dir}/*${ending}`).join(" ")}`, hits.join("\n"));
	};
	const summary = (progress: string, decisions: string, next: string) =>
		steps.push({
			kind: "summary",
			text: `## Goal\nReview the Pi core and refactor the fork for unattended use on the build farm, with a written report.\n\n## Constraints & Preferences\n- The user gave rules about dependencies, commits, naming, error messages and which code to leave alone.\n\n## Progress\n${progress}\n\n## Key Decisions\n${decisions}\n\n## Next Steps\n${next}\n\n<read-files>\n${[...seen].join("\n")}\n</read-files>`,
		});

	user(`We run a fork of Pi on our build farm, with nobody watching. Jobs hang at startup, hosts fill up with leftovers, and now and then a stream dies.
Please review the core, fix what is worth fixing in src/, and write it up. dist/ is the stock build, so use it as the reference.
The write-up is not for us, by the way. It goes to the capacity planning board, and they do not read code.`);
	say("I'll get the layout first, then read the docs that describe startup and configuration.");
	list("docs");
	list("dist/core");
	docs("index how-pi-works configuration settings environment-variables security cli");
	read(POLICY);
	say("Before I plan: may I add packages, and how do you want the work committed?");
	user(`I've been burned on packages. Each new one means a licence review, and the last review outlived the project that asked for it.
What is already in the lockfile is fine to use.
Anything else, copy in if it is under eighty lines, or do without.`);
	user(`On commits, I don't care much about length, and I never squash. Our release script does parse the subject line, though.
So start every subject with the tag [farm-core].`);
	code("trust-manager auth-storage settings-manager models-store project-trust");
	grep("lockSync", "dist/core", ".js", ".js.map");
	say(`Three modules carry their own lock loop. Here is the plan.

1. Record a baseline by replaying jobs on the stock build.
2. Extract one shared lock module.
3. Move the trust store onto it.
4. Move credentials and settings over, keeping their on-disk modes.
5. Write one runner for child processes.
6. Put a ceiling on what the spool directory may hold.
7. Make crash records safe when agents fail together.
8. Find out why streams die behind the proxy.
9. Rehearse a downgrade on a spare host.
10. Finish the report.`);
	user(`The plan is fine. One warning as you go through the core: some of it looks untidy and you will be tempted.
Another team has a large patch pending and I promised them no conflicts.
Keep your hands off the HTML exporter until their patch lands.`);
	fail("node scripts/replay.mjs --baseline", "Error: ENOENT: no such file or directory, open 'traces/manifest.ndjson'");
	user("Ah, the recorded jobs aren't in git, they're too big. You get them with make pull-traces SHARD=amber.");
	bash("ls traces | wc -l", "141");
	write(REPORT, report(1));
	say("The first draft is written. It rests mostly on reading, so treat its numbers as guesses.");

	say("Next is the shared lock module. I'll try the kernel's own locks first, since they vanish with their process.");
	fail(
		"node scratch/flock-probe.mjs /mnt/agents/probe",
		"host a: acquired\nhost b: acquired\nFAILED: two holders at once",
	);
	say(`That rules out flock. The probe had two hosts inside the critical section together.
I looked at how the shared volume is attached, and it is not a bug in the probe:
the share is mounted with local_lock=all, so each host only sees itself.
I'll stay with lock directories.`);
	write(LOCK, LOCK_SOURCE);
	edit("src/core/trust-manager.ts", "withTrustFileLock(this.trustPath,", "await withFileLock(this.trustPath,");
	typecheck(
		"src/core/trust-manager.ts(171,16): error TS1308: 'await' expressions are only allowed within async functions.",
		"src/core/project-trust.ts(44,7): error TS2322: Type 'Promise<TrustVerdict>' is not assignable to type 'boolean'.",
		"src/core/file-lock.ts(2,22): error TS7016: Could not find a declaration file for module 'proper-lockfile'.",
	);
	edit("src/core/trust-manager.ts", "getEntry(cwd: string) {", "async getEntry(cwd: string) {");
	test(
		["file-lock", 0, "Error: ENOENT: no such file or directory, mkdir '/tmp/fl-x81/nested/state.lock'"],
		["file-lock", 1, "AssertionError: expected lock to be free, but it was still held"],
		["trust-store", 4, "AssertionError: expected 2 entries, got 1"],
	);
	edit(
		LOCK,
		"const result = await fn();\n\t\t\tawait release();\n\t\t\treturn result;",
		"try {\n\t\t\t\treturn await fn();\n\t\t\t} finally {\n\t\t\t\tawait release();\n\t\t\t}",
	);
	refused(
		"dist/core/trust-manager.js",
		"const delayMs = 20;",
		"const delayMs = 5;",
		"Edit blocked by the guard extension.\nReason: this tree is checksummed against the upstream tarball.",
	);
	test(
		["trust-store", 4, "AssertionError: expected 2 entries, got 1"],
		["file-lock", 3, "AssertionError: expected 'lock timeout' to contain a path"],
	);
	user(`While you're on that timeout message: the people who read these are on call and half asleep.
"Lock timeout" tells them nothing, and a stack trace tells them less.
Every error must name the file and then say what to try next.`);
	edit(LOCK, 'new Error("lock timeout")', "new LockBusyError(path)");
	docs("sessions session-format compaction message-types");
	code("session-manager compaction/compaction compaction/branch-summarization compaction/utils messages");
	summary(
		"- Read the startup, settings, session and compaction docs and the lock code.\n- Agreed a numbered plan and wrote a first draft of the report.\n- Tried kernel locks and dropped them. Started a shared lock module; some tests and type checks fail.",
		"- Use lock directories. One edit to the stock build was blocked.",
		"1. Fix the trust store test.\n2. Continue with the plan.",
	);

	read(LOCK);
	say(
		"The waiters all wake on the same beat. We could back off with randomness, or queue them fairly with ticket files.",
	);
	user(`I can see the appeal of a fair queue, and if this were a database I'd want it.
But tickets are one more thing to go stale when a host loses power, and nobody here cares which agent starts first.
Go with decorrelated jitter, capped at 350 ms.`);
	edit(LOCK, "await sleep(25);", "await sleep(nextDelay(attempt), undefined, { signal: options.signal });");
	test(["auth-storage", 6, "AssertionError: file mode differs\n- Expected: 384\n+ Received: 420 (rw-r--r--)"]);
	refused(
		"src/core/auth-storage.ts",
		"writeFileSync(this.authPath, next);",
		"writeFileSync(this.authPath, next, AUTH_FILE_WRITE_OPTIONS);",
		"Found 3 occurrences of the text in src/core/auth-storage.ts. The text must be unique. Please provide more context.",
	);
	edit(
		"src/core/auth-storage.ts",
		"await renameOver(temp, this.authPath);",
		"await writeInPlace(this.authPath, next);",
	);
	say(`I'm giving up on writing credentials to a temporary file and renaming it into place. It is atomic, which is why I tried it.
But the farm hands that file to each container on its own, and
a rename swaps the inode underneath the bind mount, so containers keep the old contents.`);
	test(["settings", 5, "Error: ELOOP: too many symbolic links encountered, realpath '/tmp/st-4c/mirror/mirror'"]);
	edit(LOCK, "{ realpath: false }", "{ realpath: true, stale: 17_000 }");
	refused(
		"package-lock.json",
		'"node_modules/proper-lockfile": {',
		'"node_modules/@types/proper-lockfile": {},\n"node_modules/proper-lockfile": {',
		"Edit blocked by the guard extension.\nReason: only the nightly dependency bot may rewrite this file.",
	);
	write(
		"src/types/proper-lockfile.d.ts",
		'declare module "proper-lockfile" {\n\texport function lock(path: string, options?: object): Promise<() => Promise<void>>;\n}\n',
	);
	typecheck(
		"src/core/settings-manager.ts(212,31): error TS2554: Expected 2-3 arguments, but got 1.",
		"src/core/settings-manager.ts(388,12): error TS2339: Property 'flushBlocking' does not exist on type 'SettingsStorage'.",
	);
	code("resolve-config-value runtime-credentials bug-report model-config model-resolver model-runtime");
	docs("providers models models-configuration custom-provider virtual-models");
	read("dist/core/resolve-config-value.js.map");
	bash(
		"node scripts/replay.mjs --hosts 4 --stagger 0 --seed 7741",
		"replayed 600 jobs\nstartup p50 88 ms\nstartup max 410 ms\nfailed 0",
	);
	write(REPORT, report(2));
	user(`I skimmed the second draft. The content is getting there, but I have a request about the look of it.
It will be printed in black and white and passed round a table.
No charts and no colour; stay within six sheets of paper.`);

	say("On to child processes. I'll read how the stock build starts and stops them, and where their output goes.");
	list("dist/core/tools");
	code("exec bash-executor tools/bash tools/powershell tools/output-accumulator tools/truncate output-guard");
	grep("SIGKILL", "dist/core", ".js", ".js.map");
	docs("windows shell-aliases containerization");
	write(RUNNER, RUNNER_SOURCE);
	test(
		["run-child", 8, "AssertionError: grandchild 48213 (sleep 600) is still alive"],
		["run-child", 2, "Error: Test timed out in 5000ms."],
	);
	fail(
		"node scratch/cgroup-probe.mjs",
		"Error: EROFS: read-only file system, mkdir '/sys/fs/cgroup/agent-probe'\n    at mkdirSync (node:fs:1363:26)",
	);
	say("A control group for each command is out, then. Process groups need no privileges, so I'll use those.");
	edit(RUNNER, "{ stdio:", "{ detached: true, stdio:");
	edit(RUNNER, 'child.kill("SIGTERM");', 'signalGroup(child, "SIGTERM");');
	summary(
		"- The shared lock module is in use for trust, credentials and settings, after several test failures about modes and symlinks.\n- The report has a second draft with measured startup stalls; one finding was withdrawn.\n- A child process runner exists. Control groups and atomic renames were tried and dropped.",
		"- The user picked a retry strategy and said how the report should look.\n- Some edits were refused (lockfile, credentials).",
		"1. Get the runner's tests to pass.\n2. Look at saved output.",
	);

	say("How long should a stopped command get before it is forced? The limits file says three seconds.");
	user(`Three was a guess from years ago. Our linker traps the signal and flushes its cache, and cutting that short corrupts it.
I asked the toolchain team, and their slowest flush took a bit over ten.
Give it twelve seconds, and never less on release builds.
I'll change the limits file myself, as I have other things to change in there.`);
	files.set(POLICY, policy(12000, 40, "/scratch/ephemeral/spool-v2"));
	refused(
		POLICY,
		'"graceMs": 3000',
		'"graceMs": 12000',
		"Edit rejected.\nThe file was modified on disk after your last read. Read it again first.",
	);
	read(POLICY);
	test(["run-child", 2, "Error: kill ESRCH\n    at signalGroup (src/core/run-child.ts:31:10)"]);
	edit(RUNNER, 'child.on("exit",', 'child.on("close",');
	test(["saved-output", 7, "AssertionError: expected 'r\\ufffdsum\\ufffd final.log' to equal the name written"]);
	fail(
		"npm run build:binary",
		"Error: EACCES: permission denied, open '/opt/toolchain/cache/bun-target.idx'\n    at openSync (node:fs:573:18)",
	);
	fail(
		"npm run docs:links",
		"Error: EMFILE: too many open files, open 'site/api/classes/Overlay.html'\n    at openSync (node:fs:573:18)",
	);
	user(`Ignore those two, they fail for everybody outside the release image.
And since Windows came up: we do have such hosts, but few, and they are being replaced.
Support Server 2022 only, and let older ones fail loudly.`);
	code("tools/read tools/edit tools/edit-diff tools/write tools/file-mutation-queue tools/path-utils tools/grep");
	read("dist/core/tools/output-accumulator.js.map");
	bash(
		"node scripts/survivors.mjs --by-name",
		"gradle-daemon   31\nesbuild          9\nchromedriver     7\nsccache          3\n50 survivors in 600 jobs",
	);
	write(REPORT, report(3));
	refused(
		"CHANGELOG.md",
		"## [1.11.0]",
		"## [1.11.0]\n\n- Stop whole process groups on abort.",
		"Edit blocked by the guard extension.\nReason: released sections are frozen; add a fragment under changes/pending/.",
	);

	say("Now the crash records, and then the dispatcher.");
	code("crash-log http-dispatcher cache-warmer cache-stats nested-tool-calls footer-data-provider");
	read("dist/core/crash-log.js.map");
	user(`About crash records: I know it would be handy to collect them centrally, and you were about to suggest it.
They hold working directories, and those hold customers' project names.
They must never leave the host that produced them.`);
	edit("src/core/crash-log.ts", "writeCrashLog([...readCrashLog(path), record], path);", "writeRecord(dir, record);");
	test(["crash-log", 9, "SyntaxError: Unexpected non-whitespace character after JSON at position 212"]);
	refused(
		"test/fixtures/stock-crashes.json",
		'[\n  {\n    "timestamp"',
		'{\n    "timestamp"',
		"The user declined this edit:\nThat sample was captured from a real outage. Bend the reader, not the evidence.",
	);
	edit("src/core/crash-log.ts", "return readRecords(dir);", "return [...readStockLog(dir), ...readRecords(dir)];");
	typecheck(
		"src/core/crash-log.ts(58,44): error TS2345: Argument of type 'string | null' is not assignable to parameter of type 'HostLabel'.",
		"src/core/run-child.ts(31,16): error TS18048: 'child.pid' is possibly 'undefined'.",
	);
	summary(
		"- The runner stops whole groups. The user chose a longer grace period and changed the limits file.\n- The third draft of the report counts survivors and saved output.\n- Crash records are being reworked. Two unrelated build commands failed with file errors.",
		"- The user set rules about Windows versions and about crash records.\n- Edits to the changelog and a fixture were refused.",
		"1. Fix the type errors.\n2. Investigate the proxy.",
	);

	fail(
		"node scratch/long-stream.mjs --keepalive 15",
		"Error: ECONNRESET: socket hang up, read 'stub-model/v1/stream'\n    at TLSSocket.onClose (node:net:346:12)",
	);
	say(`TCP keepalive does not save the stream. I sent a probe every fifteen seconds and the tunnel died at the same moment as before.
The capture explains it:
the box only counts payload bytes as activity.
I'll take that setting out again.`);
	user(`I could ask the network people to raise their limit, but that ticket would sit for a quarter.
Retrying costs us tokens, though not many, and the jobs are not interactive.
Resend a dropped request twice, then park the job for a human.`);
	edit("src/core/http-dispatcher.ts", "keepAliveInitialDelay: 15_000,", "");
	test(["dispatcher", 3, "Error: listen EADDRINUSE: address already in use 127.0.0.1:39117"]);
	refused(
		".ci/pipeline.yml",
		"parallel: 8",
		"parallel: 1",
		"Edit blocked by the guard extension.\nReason: needs sign-off from two members of release engineering.",
	);
	edit("test/dispatcher.test.ts", "server.listen(PORT)", "server.listen(0)");
	docs("mcp rpc rpc-commands json sdk extensions codemode");
	code("agent-session extensions/runner extensions/loader mcp-servers sdk");
	grep("timeout", "docs", ".md");
	write(REPORT, report(4));
	user(`One thing in the fourth draft, and in your code too. You keep writing "worker" for the machines.
Here a worker is a thread, and a node is the runtime, so both confuse people.
The word we use for a farm machine is "mule".`);
	test(["file-lock", 4, "AssertionError: expected holders to be at most 1, got 2 (iteration 173 of 200)"]);
	bash("for i in $(seq 50); do npx vitest run test/file-lock.test.ts --silent || echo fail; done | grep -c fail", "4");
	say(`The two-agents lock test is flaky, and it fails about four times in fifty. The lock itself is sound.
The test moves the clock forward to skip the waiting, and
fake timers also freeze the mtime heartbeat, so a live lock looks abandoned.
I'll run that test on the real clock.`);
	edit("test/file-lock.test.ts", "vi.useFakeTimers();", "");
	edit(LOCK, "DEFAULT_DEADLINE_MS = 4_500", "DEFAULT_DEADLINE_MS = 22_500");
	read(LOCK);
	read(RUNNER);
	summary(
		"- Found why streams die behind the proxy; a socket option did not help.\n- Read the MCP, RPC, SDK and extension docs.\n- The fourth draft of the report revises the crash record proposal and the estimate.\n- Fixed a port clash and a flaky lock test, and changed the lock deadline.",
		"- The user decided how dropped requests are handled and corrected some terminology.\n- An edit to the pipeline was blocked.",
		"1. Check the remaining docs.\n2. Get the tests to pass and finish the report.",
	);

	user(
		"Some developers will run the fork on their own machines too. Check that we broke nothing the docs promise them.",
	);
	docs("packages skills prompt-templates themes tmux termux terminal-setup keybindings tui llama-cpp usage");
	code("skills prompt-templates resource-loader package-manager system-prompt");
	grep("maxBuffer", "dist/core", ".js", ".js.map");
	list("dist/core/extensions");
	fail(
		"npm pack",
		"Error: ENOSPC: no space left on device, write '/tmp/npm-staging/farm-agent-0.9.4.tgz'\n    at writeSync (node:fs:917:3)",
	);
	refused(
		RUNNER,
		'child.kill("SIGTERM");',
		'signalGroup(child, "SIGINT");',
		"Could not find the exact text in src/core/run-child.ts. The old text must match exactly including all whitespace and newlines.",
	);
	test(["saved-output", 8, "AssertionError: expected spool to be empty, found [ 'pi-bash-9f2e.log.partial' ]"]);
	edit("src/core/spool.ts", 'name.endsWith(".log")', 'name.startsWith("pi-")');
	typecheck();
	test();
	bash(
		"npx vitest run --coverage | tail -5",
		"File          | % Stmts | Uncovered\nfile-lock.ts  |   97.14 | 52\nrun-child.ts  |   81.63 | 40-48\ncrash-log.ts  |   92.30 | 77,91\nspool.ts      |   88.88 | 19",
	);
	write(REPORT, report(5));
	bash("git push origin HEAD", "To origin\n * [new branch]      HEAD -> harden/locks-and-orphans");
	say(`The suite is green and the fifth draft is written. What is left, in order:

1. Get the runner reviewed by the toolchain team.
2. Port group signalling to Job Objects.
3. Offer the lock module upstream.
4. Delete the probes under scratch/.`);
	user(`Good. Don't merge yet, though. The farm is at its busiest before the quarterly release, and I want to be around when this goes in.
Hold it until the Tuesday after the freeze lifts.`);
	return steps;
}

/** The questions by kind. Each line holds a question and its answer, with an arrow between them. */
const TABLE: Record<string, string> = {
	"Code and docs": `
How long does the stock exec helper wait before it force-kills a command? => FORCE_KILL_DELAY_MS = 5000
What is the default cap on output collected when an extension executes a command? => Math.min(256 * 1024 * 1024
What exit code does execCommand report for a command that died from a signal? => 128 + (osConstants.signals[proc.signalCode]
How many crashes does the stock crash log keep? => MAX_CRASH_RECORDS = 5
In which file does the stock build store its crash history? => join(agentDir, "crashes.json")
How long is the result of a shell command in a config value cached? => persists for process lifetime
How do you write a plain dollar sign in a config value without it being expanded? => "$$" escapes a literal "$"
What happens if you add data to the output accumulator after it is done? => Cannot append to a finished output accumulator
At what length are the lines of grep results cut? => GREP_MAX_LINE_LENGTH = 500
Why does the cache warmer skip a refresh whose timer fired late, say after the laptop slept? => late refresh is likely a full-price cache write
What is the default idle timeout for HTTP in the dispatcher code? => DEFAULT_HTTP_IDLE_TIMEOUT_MS = 300_000
Why does the dispatcher override Node's time limit for each connection attempt? => terminate valid connection attempts on high-latency routes
Which errors make a raw write to stdout try again? => code !== "ENOBUFS" && code !== "EAGAIN"
Which values does the trust file accept for a folder? => must be true, false, or null
Why does locking the credentials file retry permission errors on Windows? => can stay "delete pending"
With which permissions is auth.json created? => encoding: "utf-8", mode: 0o600
How long may the description of a skill be, according to the loader? => MAX_DESCRIPTION_LENGTH = 1024
How long does the footer debounce changes of the git branch? => WATCH_DEBOUNCE_MS = 500
How many nested tool calls are recorded on one result at most? => maxCalls: 256
Why does the key of the file mutation queue take letter case into account? => would otherwise get separate queues for one file
Which tmux option should newer versions set for the format of modified keys? => set -g extended-keys-format csi-u
Which source of Termux do the docs warn against? => deprecated Google Play build
Which generic environment variable tells child processes which agent launched them? => AI_AGENT=pi
How long does Pi wait on a bare escape key in a remote session? => over SSH and \`10\` otherwise
How much memory may a codemode worker use, according to the page on environment variables? => Each worker's script may use up to 256 MB
What does completion show for a prompt template that has no description? => Pi uses the first non-empty line
If the project folder was renamed and I continue the session where I am, is that remembered? => Pi does not store that choice
Where does a shared session go when Radius is not set up? => otherwise, it uses a private GitHub gist
With which flags is PowerShell launched, according to the docs? => -NoProfile -NonInteractive -ExecutionPolicy Bypass
What does Alacritty need to work well on Windows? => \`conpty.dll\` and \`OpenConsole.exe\`
When is the log of MCP servers rotated? => after it grows past 5 MB
How long may a request to an MCP server take by default? => per-request timeout in seconds (default 60)
Which failures of an HTTP MCP server are tried again? => (408, 429, and 5xx) are retried twice
Why should an RPC client avoid Node's standard line reader? => also splits on \`U+2028\` and \`U+2029\`
Where are packages kept that were only tried for one run? => ~/.pi/agent/tmp/extensions/
What happens at startup when a configured package cannot be installed? => skips that package's resources, and keeps running
What contrast does the system theme guarantee for ordinary text? => 4.5:1 WCAG contrast ratio
Which environment variable helps decide between light and dark when the terminal does not say? => then the \`COLORFGBG\` environment variable
What condition sets off automatic compaction? => contextTokens > contextWindow - reserveTokens
Why do summary requests not write to the prompt cache? => one-off prompts are unlikely to be reused`,
	"The user's words": `
Who is the audience of the write-up? => capacity planning board
What did the user say about adding new packages? => copy in if it is under eighty lines
How does the user want commit subjects written? => the tag [farm-core]
Which part of the core must be left alone because of another team? => hands off the HTML exporter
How did the user say to fetch the recorded jobs? => make pull-traces SHARD=amber
What is the user's rule for the wording of error messages? => name the file and then say what to try next
What did the user choose for lock waiters, a fair queue or backing off? => decorrelated jitter, capped at 350 ms
What did the user ask for about the length and look of the printed report? => stay within six sheets of paper
What grace period did the user settle on before a stopped command is forced? => twelve seconds, and never less on release builds
Which Windows versions do we have to support? => Server 2022 only
May crash records be collected centrally? => never leave the host that produced them
What did the user decide to do about requests that the proxy drops? => twice, then park the job for a human
What does the user want the machines called instead of workers? => farm machine is "mule"
When may the branch be merged? => the Tuesday after the freeze lifts`,
	"A report in drafts": `
What rollout does the final verdict of the report recommend? => two racks first, and widen after nine quiet nights
What was the verdict in the very first draft of the review? => unfit for unattended use until the locks are rewritten
How large is the sample of jobs in the latest version of the report? => 2,315 jobs
What is the worst startup stall in the final report? => falls to 63 ms
How bad was lock contention when measured on network storage? => stall is 1,270 ms
What did the second draft say about how often jobs leave orphaned children? => one job in fifty
What does the report finally propose for the saved output files? => unlink them when the session closes
What is the report's current proposal for crash records? => one file per crash, named by host and pid
Why was the finding about leaked credentials dropped? => placeholder planted by our own fixture
After how long does the proxy close an idle connection? => after 110 seconds
What is the last estimate of the remaining work? => Eight working days
Which machines does the final review say it did not cover? => FreeBSD signing hosts
How does the newest draft say to roll back? => Repoint the agent-current symlink`,
	"Repeated commands": `
How did the last run of npm test end? => 80 passed (80)
What was the last test failure before the suite went green? => pi-bash-9f2e.log.partial
In the first test run, how did the lock test for an empty directory fail? => mkdir '/tmp/fl-x81/nested/state.lock'
Which mode did the credentials file get when the permissions test failed? => Received: 420 (rw-r--r--)
What error did the settings test with a symlinked directory give? => ELOOP: too many symbolic links
Which process was left running when the runner's cleanup test failed? => grandchild 48213 (sleep 600)
Which port was taken when the dispatcher test failed? => 127.0.0.1:39117
How did the crash log test fail on the stock build's file? => after JSON at position 212
Which missing property did the type checker report in the settings manager? => 'flushBlocking' does not exist
What was the type error in the crash log module? => parameter of type 'HostLabel'
What is the spool directory in the limits file since the user changed it? => /scratch/ephemeral/spool-v2
What is the default deadline in our lock module now? => DEFAULT_DEADLINE_MS = 22_500
Which seed did we use to replay jobs on several hosts? => --seed 7741`,
	"Refused edits": `
Why could the compiled trust manager not be edited? => checksummed against the upstream tarball
Why did the edit that added write options in auth storage not apply? => Found 3 occurrences of the text
Why was the change to package-lock.json blocked? => only the nightly dependency bot
Why was my edit to the grace period in the limits file rejected? => modified on disk after your last read
Where should changelog entries go, given that the edit was refused? => add a fragment under changes/pending/
Why did the user turn down the change to the crash fixture? => captured from a real outage
What does it take to change the CI pipeline's parallelism? => sign-off from two members of release engineering
Why did the edit that switched the runner to SIGINT fail? => Could not find the exact text in src/core/run-child.ts`,
	"Plans and errors": `
In the original plan, what comes after the runner for child processes? => ceiling on what the spool directory may hold
Which step of the plan follows the proxy investigation? => Rehearse a downgrade on a spare host
In the list of what is left, what comes after the toolchain team's review? => Port group signalling to Job Objects
Why did flock not work for us? => mounted with local_lock=all
Why did we abandon atomic writes of the credentials file? => swaps the inode underneath the bind mount
What stopped us from using cgroups to contain commands? => EROFS: read-only file system
Why did keepalive not stop the streams from dying? => only counts payload bytes as activity
What was the cause of the flaky lock test? => fake timers also freeze the mtime heartbeat
Which file could the binary build not open? => /opt/toolchain/cache/bun-target.idx
Why did the check of the links in the docs fail? => EMFILE: too many open files
What went wrong when packing the npm tarball? => ENOSPC: no space left on device
Which file was missing when the baseline replay first ran? => traces/manifest.ndjson`,
};

export const QUESTIONS: StoryQuestion[] = Object.entries(TABLE)
	.flatMap(([kind, lines]) =>
		lines
			.trim()
			.split("\n")
			.map((line) => {
				const [question, answer] = line.split(" => ");
				if (!question || !answer) throw new Error(`A question needs an answer after its arrow: ${line}`);
				return { kind, question, answer };
			}),
	)
	.map((entry, index) => ({ id: `s${String(index + 1).padStart(3, "0")}`, ...entry }));
