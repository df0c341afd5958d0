// Answers one recall request, for the tool and the command alike.

import type { ImageContent } from "@earendil-works/pi-ai";
import type { BranchView } from "../log/branch-view.ts";
import type { Originals } from "../log/history.ts";
import { unusedTagSuffix } from "../quoting.ts";
import { oneLine, plural, printable, quotedLine, slice, unbreakableAround } from "../text.ts";
import { coverageOf } from "./coverage.ts";
import { type Document, documentsIn } from "./documents.ts";
import { type Find, findsAmong, type Related } from "./finds.ts";
import { search } from "./search.ts";
import { Staleness } from "./staleness.ts";

export interface RecallRequest {
	query?: string;
	id?: string;
	offset?: number;
}

export interface Excerpt {
	id: string;
	source: string;
	origin: string;
	age: string;
	/** Another extension has changed its text. */
	isChanged?: boolean;
	isError?: boolean;
	files: ReturnType<Staleness["filesOf"]>;
	offset: number;
	/** Of the whole entry. */
	length: number;
	text: string;
	moreVersions: number;
	related: { tag: Related["tag"]; id: string; age?: string; isError?: boolean; isInContext: boolean; text: string }[];
}

export interface Recalled {
	headline: string;
	excerpts: Excerpt[];
	images?: ImageContent[];
}

const PAGE_CHARS = 8000;
const MAX_QUERY_CHARS = 1000;

function excerptOf({ document, offset, text, related, moreVersions }: Find, staleness: Staleness): Excerpt {
	const { id, source, origin, isChanged, isError } = document;
	return {
		...{ id, origin, isChanged, isError, offset, moreVersions },
		source: oneLine(source, 60),
		age: staleness.ageOf(document),
		files: staleness.filesOf(document),
		length: document.text.length,
		text: printable(text),
		related: related.map(({ tag, document: other, text }) => ({
			tag,
			id: other.id,
			age: tag === "version" || tag === "newest" ? staleness.ageOf(other as Document) : undefined,
			isError: other.isError,
			isInContext: other.isInContext === true,
			text: other.isInContext ? "" : printable(text),
		})),
	};
}

function page(document: Document, asked: number, staleness: Staleness): Recalled {
	const { id } = document;
	const { length } = document.text;
	if (asked >= length)
		throw new Error(`Entry ${id} has ${plural(length, "character")}; offset ${asked} is past its end.`);
	const offset = unbreakableAround(document.text, asked).start;
	const end = unbreakableAround(document.text, Math.min(length, asked + PAGE_CHARS)).end;
	const more = end < length ? `The next page starts at offset ${end}.` : "This is the end.";
	return {
		headline: `Characters ${offset} to ${end} of ${length}. ${more}`,
		excerpts: [
			excerptOf({ document, offset, text: slice(document.text, offset, end), related: [], moreVersions: 0 }, staleness),
		],
		images: offset === 0 ? document.images : [],
	};
}

/** Throws, with a message for the caller, on a request that cannot be answered. */
export function recall(
	view: BranchView,
	cwd: string,
	{ query, id, offset }: RecallRequest,
	originals: Originals = "none",
): Recalled {
	const all = documentsIn(view, originals);
	const documents = all.filter(({ text, isInContext }) => text && !isInContext);
	const { count, limits } = coverageOf(view, originals);
	const staleness = new Staleness(view, cwd, all);
	const named = documents.find((each) => each.id === id?.trim());
	if (named) return page(named, Math.max(0, Math.floor(offset ?? 0)), staleness);
	// Some models fill in every argument, so a query still counts beside an id that names nothing.
	if (id?.trim() && !query?.trim())
		throw new Error(`No compacted entry has the id "${oneLine(id, 40)}". Search with query to find one.${limits}`);
	if (!query?.trim()) throw new Error("Give query to search, or id to read one entry.");
	if (query.length > MAX_QUERY_CHARS) {
		throw new Error(`A query holds at most ${plural(MAX_QUERY_CHARS, "character")}, and this has ${query.length}.`);
	}
	if (documents.length + count === 0)
		return { headline: "Nothing has been compacted on this branch yet.", excerpts: [] };
	const excerpts = findsAmong(search(documents, query), staleness).map((find) => excerptOf(find, staleness));
	const searched = plural(count, "compacted message");
	const headline =
		excerpts.length > 0 ? `${plural(excerpts.length, "passage")} from ${searched}.` : `No match in ${searched}.`;
	return { headline: headline + limits, excerpts };
}

function attributes(values: Record<string, string | number | false | undefined>): string {
	const given = Object.entries(values).filter(([, value]) => value || value === 0);
	return given
		.map(([name, value]) => `${name}="${quotedLine(String(value), 300).replaceAll('"', "'").replace(/[<>]/g, " ")}"`)
		.join(" ");
}

function outcomeOf(isError: boolean | undefined): string | undefined {
	return isError === undefined ? undefined : isError ? "failed" : "ok";
}

export function recalledForModel({ headline, excerpts }: Recalled): string {
	const texts = excerpts.flatMap(({ text, related }) => [text, ...related.map((each) => each.text)]);
	const suffix = unusedTagSuffix(texts, ["passage", "call", "result", "version", "newest"]);
	const blocks = excerpts.map((excerpt) => {
		const { id, source, origin, age, isChanged, isError, files, offset, length, text, moreVersions, related } = excerpt;
		const isPart = text.length < length;
		const about = attributes({
			id,
			source,
			from: origin,
			outcome: isError && outcomeOf(isError),
			age,
			note: isChanged && "another extension changed this text",
			"changed-since": files.changed?.join(", ") ?? (files.absent ? "unknown, not on this disk" : files.same && "no"),
			offset: isPart && offset,
			"entry-length": isPart && length,
			"more-versions": moreVersions > 0 && moreVersions,
		});
		const others = related.map(({ tag, id, age, isError, isInContext, text }) => {
			const head = attributes({
				id: !isInContext && id,
				age,
				outcome: outcomeOf(isError),
				note: isInContext && "still in your context",
			});
			return text ? `<${tag}${suffix} ${head}>${text}</${tag}${suffix}>` : `<${tag}${suffix} ${head}/>`;
		});
		return [`<passage${suffix} ${about}>`, text, `</passage${suffix}>`, ...others].join("\n");
	});
	return [headline, ...blocks].join("\n\n");
}
