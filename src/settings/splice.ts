// Puts values into our block of a settings file's text. Every byte outside that block stays.

import { isRecord } from "../values.ts";
import { sameKey } from "./names.ts";
import { SETTINGS_KEY } from "./schema.ts";

interface Member {
	key: string;
	/** Where its value lies. */
	start: number;
	end: number;
}

/** The members of the outermost object of valid JSON. */
function membersOf(json: string): Member[] {
	const members: Member[] = [];
	let [depth, key, start] = [0, "", -1];
	for (let at = 0; at < json.length; at++) {
		const char = json.charAt(at);
		if (char === '"') {
			const from = at;
			for (at++; json[at] !== '"'; at++) if (json[at] === "\\") at++;
			if (start < 0) key = JSON.parse(json.slice(from, at + 1));
		} else if (depth === 1 && char === ":") {
			start = at + 1;
		} else if (depth === 1 && start >= 0 && ",}".includes(char)) {
			const value = json.slice(start, at);
			members.push({ key, start: at - value.trimStart().length, end: start + value.trimEnd().length });
			start = -1;
		}
		if ("{[".includes(char)) depth++;
		if ("}]".includes(char)) depth--;
	}
	return members;
}

/** A key keeps its place and the user's spelling. */
function merged(block: unknown, values: Record<string, unknown>, path: string): Record<string, unknown> {
	if (block != null && !isRecord(block)) throw new Error(`${path} in it is not an object in { }`);
	const result = { ...block };
	for (const [name, value] of Object.entries(values)) {
		// A model's name is no key of ours, and `-` or `_` in it tells models apart.
		const isSame = (key: string): boolean =>
			name.includes("/") ? key.toLowerCase() === name.toLowerCase() : sameKey(key, name);
		const key = Object.keys(result).findLast(isSame) ?? name;
		result[key] = isRecord(value) ? merged(result[key], value, `${path}.${key}`) : value;
	}
	return result;
}

/** Throws, with the cause, if the text is not a JSON object. */
export function withValues(file: string, values: Record<string, unknown>): string {
	const text = file.trim() ? file : "{}\n";
	const settings: unknown = JSON.parse(text.replace(/^\uFEFF/, ""));
	if (!isRecord(settings)) throw new Error("it does not hold an object in { }");
	const members = membersOf(text);
	const ours = members.findLast(({ key }) => sameKey(key, SETTINGS_KEY));

	const lineBreak = text.includes("\r\n") ? "\r\n" : "\n";
	const indent = members.length === 0 ? "  " : /^([ \t]*)"/m.exec(text)?.[1];
	const newLine = indent === undefined ? "" : lineBreak + indent;
	const block = merged(ours && settings[ours.key], values, SETTINGS_KEY);
	const json = JSON.stringify(block, null, indent).replaceAll("\n", newLine);
	if (ours) return text.slice(0, ours.start) + json + text.slice(ours.end);

	const member = `${newLine}"${SETTINGS_KEY}": ${json}`;
	const last = members.at(-1);
	if (last) return `${text.slice(0, last.end)},${member}${text.slice(last.end)}`;
	return text.slice(0, text.indexOf("{") + 1) + member + lineBreak + text.slice(text.lastIndexOf("}"));
}
