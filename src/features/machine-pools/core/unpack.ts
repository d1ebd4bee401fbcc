import { gunzipSync } from 'node:zlib';
import { Unreadable } from '../../../core/fact.ts';

/** For all the gzip in one piece of data together. A Secret holds 1 MiB, and AWS takes 16 KiB of user data. */
const UNPACKED_LIMIT = 4 * 1024 * 1024;

/** Gunzips what is gzipped, and reads the bytes as Latin-1, so that every one of them counts. */
export type Unpack = (data: Buffer) => string;

export function limitedUnpacker(): Unpack {
  let left = UNPACKED_LIMIT;
  return (data) => {
    if (data[0] !== 0x1f || data[1] !== 0x8b) return data.toString('latin1');
    try {
      const unpacked = gunzipSync(data, { maxOutputLength: left });
      left -= unpacked.length;
      return unpacked.toString('latin1');
    } catch (error) {
      const tooLarge = String(error).startsWith('RangeError');
      throw new Unreadable(tooLarge ? 'it unpacks to more than 4 MiB' : 'its gzip data is damaged');
    }
  };
}

/** Bootstrap data with the join token taken out. */
export interface Masked {
  /** Everything that makes the fingerprint. */
  readonly whole: string;
  /** The same by file and section, only to name what changed. */
  readonly parts: readonly (readonly [name: string, content: string])[];
  /** Some of it did not parse, and was taken as plain text. */
  readonly asText?: boolean;
}
