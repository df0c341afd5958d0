// Tool calls, made by the agent or by one of its scripts, and what their arguments say. All that looks at calls starts here.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { contentText, type ToolResultMessage } from "@earendil-works/pi-ai";
import { toolCallsOf } from "../messages.ts";
import { endsOf } from "../text.ts";
import { isRecord, mapStrings } from "../values.ts";
import type { NestedCall } from "./records.ts";

export interface Call {
	name: string;
	args: Record<string, unknown>;
	/** A script made it. No request shows such a call, so `args` holds only what may be quoted. */
	isNested?: boolean;
}

export interface AnsweredCall extends Call, Pick<NestedCall, "details" | "dialog"> {
	isOk: boolean;
	/** Absent for a call that a script made, whose output no message holds. */
	result?: ToolResultMessage;
}

const PI_FILE_TOOLS = ["read", "write", "edit"];
const SEARCH_ARGUMENTS = ["pattern", "query", "url"];
const SHORT_ARGUMENT = /^.{1,40}$/;
const PATH_KEYS = [
	"path",
	"file_path",
	"filePath",
	"file",
	"filename",
	"notebook_path",
	"paths",
	"source",
	"destination",
];
/** Beside one of these, as in an MCP tool of GitHub's or GitLab's, a path lies in another repository. */
const REMOTE_KEYS = ["owner", "repo", "repository", "project_id"];
/** Words of a tool's name, as in `multi_edit` or `createFile`. */
const WRITES =
	/\b(?:(?:multi|notebook)?edit(?:or)?|write|patch|replace|insert|append|create|delete|remove|move|rename)\b/;
const READS = /\b(?:read|view)\b/;
/** The headers of OpenAI's patch format, and of a unified diff. */
const PATCHED = /^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)|--- .*\n\+\+\+ (?:b\/)?([^\t\n]+))/gm;

export function callOf({ name, arguments: args }: { name: string; arguments?: unknown }): Call {
	return { name: String(name), args: isRecord(args) ? args : {} };
}

/**
 * A script can pass a token from one tool to the next without the model ever seeing it. So its call keeps only the lines
 * that stand in the script or in its output, and the path that it gave to one of Pi's file tools.
 */
function quotableCall(nested: NestedCall, shown: string): Call {
	const { name, args } = callOf(nested);
	const shownLines = (text: string): string =>
		text
			.split("\n")
			.filter((line) => shown.includes(line))
			.join("\n");
	const path = PI_FILE_TOOLS.includes(name) && { path: args.path };
	return { name, args: { ...mapStrings(args, shownLines), ...path }, isNested: true };
}

/** The calls that this result stands for: those that its script made, and then its own, which `reply` holds. */
export function callsBehind(result: ToolResultMessage, reply: AgentMessage | undefined): AnsweredCall[] {
	const nested = (result.nestedCalls?.calls ?? []) as NestedCall[];
	const own = callOf(
		(reply && toolCallsOf(reply).find(({ id }) => id === result.toolCallId)) ?? { name: result.toolName },
	);
	const shown = nested.length > 0 ? `${plainText(own.args)}\n${contentText(result.content)}` : "";
	return [
		...nested.map((call) => ({
			...quotableCall(call, shown),
			isOk: call.status === "ok",
			details: call.details,
			dialog: call.dialog,
		})),
		{ ...own, isOk: !result.isError, details: result.details, result },
	];
}

export function wordsOfName(name: string): string {
	return name.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ").toLowerCase();
}

export function pathsOf({ args }: Pick<Call, "args">): string[] {
	if (REMOTE_KEYS.some((key) => key in args)) return [];
	return PATH_KEYS.flatMap((key) => args[key] ?? []).filter(
		(path): path is string => typeof path === "string" && path !== "",
	);
}

/** Some editors have one tool for everything, and a command for viewing. */
export function isRead(call: Call): boolean {
	return READS.test(wordsOfName(call.name)) || call.args.command === "view";
}

export function modifiedBy(call: Call): string[] {
	const isWriter = WRITES.test(wordsOfName(call.name)) && !isRead(call);
	const paths = pathsOf(call);
	if (isWriter && paths.length > 0) return paths;
	const command = commandOf(call) ?? "";
	const patches = isWriter ? Object.values(call.args) : /^\s{0,9}apply_patch\b/m.test(command) ? [command] : [];
	return patches
		.flatMap((patch) => (typeof patch === "string" ? [...patch.matchAll(PATCHED)] : []))
		.map((match) => (match[1] ?? match[2] ?? "").trim())
		.filter((path) => path !== "/dev/null");
}

/** A long argument, less all that `modifiedBy` and `callInWords` do not read. */
export function briefArgument(text: string, maxChars: number): string {
	if (text.length <= maxChars) return text;
	return [endsOf(text.trim().split("\n", 1)[0] ?? "", maxChars, 0)[0], ...(text.match(PATCHED) ?? [])].join("\n");
}

/** For a tool that we do not know, these are all that tells one call from the next. A writer's may be a file's text. */
function shortArguments({ name, args, isNested }: Call): string[] {
	if (isNested || WRITES.test(wordsOfName(name))) return [];
	return Object.entries(args)
		.filter(([, value]) => typeof value !== "object" && SHORT_ARGUMENT.test(String(value)))
		.map(([key, value]) => `${key}=${value}`);
}

/** Its name and what it was about, without the text of any file. */
export function callInWords(call: Call): string {
	const [paths, command] = [pathsOf(call), commandOf(call)];
	const searched = SEARCH_ARGUMENTS.map((key) => call.args[key]).filter((value) => typeof value === "string");
	// The later lines of a command may be a patch, or the text of a file.
	const subjects = paths.length === 0 && command ? command.trim().split("\n", 1) : [...searched, ...paths];
	return [call.name, ...(subjects.length > 0 ? subjects : shortArguments(call))].filter(Boolean).join(" ");
}

/** A script is known by the calls that it made. */
export function callsInWords(calls: readonly Call[]): string {
	const words = calls.map(callInWords);
	const own = words.pop() ?? "";
	return words.length > 0 ? `${own}: ${[...new Set(words)].join(", ")}` : own;
}

/** Strings stay as they are, since JSON's escapes would glue a word to the `\n` before it. */
export function plainText(value: unknown): string {
	if (typeof value !== "object" || value === null) return String(value);
	return Object.entries(value)
		.map(([key, inner]) => (Array.isArray(value) ? plainText(inner) : `${key}: ${plainText(inner)}`))
		.join("\n");
}

/** What a shell tool was given to run. Some editors take a command too, such as `view`. */
export function commandOf({ args }: Pick<Call, "args">): string | undefined {
	return [args.command, args.cmd].find((value) => typeof value === "string");
}
