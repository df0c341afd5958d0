// Which file a path in a tool call names. Pi's tools accept several spellings, and Pi does not export how it reads them.
import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

/** If no file has the name as it is written, Pi tries these, alone and together. Older releases drop a leading `@`. */
const RESPELLINGS: ((path: string) => string)[] = [
	(path) => path.replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " "),
	(path) => path.replace(/ (?=[ap]m\.)/gi, "\u202f"),
	(path) => path.normalize("NFD"),
	(path) => path.replaceAll("'", "\u2019"),
	(path) => expanded(path.replace(/^@/, "")),
];
/** A drive as Git Bash, Cygwin and WSL write it. */
const SHELL_DRIVE = /^\/(?:mnt\/|cygdrive\/)?([a-z])(?:\/|$)/i;

function expanded(path: string): string {
	try {
		if (path.startsWith("file://")) return fileURLToPath(path);
	} catch {
		// Pi's tools refuse such a URL, so it names no file.
	}
	const native = sep === "/" ? path : path.replace(SHELL_DRIVE, "$1:/");
	return native.replace(/^~(?=[/\\]|$)/, homedir);
}

export function absolutePathOf(path: string, cwd: string): string {
	let spellings = new Set([expanded(path)]);
	for (const respell of RESPELLINGS) spellings = spellings.union(new Set([...spellings].map(respell)));
	const candidates = [...spellings].map((spelling) => resolve(cwd, spelling));
	return candidates.find((each) => existsSync(each)) ?? resolve(cwd, expanded(path.replace(/^@/, "")));
}

/** The same for all spellings of one file, and for links to it. It asks the disk once for each spelling. */
export function fileIdentifier(cwd: string): (path: string) => string {
	const known = new Map<string, string>();
	return (path) => {
		const absolute = known.has(path) ? "" : absolutePathOf(path, cwd);
		if (absolute) known.set(path, existsSync(absolute) ? realpathSync(absolute) : absolute);
		return known.get(path) as string;
	};
}
