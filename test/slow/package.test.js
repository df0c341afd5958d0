import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../dev/sandbox.ts";
import { hasSummary, runCli, stage, WORK_TOOL, work } from "../e2e/support.js";

function copyOfPackage(to) {
	for (const name of ["package.json", "package-lock.json", "extensions", "src"])
		cpSync(join(ROOT, name), join(to, name), { recursive: true });
	return to;
}

/** Each gives what to pass to `pi install`, if anything. All of it lies outside the checkout. */
const SOURCES = {
	"a folder": (_t, { home }) => copyOfPackage(join(home, "folder")),
	"a packed tarball"(_t, { home }) {
		const packed = execFileSync("npm", ["pack", "--silent", "--pack-destination", home], {
			cwd: ROOT,
			encoding: "utf8",
		});
		return `npm:pi-early-compact@file:${join(home, packed.trim())}`;
	},
	async "a git URL"(t, { home, env }) {
		const cwd = copyOfPackage(join(home, "served/user/repo"));
		const git = (...args) => execFileSync("git", args, { cwd, env, stdio: "ignore" });
		git("init");
		git("add", ".");
		git("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Package");
		const server = createServer((socket) => {
			const daemon = spawn("git", ["daemon", "--inetd", "--export-all", `--base-path=${join(home, "served")}`]);
			socket.on("error", () => {}).pipe(daemon.stdin.on("error", () => {}));
			daemon.stdout.pipe(socket);
		});
		await once(server.listen(0, "127.0.0.1"), "listening");
		t.after(() => server.close());
		return `git:git://127.0.0.1:${server.address().port}/user/repo`;
	},
	"a copy in extensions/"(_t, { agentDir }) {
		copyOfPackage(join(agentDir, "extensions/pi-early-compact"));
	},
};

for (const [name, prepare] of Object.entries(SOURCES)) {
	test(`compacts when installed from ${name}`, async (t) => {
		const { sandbox, model } = await stage(t, { settings: { mode: "blocking" } });
		// Nothing needs downloading, and this proves it.
		sandbox.env.npm_config_offline = "true";
		const source = await prepare(t, sandbox);
		if (source) {
			const { code, stderr } = await runCli(sandbox, ["install", source]);
			assert.equal(code, 0, stderr);
		}
		assert.deepEqual(await runCli(sandbox, ["-e", WORK_TOOL, "-p", work(18)]), {
			stdout: "done\n",
			stderr: "",
			code: 0,
		});
		assert.ok(hasSummary(model.agentRequests.at(-1)));
	});
}

const skip = !process.env.TOO_OLD_PI_CLI && "npm run test:releases provides the old Pi";
test("a Pi that is too old gets one notice, and works on", { skip }, async (t) => {
	const { sandbox } = await stage(t);
	const { stdout, stderr, code } = await runCli(sandbox, ["-e", ROOT, "-p", "say hi"], process.env.TOO_OLD_PI_CLI);
	assert.deepEqual([stdout, code], ["done\n", 0]);
	assert.match(stderr, /^[^\n]*needs Pi 1\.9\.1 or newer, and this is 1\.0\.3[^\n]*\n$/);
});
