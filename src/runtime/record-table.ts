/**
 * A record for each of many objects, in one key of `pullguard-state`, where no export, rollback or GitOps tool
 * rewrites it. The table is gzipped to fit a Secret's 1 MiB, and changes that arrive together share one write.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import { Type, type Static, type TSchema } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { parseAs } from '../core/json.ts';
import { memo } from '../core/memo.ts';
import { sameRecord } from '../core/records.ts';
import { ApiError, failedWith, type Cluster } from './cluster.ts';
import { secrets } from './resources.ts';
import type { Runtime } from './runtime.ts';
import { readState, type State } from './state.ts';

const BATCH_MS = 10;
const ATTEMPTS = 10;
/** No one table may crowd the others out of the Secret. */
const MOST_BYTES = 700 * 1024;

const Stored = Type.Object({ version: Type.Literal(1), records: Type.Array(Type.Unknown()) });

export type Records<T> = ReadonlyMap<string, T>;

export interface RecordChange<T> {
  readonly key: string;
  /** The record that the change was planned from. Undefined stands for none, here and in `to`. */
  readonly from: T | undefined;
  readonly to: T | undefined;
  /** For a change that also depends on other records. */
  readonly onlyIf?: (records: Records<T>) => boolean;
}

interface Waiting<T> extends RecordChange<T> {
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/** A table that cannot be read is empty, which restarts and rolls nothing. */
function unpack(encoded: string): unknown[] {
  try {
    return parseAs(Stored, gunzipSync(Buffer.from(encoded, 'base64')).toString())?.records ?? [];
  } catch {
    return [];
  }
}

export class RecordTable<S extends TSchema, T extends object = Static<S> & object> {
  readonly #batches = memo<Cluster, { waiting: Waiting<T>[]; writing: boolean }>(() => ({
    waiting: [],
    writing: false,
  }));
  /** The Secret changes more often than any one table in it. */
  #last: { encoded: string; records: Records<T> } = { encoded: '', records: new Map() };

  constructor(
    private readonly name: string,
    private readonly schema: S,
  ) {}

  readonly in = memo(({ secret }: State): Records<T> => {
    const encoded = secret.data?.[this.name] ?? '';
    if (encoded !== this.#last.encoded) {
      const pair = Type.Tuple([Type.String(), this.schema]);
      const pairs = unpack(encoded).filter((each): each is [string, T] => Check(pair, each));
      this.#last = { encoded, records: new Map(pairs) };
    }
    return this.#last.records;
  });

  /** Fails with 409 unless the stored record is still `from`. So a change to the same record confirms it. */
  update(runtime: Runtime, change: RecordChange<T>): Promise<void> {
    return new Promise((resolve, reject) => {
      const batch = this.#batches(runtime.cluster);
      batch.waiting.push({ ...change, resolve, reject });
      if (!batch.writing) void this.#writeBatches(runtime);
    });
  }

  async #writeBatches(runtime: Runtime): Promise<void> {
    const batch = this.#batches(runtime.cluster);
    batch.writing = true;
    while (batch.waiting.length > 0) {
      await sleep(BATCH_MS);
      const changes = batch.waiting.splice(0);
      await this.#write(runtime, changes).catch((error: unknown) => {
        for (const { reject } of changes) reject(error);
      });
    }
    batch.writing = false;
  }

  async #write(runtime: Runtime, changes: readonly Waiting<T>[], attempt = 1): Promise<void> {
    const { cluster, namespace } = runtime;
    const state = await readState(cluster.live(), namespace);
    const records = new Map(this.in(state));
    const accepted = new Set<Waiting<T>>();
    for (const change of changes) {
      const { key, from, to, onlyIf } = change;
      if (!sameRecord(records.get(key), from) || onlyIf?.(records) === false) continue;
      accepted.add(change);
      if (to) records.set(key, to);
      else records.delete(key);
    }
    if ([...accepted].some(({ from, to }) => !sameRecord(from, to))) {
      try {
        await cluster.patch(secrets, state.secret, { data: { [this.name]: this.#pack(records) } });
      } catch (error) {
        if (!failedWith(error, 409) || attempt === ATTEMPTS) throw error;
        // At random, so that the two replicas stop colliding.
        await sleep(Math.random() * BATCH_MS * attempt);
        return this.#write(runtime, changes, attempt + 1);
      }
    }
    for (const change of changes) {
      if (accepted.has(change)) change.resolve();
      else change.reject(new ApiError(`the record of ${change.key} has changed`, 409));
    }
  }

  #pack(records: Records<T>): string {
    const packed = gzipSync(JSON.stringify({ version: 1, records: [...records] }));
    if (packed.length > MOST_BYTES) {
      throw new Error(`pullguard-state has no room for ${records.size} records in ${this.name}`);
    }
    const encoded = packed.toString('base64');
    this.#last = { encoded, records };
    return encoded;
  }
}
