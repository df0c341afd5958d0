// Text for the benchmarks, from the installed packages.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { seededRandom } from "../dev/model/text.ts";
import { ROOT } from "../dev/sandbox.ts";

/** Each corpus is a list of documents. */
export type Corpus = () => string[];

function files(...patterns: string[]): string[] {
	const cwd = join(ROOT, "node_modules");
	return globSync(patterns, { cwd })
		.sort()
		.map((path) => readFileSync(join(cwd, path), "utf8"));
}

export function code(): string[] {
	const pi = "@earendil-works/pi-coding-agent";
	return files(`${pi}/docs/*.md`, `${pi}/dist/core/**/*.js`, `${pi}/examples/extensions/*.ts`);
}

function cjk(): string[] {
	const translations = files(
		"@biomejs/biome/README.{ja,kr,zh-CN,zh-TW}.md",
		"typebox/build/system/locale/{ja_JP,ko_KR,zh_Hans,zh_Hant}.mjs",
	);
	// Without the lines of markup and links, which would make it mostly ASCII.
	const hasCjk = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;
	return translations.map((text) =>
		text
			.split("\n")
			.filter((line) => hasCjk.test(line))
			.join("\n"),
	);
}

function json(): string[] {
	const pi = "@earendil-works";
	return files(
		`${pi}/pi-ai/dist/providers/data/*.json`,
		`${pi}/pi-coding-agent/schemas/*.json`,
		`${pi}/*/package.json`,
	);
}

/** Generated: a web server, a service that logs JSON, a test runner and a kernel. */
export function logs(): string[] {
	const random = seededRandom(1);
	const below = (limit: number): number => Math.floor(random() * limit);
	const oneOf = (words: string): string => words.split(" ")[below(words.split(" ").length)] ?? "";
	const hex = (length: number): string => Array.from({ length }, () => below(16).toString(16)).join("");
	const time = (line: number): string => new Date(1_780_000_000_000 + line * 900 + below(900)).toISOString();
	const name = (): string => oneOf("orders users sessions invoices search health assets checkout");
	const formats: ((line: number) => string)[] = [
		(line) =>
			`10.${below(256)}.${below(256)}.${below(256)} - - [${time(line)}] "${oneOf("GET GET POST PUT")} /api/v2/${name()}/${below(1e6)} HTTP/1.1" ${oneOf("200 200 304 404 502")} ${below(50_000)}`,
		(line) =>
			JSON.stringify({
				time: time(line),
				level: oneOf("info warn error"),
				trace: hex(32),
				msg: `${name()} request done`,
			}),
		(line) => `  ${oneOf("✔ ✔ ✔ ✖")} ${name()} handles ${name()} case ${line} (${(random() * 300).toFixed(4)}ms)`,
		(line) =>
			`[${(line * 0.37 + random()).toFixed(6).padStart(12)}] pci 0000:${hex(2)}:00.${below(8)}: BAR ${below(6)} [mem 0x${hex(8)}-0x${hex(8)}] assigned`,
	];
	return formats.map((format) => Array.from({ length: 600 }, (_, line) => format(line)).join("\n"));
}

export const CORPORA: Record<string, Corpus> = { "Code and prose": code, CJK: cjk, JSON: json, Logs: logs };
