// Matching the names that people type: keys and model patterns.

function loose(name: string): string {
	return name.toLowerCase().replace(/[\s_-]/g, "");
}

export function sameKey(a: string, b: string): boolean {
	return loose(a) === loose(b);
}

function editDistance(a: string, b: string): number {
	let row = Array.from({ length: b.length + 1 }, (_, at) => at);
	for (let i = 0; i < a.length; i++) {
		const next = [i + 1];
		for (let j = 0; j < b.length; j++) {
			const replace = (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1);
			next.push(Math.min(replace, (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
		}
		row = next;
	}
	return row[b.length] ?? 0;
}

function distanceTo(name: string, typed: string): number {
	const wanted = loose(typed).slice(0, 60);
	// A shortened key such as "instructions" is many edits from the full one, and still means it.
	return editDistance(wanted, loose(name)) / (wanted.length >= 4 && loose(name).includes(wanted) ? 100 : 1);
}

export function nearestKey(key: string, known: readonly string[]): string | undefined {
	return known.toSorted((a, b) => distanceTo(a, key) - distanceTo(b, key))[0];
}

/** Whether most of the name was typed. "redo" is nearest to "undo", but does not mean it. */
export function isSlipFor(typed: string, name: string): boolean {
	return distanceTo(name, typed) < name.length / 2;
}

function matchesWildcards(pattern: string, name: string): boolean {
	const [first = "", ...rest] = pattern.split("*");
	const last = rest.pop();
	if (last === undefined) return name === first;
	let at = first.length;
	for (const part of rest) {
		const found = name.indexOf(part, at);
		if (found < 0) return false;
		at = found + part.length;
	}
	return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length;
}

/** Whether a pattern with `*` wildcards names the model `provider/id`. A pattern may leave the provider out. */
export function matchesModel(pattern: string, model: string): boolean {
	const names = pattern.includes("/") ? [model] : [model, model.slice(model.indexOf("/") + 1)];
	return names.some((name) => matchesWildcards(pattern.toLowerCase(), name.toLowerCase()));
}

/** An exact name beats every wildcard; otherwise the pattern that spells out more wins. */
export function specificity(pattern: string): number {
	return pattern.replaceAll("*", "").length + (pattern.includes("*") ? 0 : 1000);
}
