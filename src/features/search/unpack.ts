/** Finds compressed data by its first bytes, wherever it stands. */
import { inflateRawSync, inflateSync, zstdDecompressSync, type Zlib } from 'node:zlib';
import { Unreadable } from '../../core/fact.ts';
import { MATCH_COST, MIB, MOST_UNPACKED, UNPACK_COST, type Budget } from './budget.ts';

interface Limit {
  readonly maxOutputLength: number;
}

interface Inflated {
  readonly buffer: Buffer;
  readonly engine: Zlib;
}

interface Packing {
  readonly name: string;
  readonly start: RegExp;
  /** Undefined for a format that we cannot unpack. */
  readonly unpack?: (bytes: Buffer, options: Limit) => Buffer;
  /** Noise may begin like it too, so a failure says nothing. */
  readonly isWeak?: boolean;
}

/** `gunzipSync` would take whatever follows for another member. The size at its end shows that nothing is missing. */
function gunzipMember(bytes: Buffer, options: Limit): Buffer {
  const flags = bytes.readUInt8(3);
  let start = flags & 4 ? 12 + bytes.readUInt16LE(10) : 10;
  // A name and a comment.
  for (const flag of [8, 16]) if (flags & flag) start = bytes.indexOf(0, start) + 1;
  if (flags & 2) start += 2;
  const { buffer, engine } = inflateRawSync(bytes.subarray(start), {
    ...options,
    info: true,
  }) as unknown as Inflated;
  if (bytes.readUInt32LE(start + engine.bytesWritten + 4) !== buffer.length) throw new RangeError();
  return buffer;
}

function unzipEntry(bytes: Buffer, options: Limit): Buffer {
  return inflateRawSync(bytes.subarray(30 + bytes.readUInt16LE(26) + bytes.readUInt16LE(28)), options);
}

/** Noise has every short mark somewhere, so those count only at the start of a value, or of a file in a tar. */
const PACKINGS: readonly Packing[] = [
  {
    name: 'gzip',
    start: /\x1f\x8b\x08[\0-\x1f][^]{4}[\0\x02\x04][\0\x03\x07\n\x0b\x13\xff]/y,
    unpack: gunzipMember,
  },
  { name: 'zlib', start: /(?<=\xff\xff)x[\x01^\x9c\xda]/y, unpack: inflateSync, isWeak: true },
  { name: 'zip', start: /PK\x03\x04[^]\0[^]{2}\x08\0/y, unpack: unzipEntry },
  { name: 'an unusual method of zip', start: /PK\x03\x04[^]\0[^]{2}[^\0\x08]\0/y },
  { name: 'git', start: /PACK\0\0\0\x02/y },
  { name: 'zstd', start: /(?<=\xff\xff|\0\0)\(\xb5\/\xfd/y, unpack: zstdDecompressSync },
  { name: 'xz', start: /\xfd7zXZ\0/y },
  { name: 'bzip2', start: /BZh\d1AY&SY/y },
];
/** The first bytes of each, which are much quicker to look for. */
const MARKS = /\x1f\x8b|x[\x01^\x9c\xda]|PK\x03|PACK\0|\(\xb5|\xfd7|BZh/g;

function unpacked(bytes: Buffer, { name, unpack, isWeak }: Packing, budget: Budget): string {
  if (!unpack) throw new Unreadable(`it has data packed with ${name}, which pullguard cannot unpack`);
  budget.spend(UNPACK_COST);
  try {
    const plain = unpack(bytes, {
      maxOutputLength: budget.unpacked + 1,
    });
    budget.unpacked = Math.max(0, budget.unpacked - plain.length);
    return plain.toString('latin1');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') {
      throw new Unreadable(`it unpacks to more than ${MOST_UNPACKED / MIB} MiB`);
    }
    // It may have failed only at its very end.
    budget.spend(MOST_UNPACKED / 4);
    if (isWeak) return '';
    throw new Unreadable(`it has ${name} data that is damaged or encrypted`);
  }
}

/** Throws Unreadable at what it cannot unpack. */
export function* unpackedIn(text: string, budget: Budget): Generator<string> {
  let bytes: Buffer | undefined;
  for (const match of text.matchAll(MARKS)) {
    budget.spend(MATCH_COST * PACKINGS.length);
    const packing = PACKINGS.find(({ start }) => Object.assign(start, { lastIndex: match.index }).test(text));
    if (packing) {
      yield unpacked((bytes ??= Buffer.from(text, 'latin1')).subarray(match.index), packing, budget);
    }
  }
}
