// The skills that were invoked or read: the text of the recent ones, and where to find the rest.
import { basename, dirname } from "node:path";
import { contentText } from "@earendil-works/pi-ai";
import { parseSkillBlock } from "@earendil-works/pi-coding-agent";
import { commandOf, isRead, modifiedBy, pathsOf } from "../log/calls.ts";
import type { HistoryCall } from "../log/history.ts";
import { type Content, firstThatFit, type Line, lineTokens, shortened, tokensByBytes } from "./lines.ts";
import type { SplitHistory } from "./split-history.ts";

export interface Skill {
	id: string;
	/** Its name and path. */
	title: string;
	/** Empty where the history has no good copy. */
	text: string;
}

const MAX_SKILLS_WITH_TEXT = 3;
/** Less of a long skill would mislead more than it helps. */
const MIN_PARTIAL_SKILL_TOKENS = 300;
const PRINTS_A_FILE = /^(?:cat|sed|head|bat|type|Get-Content)\s/;

function nameAt(path: string): string {
	return basename(path) === "SKILL.md" ? basename(dirname(path)) : basename(path, ".md");
}

function loadedBy(call: HistoryCall, isSkill: (path: string) => boolean): Skill[] {
	const { id, args, result, isChanged } = call;
	const output = result && !isChanged ? contentText(result.content) : "";
	const at = (paths: string[], text: string): Skill[] =>
		paths.filter(isSkill).map((path) => ({ id, title: `${nameAt(path)}: ${path}`, text }));
	const command = commandOf(call) ?? "";
	if (isRead(call)) return at(pathsOf(call), Number(args.offset) > 1 ? "" : output);
	if (PRINTS_A_FILE.test(command)) return at(command.split(/[\s"';]+/), /[;&|\n]/.test(command) ? "" : output);
	const name = /^(?:\w+_)?skill$/i.test(call.name) ? (args.skill ?? args.name) : undefined;
	return typeof name === "string" && name
		? [{ id, title: `${name}: load it with the ${call.name} tool`, text: output }]
		: [];
}

/** The one loaded last comes first. */
export function skillsIn({ replaced, calls, systemPrompt }: SplitHistory): Skill[] {
	const isSkill = (path: string): boolean =>
		basename(path) === "SKILL.md" || (path.endsWith(".md") && systemPrompt.includes(`<location>${path}</location>`));
	const skills = new Map<string, Skill>();
	// By path, since a skill's own name may differ from its folder's.
	const keyOf = ({ title }: Skill): string => (title.endsWith(".md") ? title.slice(title.indexOf(": ") + 2) : title);
	const note = (skill: Skill): void => {
		const known = skills.get(keyOf(skill));
		skills.delete(keyOf(skill));
		skills.set(keyOf(skill), skill.text || !known ? skill : known);
	};
	const callsAt = Map.groupBy(calls, ({ id }) => id);
	for (const { id, message } of replaced) {
		const block = message.role === "user" && parseSkillBlock(contentText(message.content));
		if (block) note({ id, title: `${block.name}: ${block.location}`, text: block.content });
		for (const call of callsAt.get(id)?.filter(({ isOk }) => isOk) ?? []) {
			for (const skill of loadedBy(call, isSkill)) note(skill);
			for (const path of modifiedBy(call)) Object.assign(skills.get(path) ?? {}, { text: "" });
		}
	}
	return [...skills.values()].reverse();
}

export function skillLines(skills: readonly Skill[], budget: number): Content {
	const { lines: titles, leftOut } = firstThatFit(
		skills.map(({ title }) => title),
		budget,
	);
	let room = titles.reduce((left, title) => left - lineTokens(title), budget);
	const lines = skills.flatMap(({ id, title, text }, at): Line[] => {
		if (!titles.includes(title)) return [];
		const tokens = room - lineTokens({ tag: "skill-text", text: "" });
		const fits = tokensByBytes(text) <= tokens || (at === 0 && tokens >= MIN_PARTIAL_SKILL_TOKENS);
		if (!text || !fits || at >= MAX_SKILLS_WITH_TEXT) return [title];
		const line: Line = { tag: "skill-text", text: shortened(text, tokens, id, 0.8) };
		room -= lineTokens(line);
		return [title, line];
	});
	return { lines, leftOut };
}
