/** JSON that the replicas remember together, in one key of a Secret or a ConfigMap. */
import { gunzipSync, gzipSync } from 'node:zlib';
import { Type, type Static, type TSchema } from '@sinclair/typebox';
import { fromBase64, parseAs, toBase64 } from './encoding.ts';
import { orThrow, Unreadable, type Fact } from './fact.ts';
import { memoOfRecent } from './memo.ts';
import type { ConfigMap, Secret } from './objects.ts';

/** A record that is there and cannot be read. It is never taken for an empty one. */
export class UnreadableRecord extends Unreadable {
  constructor(
    key: string,
    readonly isNewer: boolean,
  ) {
    super(`the record ${key} ${isNewer ? 'was written by a later release' : 'is damaged'}`);
  }
}

function gunzip(encoded: string): string {
  try {
    return gunzipSync(Buffer.from(encoded, 'base64')).toString();
  } catch {
    return '';
  }
}

const ENCODINGS = {
  text: { decode: String, encode: String },
  base64: { decode: fromBase64, encode: toBase64 },
  gzip: { decode: gunzip, encode: (json: string) => gzipSync(json).toString('base64') },
};

/** Every record of this release has `version: 1`, or none. */
const Newer = Type.Object({ version: Type.Number({ exclusiveMinimum: 1 }) });

export class StoredRecord<S extends TSchema> {
  constructor(
    readonly key: string,
    private readonly schema: S,
    private readonly encoding: keyof typeof ENCODINGS = 'base64',
  ) {}

  /** The object changes more often than any one record in it. */
  readonly #parse = memoOfRecent((encoded): Fact<Static<S>> => {
    const json = ENCODINGS[this.encoding].decode(encoded);
    return parseAs(this.schema, json) ?? new UnreadableRecord(this.key, parseAs(Newer, json) !== undefined);
  }, 1);

  /** Undefined if there is none yet. Throws UnreadableRecord. */
  in(object: Secret | ConfigMap | undefined): Static<S> | undefined {
    const encoded = object?.data?.[this.key];
    return encoded ? orThrow(this.#parse(encoded)) : undefined;
  }

  /** For the `data` of a patch. Undefined removes the record. */
  asData(record: Static<S> | undefined): Record<string, string | null> {
    return { [this.key]: record ? ENCODINGS[this.encoding].encode(JSON.stringify(record)) : null };
  }
}
