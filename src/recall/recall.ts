// Answers one recall request, for the tool and the command alike.
import type { ImageContent } from "@earendil-works/pi-ai";
import type { BranchView } from "../log/branch-view.ts";
import { unusedTagSuffix } from "../quoting.ts";
import { oneLine, plural, printable, slice, unbreakableAround } from "../text.ts";
import { compactedDocuments, type Document } from "./documents.ts";
import { search } from "./search.ts";

export interface RecallRequest {
	query?: string;
	id?: string;
	offset?: number;
}

export interface Recalled {
	headline: string;
	excerpts: { id: string; source: string; offset: number; length: number; text: string }[];
	images?: ImageContent[];
}

const PAGE_CHARS = 8000;
const MAX_QUERY_CHARS = 1000;

function excerpt({ id, source, text: whole }: Document, offset: number, text: string): Recalled["excerpts"][number] {
	return { id, source: oneLine(source, 60), offset, length: whole.length, text: printable(text) };
}

function page(document: Document, asked: number): Recalled {
	const { id } = document;
	const { length } = document.text;
	if (asked >= length)
		throw new Error(`Entry ${id} has ${plural(length, "character")}; offset ${asked} is past its end.`);
	const offset = unbreakableAround(document.text, asked).start;
	const end = unbreakableAround(document.text, Math.min(length, asked + PAGE_CHARS)).end;
	const more = end < length ? `The next page starts at offset ${end}.` : "This is the end.";
	return {
		headline: `Characters ${offset} to ${end} of ${length}. ${more}`,
		excerpts: [excerpt(document, offset, slice(document.text, offset, end))],
		images: offset === 0 ? document.images : [],
	};
}

/** Throws, with a message for the caller, on a request that cannot be answered. */
export function recall(view: BranchView, { query, id, offset }: RecallRequest): Recalled {
	const documents = compactedDocuments(view);
	const named = documents.find((each) => each.id === id?.trim());
	if (named) return page(named, Math.max(0, Math.floor(offset ?? 0)));
	// Some models fill in every argument, so a query still counts beside an id that names nothing.
	if (id?.trim() && !query?.trim())
		throw new Error(`No compacted entry has the id "${oneLine(id, 40)}". Search with query to find one.`);
	if (!query?.trim()) throw new Error("Give query to search, or id to read one entry.");
	if (query.length > MAX_QUERY_CHARS) {
		throw new Error(`A query holds at most ${plural(MAX_QUERY_CHARS, "character")}, and this has ${query.length}.`);
	}
	if (documents.length === 0) return { headline: "Nothing has been compacted on this branch yet.", excerpts: [] };
	const excerpts = search(documents, query).map((passage) => excerpt(passage.document, passage.offset, passage.text));
	const searched = plural(documents.length, "compacted message");
	const headline =
		excerpts.length > 0 ? `${plural(excerpts.length, "passage")} from ${searched}.` : `No match in ${searched}.`;
	return { headline, excerpts };
}

export function recalledForModel({ headline, excerpts }: Recalled): string {
	const texts = excerpts.map(({ text }) => text);
	const tag = `passage${unusedTagSuffix(texts, ["passage"])}`;
	const blocks = excerpts.map(({ id, source, offset, length, text }) => {
		const attributes = `id="${id}" source="${source.replace(/["<>]/g, "")}" offset="${offset}" entry-length="${length}"`;
		return `<${tag} ${attributes}>\n${text}\n</${tag}>`;
	});
	return [headline, ...blocks].join("\n\n");
}
