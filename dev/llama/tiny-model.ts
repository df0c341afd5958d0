// A model of one layer and random weights. It says nothing useful, but the server tokenizes and caches for it as for any.
import { seededRandom } from "../model/text.ts";
import { arrayLength, floatValue, integerValue, readMetadata, stringValue, type Tensor, toGguf } from "./gguf.ts";

/** Attention over a long prompt is nearly all of the run time, so there is one narrow head. */
const WIDTH = 32;
const TRAINED_WINDOW = 131_072;

/** `vocabulary` is a GGUF file, of which only the tokenizer is taken. */
export function tinyModel(vocabulary: Buffer): Buffer {
	const tokenizer = new Map([...readMetadata(vocabulary)].filter(([key]) => key.startsWith("tokenizer.ggml.")));
	const tokens = tokenizer.get("tokenizer.ggml.tokens");
	if (!tokens) throw new Error("The vocabulary file has no tokens.");
	const metadata = new Map([
		["general.architecture", stringValue("llama")],
		["llama.block_count", integerValue(1)],
		["llama.context_length", integerValue(TRAINED_WINDOW)],
		["llama.embedding_length", integerValue(WIDTH)],
		["llama.feed_forward_length", integerValue(WIDTH)],
		["llama.attention.head_count", integerValue(1)],
		["llama.attention.layer_norm_rms_epsilon", floatValue(1e-5)],
		...tokenizer,
	]);
	const random = seededRandom(0);
	const tensor = (name: string, ...shape: number[]): Tensor => ({
		name: `${name}.weight`,
		shape,
		values: new Float32Array(shape.reduce((size, side) => size * side)).map(() => (random() - 0.5) / 10),
	});
	const norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"];
	const matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"];
	return toGguf(metadata, [
		tensor("token_embd", WIDTH, arrayLength(tokens)),
		...norms.map((name) => tensor(name, WIDTH)),
		...matrices.map((name) => tensor(`blk.0.${name}`, WIDTH, WIDTH)),
	]);
}
