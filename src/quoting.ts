// Puts foreign text between tags without changing it, and without letting it close or forge one.

/** Models take a tag with stray spaces or capitals for the same tag, and a closing one even without its `>`. */
function tagPattern(names: readonly string[]): RegExp {
	return new RegExp(
		`<\\s{0,8}(/?)\\s{0,8}(${names.join("|")})(-\\d{1,9})?(?:(?:\\s[^<>]{0,200})?>|(?<=/\\s{0,8}[\\w-]{1,40})(?![\\w-]))`,
		"gi",
	);
}

/** An ending for our tags that makes them differ from every tag in the texts. It is empty where they hold none. */
export function unusedTagSuffix(texts: readonly string[], names: readonly string[]): string {
	const pattern = tagPattern(names);
	const taken = new Set(texts.flatMap((text) => Array.from(text.matchAll(pattern), (match) => match[3])));
	let number = 1;
	while (taken.has(`-${number}`)) number++;
	return taken.size === 0 ? "" : `-${number}`;
}

/** For Pi's tags, which we cannot choose: a closing one that the text itself has not opened gets a backslash. */
export function escapeClosingTags(text: string, names: readonly string[]): string {
	const open = new Map<string, number>();
	return text.replace(tagPattern(names), (tag: string, slash: string, name: string, ending?: string) => {
		if (ending || (!slash && (tag.endsWith("/>") || !tag.startsWith(`<${name}`)))) return tag;
		const depth = (open.get(name) ?? 0) + (slash ? -1 : 1);
		open.set(name, Math.max(0, depth));
		return depth < 0 ? `<\\${tag.slice(1)}` : tag;
	});
}
