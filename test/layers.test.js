import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { test } from "node:test";

/** As in docs/architecture.md. The other files directly in `src/` lie below all of these. */
const LAYERS = [
	"index.ts",
	"session.ts",
	"ui",
	"costs",
	"compaction",
	"summary",
	"context",
	"memory",
	"settings",
	"pi",
	"providers",
];
const SOURCE = join(import.meta.dirname, "../src");

function depthOf(path) {
	const [top, ...rest] = path.split(sep);
	assert.ok(LAYERS.includes(top) || rest.length === 0, `${top} is no layer`);
	return LAYERS.includes(top) ? LAYERS.indexOf(top) : LAYERS.length;
}

test("no import runs upward", () => {
	const files = readdirSync(SOURCE, { recursive: true }).filter((file) => file.endsWith(".ts"));
	const imports = files.flatMap((file) =>
		Array.from(readFileSync(join(SOURCE, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g), ([, target]) => [
			file,
			join(dirname(file), target),
		]),
	);
	assert.ok(imports.length > 100);
	assert.deepEqual(
		imports.filter(([file, target]) => depthOf(target) < depthOf(file)),
		[],
	);
});
