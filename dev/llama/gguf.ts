// As much of GGUF version 3 as it takes to copy metadata and to write float tensors.
// The format is in ggml's docs/gguf.md. Everything is little-endian.

/** A metadata value as it is stored: its type, then its bytes. */
export type Metadata = Map<string, Buffer>;

export interface Tensor {
	name: string;
	shape: number[];
	values: Float32Array;
}

const MAGIC = "GGUF";
const VERSION = 3;
const ALIGNMENT = 32;
const TENSOR_F32 = 0;
const TYPE = { uint32: 4, float32: 6, string: 8, array: 9 };
/** Bytes of a value, by type. Strings and arrays carry their own length. */
const SIZES = [1, 1, 2, 2, 4, 4, 4, 1, undefined, undefined, 8, 8, 8];

function uint32(value: number): Buffer {
	const bytes = Buffer.alloc(4);
	bytes.writeUInt32LE(value);
	return bytes;
}

function uint64(value: number): Buffer {
	const bytes = Buffer.alloc(8);
	bytes.writeBigUInt64LE(BigInt(value));
	return bytes;
}

function string(value: string): Buffer {
	return Buffer.concat([uint64(Buffer.byteLength(value)), Buffer.from(value)]);
}

function padded(bytes: Buffer): Buffer {
	return Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);
}

export function integerValue(value: number): Buffer {
	return Buffer.concat([uint32(TYPE.uint32), uint32(value)]);
}

export function floatValue(value: number): Buffer {
	return Buffer.concat([uint32(TYPE.float32), Buffer.from(Float32Array.of(value).buffer)]);
}

export function stringValue(value: string): Buffer {
	return Buffer.concat([uint32(TYPE.string), string(value)]);
}

/** The length follows the value's type and that of its items. */
export function arrayLength(value: Buffer): number {
	return Number(value.readBigUInt64LE(8));
}

function endOfValue(file: Buffer, start: number, type: number): number {
	if (type === TYPE.string) return start + 8 + Number(file.readBigUInt64LE(start));
	if (type === TYPE.array) {
		const itemType = file.readUInt32LE(start);
		let end = start + 12;
		for (let left = Number(file.readBigUInt64LE(start + 4)); left > 0; left--) end = endOfValue(file, end, itemType);
		return end;
	}
	const size = SIZES[type];
	if (!size) throw new Error(`GGUF has no value type ${type}.`);
	return start + size;
}

export function readMetadata(file: Buffer): Metadata {
	if (file.toString("latin1", 0, 4) !== MAGIC) throw new Error("This is no GGUF file.");
	const metadata: Metadata = new Map();
	let start = 24;
	for (let left = Number(file.readBigUInt64LE(16)); left > 0; left--) {
		const keyEnd = endOfValue(file, start, TYPE.string);
		const end = endOfValue(file, keyEnd + 4, file.readUInt32LE(keyEnd));
		metadata.set(file.toString("utf8", start + 8, keyEnd), file.subarray(keyEnd, end));
		start = end;
	}
	return metadata;
}

export function toGguf(metadata: Metadata, tensors: Tensor[]): Buffer {
	const head = [Buffer.from(MAGIC), uint32(VERSION), uint64(tensors.length), uint64(metadata.size)] as Buffer[];
	for (const [key, value] of metadata) head.push(string(key), value);
	const blocks: Buffer[] = [];
	let offset = 0;
	for (const { name, shape, values } of tensors) {
		head.push(string(name), uint32(shape.length), ...shape.map(uint64), uint32(TENSOR_F32), uint64(offset));
		const block = padded(Buffer.from(values.buffer));
		blocks.push(block);
		offset += block.length;
	}
	return Buffer.concat([padded(Buffer.concat(head)), ...blocks]);
}
