import { formatTokens } from "../src/text.ts";

export interface Series {
	label: string;
	sizes: number[];
}

const [WIDTH, HEIGHT] = [840, 360];
const PLOT = { left: 56, right: 824, top: 64, bottom: 312 };
const COLORS = ["#6e7781", "#0969da"];

function ticks(most: number): number[] {
	const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, most / 5)));
	const step = ([1, 2, 5].find((factor) => most / (factor * magnitude) <= 6) ?? 10) * magnitude;
	return Array.from({ length: Math.floor(most / step) + 1 }, (_, at) => at * step);
}

/** Context size over the turns, one line a set-up. The background is opaque, so it reads on dark pages too. */
export function chart(series: readonly Series[]): string {
	const turns = Math.max(2, ...series.map(({ sizes }) => sizes.length));
	const peak = 1.1 * Math.max(...series.flatMap(({ sizes }) => sizes));
	const x = (turn: number): number => Number((PLOT.left + ((PLOT.right - PLOT.left) * turn) / turns).toFixed(1));
	const y = (tokens: number): number => Math.round(PLOT.bottom - ((PLOT.bottom - PLOT.top) * tokens) / peak);
	const text = (atX: number, atY: number, anchor: string, words: string | number, color = "#424a53"): string =>
		`<text x="${atX}" y="${atY}" text-anchor="${anchor}" fill="${color}">${words}</text>`;
	return [
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="13">`,
		"<title>Context size over the turns</title>",
		`<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
		text(PLOT.left, 22, "start", "Tokens sent with each turn of one replayed session"),
		...ticks(peak).flatMap((tokens) => [
			`<path d="M${PLOT.left} ${y(tokens)}H${PLOT.right}" stroke="#e6e9ec"/>`,
			text(PLOT.left - 8, y(tokens) + 4, "end", formatTokens(tokens)),
		]),
		...ticks(turns).map((turn) => text(x(turn), PLOT.bottom + 18, "middle", turn)),
		text(x(turns / 2), PLOT.bottom + 38, "middle", "turn"),
		...series.flatMap(({ label, sizes }, at) => [
			`<polyline fill="none" stroke="${COLORS[at]}" stroke-width="1.6" points="${sizes.map((size, turn) => `${x(turn)},${y(size)}`).join(" ")}"/>`,
			text(PLOT.left + at * 360, 46, "start", label, COLORS[at]),
		]),
		"</svg>\n",
	].join("\n");
}
