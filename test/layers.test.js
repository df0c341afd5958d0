import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { test } from "node:test";

/** As in docs/architecture.md. The other files directly in `src/` lie below all of these. */
const LAYERS = [
	"index.ts",
	"session.ts",
	"ui",
	"advice",
	"compaction",
	"requests",
	"summary",
	"size",
	"costs",
	"recall",
	"carry",
	"settings",
	"pi",
	"log",
	"providers",
];
const SOURCE = join(import.meta.dirname, "../src");

function depthOf(path) {
	const [top, ...rest] = path.split(sep);
	assert.ok(LAYERS.includes(top) || rest.length === 0, `${top} is no layer`);
	return LAYERS.includes(top) ? LAYERS.indexOf(top) : LAYERS.length;
}

const files = readdirSync(SOURCE, { recursive: true }).filter((file) => file.endsWith(".ts"));
const imports = files.flatMap((file) =>
	Array.from(readFileSync(join(SOURCE, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g), ([, target]) => [
		file,
		join(dirname(file), target),
	]),
);

test("no import runs upward", () => {
	assert.ok(imports.length > 100);
	assert.deepEqual(
		imports.filter(([file, target]) => depthOf(target) < depthOf(file)),
		[],
	);
});

test("no imports form a circle, not even of types", () => {
	const cleared = new Set();
	const follow = (file, path) => {
		assert.ok(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(" → "));
		if (cleared.has(file)) return;
		for (const [, target] of imports.filter(([source]) => source === file)) follow(target, [...path, file]);
		cleared.add(file);
	};
	follow("index.ts", []);
	assert.equal(cleared.size, files.length);
});

test("only the seam touches the runtime's globals, or Pi's prototypes", () => {
	const reaching = files.filter((file) => /globalThis|\.prototype\./.test(readFileSync(join(SOURCE, file), "utf8")));
	assert.deepEqual(reaching, [join("pi", "seam.ts")]);
});
