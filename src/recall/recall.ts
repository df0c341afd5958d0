// Answers one recall request, for the tool and the command alike.

import type { ImageContent } from "@earendil-works/pi-ai";
import type { BranchView } from "../log/branch-view.ts";
import type { Originals } from "../log/history.ts";
import { unusedTagSuffix } from "../quoting.ts";
import { oneLine, plural, printable, quotedLine, slice, unbreakableAround } from "../text.ts";
import { coverageOf } from "./coverage.ts";
import { compactedDocuments, type Document } from "./documents.ts";
import { type Find, findsAmong } from "./finds.ts";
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
	/** Absent where it is about no file. */
	changedFiles?: string[];
	offset: number;
	/** Of the whole entry. */
	length: number;
	text: string;
	/** How many other drafts there are, and the newest of those that differ at the match. */
	moreDrafts: number;
	drafts: { id: string; age: string; text: string }[];
}

export interface Recalled {
	headline: string;
	excerpts: Excerpt[];
	images?: ImageContent[];
}

const PAGE_CHARS = 8000;
const MAX_QUERY_CHARS = 1000;
const MAX_DRAFTS_SHOWN = 5;

function excerptOf({ document, offset, text, drafts }: Find, staleness: Staleness): Excerpt {
	const { id, source, origin, files, isChanged } = document;
	const differing = drafts.filter(({ lines }) => lines).slice(0, MAX_DRAFTS_SHOWN);
	return {
		id,
		source: oneLine(source, 60),
		origin,
		isChanged,
		age: staleness.ageOf(document),
		changedFiles: files.length > 0 ? staleness.changedFilesOf(document) : undefined,
		offset,
		length: document.text.length,
		text: printable(text),
		moreDrafts: drafts.length,
		drafts: differing.map((each) => ({
			id: each.document.id,
			age: staleness.ageOf(each.document),
			text: printable(each.lines),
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
		excerpts: [excerptOf({ document, offset, text: slice(document.text, offset, end), drafts: [] }, staleness)],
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
	const documents = compactedDocuments(view, originals);
	const { count, limits } = coverageOf(view, originals);
	const staleness = new Staleness(view, cwd);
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
	const excerpts = findsAmong(search(documents, query)).map((find) => excerptOf(find, staleness));
	const searched = plural(documents.length, "compacted message");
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

export function recalledForModel({ headline, excerpts }: Recalled): string {
	const texts = excerpts.flatMap(({ text, drafts }) => [text, ...drafts.map((draft) => draft.text)]);
	const suffix = unusedTagSuffix(texts, ["passage", "draft"]);
	const blocks = excerpts.map((excerpt) => {
		const { id, source, origin, age, isChanged, changedFiles, offset, length, text, moreDrafts, drafts } = excerpt;
		const isPart = text.length < length;
		const about = attributes({
			id,
			source,
			from: origin,
			age,
			note: isChanged && "another extension changed this text",
			"changed-since": changedFiles && (changedFiles.join(", ") || "no"),
			offset: isPart && offset,
			"entry-length": isPart && length,
		});
		const differences = drafts.map(
			({ text, ...rest }) => `<draft${suffix} ${attributes(rest)}>${text}</draft${suffix}>`,
		);
		const how = drafts.length > 0 ? "Where they differ at the match:" : "They say the same at the match.";
		const more = moreDrafts > 0 ? [`${plural(moreDrafts, "more version")} of this. ${how}`] : [];
		return [`<passage${suffix} ${about}>`, text, `</passage${suffix}>`, ...more, ...differences].join("\n");
	});
	return [headline, ...blocks].join("\n\n");
}
