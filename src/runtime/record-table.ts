/**
 * A record for each of many objects, in one key of `pullguard-state`, where no export, rollback or GitOps tool
 * rewrites it. The table is gzipped to fit a Secret's 1 MiB, and changes that arrive together share one write.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { Type, type Static, type TSchema } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { sameRecord } from '../core/claims.ts';
import { factOr, tryParse } from '../core/fact.ts';
import { memo } from '../core/memo.ts';
import { StoredRecord } from '../core/stored-record.ts';
import { ApiError, failedWith, type Cluster } from './cluster.ts';
import type { Facts } from './facts.ts';
import { secrets } from './resources.ts';
import type { Runtime } from './runtime.ts';
import { keepRecord, readState, type State } from './state.ts';

const BATCH_MS = 10;
const ATTEMPTS = 10;
/** No one table may crowd the others out of the Secret: 700 KiB, in base64. */
const LONGEST = (700 * 1024 * 4) / 3;

export type Records<T> = ReadonlyMap<string, T>;

interface RecordChange<T> {
  readonly key: string;
  /** The record that the change was planned from. Undefined stands for none, here and in `to`. */
  readonly from: T | undefined;
  readonly to: T | undefined;
  /** For a change that also depends on other records. */
  readonly onlyIf?: (records: Records<T>) => boolean;
}

interface Waiting<T> {
  /** Returns why it made no change, if it made none. */
  readonly edit: (records: Map<string, T>) => ApiError | undefined;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

const tableOf = <P extends TSchema>(key: string, pair: P) =>
  new StoredRecord(key, Type.Object({ version: Type.Literal(1), records: Type.Array(pair) }), 'gzip');

export class RecordTable<S extends TSchema, T extends object = Static<S> & object> {
  readonly #batches = memo<Cluster, { waiting: Waiting<T>[]; writing: boolean }>(() => ({
    waiting: [],
    writing: false,
  }));
  readonly #index = memo((records: [string, T][]): Records<T> => new Map(records));
  readonly #pair;
  readonly #stored;

  constructor(key: string, schema: S) {
    this.#pair = Type.Unsafe<[string, T]>(Type.Tuple([Type.String(), schema]));
    this.#stored = tableOf(key, this.#pair);
  }

  /** Repairs the table if it is damaged: with the records that are still whole, and else with `published`. */
  keep(runtime: Runtime, published?: (facts: Facts) => Promise<[string, T][]>): void {
    keepRecord(runtime, this.#stored, async (facts, secret) => {
      const remains = tryParse(() => tableOf(this.#stored.key, Type.Unknown()).in(secret)?.records);
      const pairs: readonly unknown[] = factOr(remains, []) ?? [];
      const whole = pairs.filter((pair): pair is [string, T] => Check(this.#pair, pair));
      return {
        version: 1 as const,
        records: [...new Map([...((await published?.(facts)) ?? []), ...whole])],
      };
    });
  }

  /** Throws UnreadableRecord. */
  in({ secret }: State): Records<T> {
    const table = this.#stored.in(secret);
    return table ? this.#index(table.records) : new Map();
  }

  /** Fails with 409 unless the stored record is still `from`. So a change to the same record confirms it. */
  update(runtime: Runtime, { key, from, to, onlyIf }: RecordChange<T>): Promise<void> {
    return this.edit(runtime, (records) => {
      if (!sameRecord(records.get(key), from) || onlyIf?.(records) === false) {
        return new ApiError(`the record of ${key} has changed`, 409);
      }
      if (!to) records.delete(key);
      else if (!sameRecord(from, to)) records.set(key, to);
      return undefined;
    });
  }

  /** `edit` is given the stored records, and again if they have changed before they could be written. */
  edit(runtime: Runtime, edit: Waiting<T>['edit']): Promise<void> {
    return new Promise((resolve, reject) => {
      const batch = this.#batches(runtime.cluster);
      batch.waiting.push({ edit, resolve, reject });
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
    const stored = this.in(state);
    const records = new Map(stored);
    const refusals = changes.map(({ edit }) => edit(records));
    if (
      records.size !== stored.size ||
      records.entries().some(([key, record]) => stored.get(key) !== record)
    ) {
      try {
        await cluster.patch(secrets, state.secret, { data: this.#pack(records) });
      } catch (error) {
        if (!failedWith(error, 409) || attempt === ATTEMPTS) throw error;
        // At random, so that the two replicas stop colliding.
        await sleep(Math.random() * BATCH_MS * attempt);
        return this.#write(runtime, changes, attempt + 1);
      }
    }
    for (const [index, { resolve, reject }] of changes.entries()) {
      if (refusals[index]) reject(refusals[index]);
      else resolve();
    }
  }

  #pack(records: Records<T>) {
    const data = this.#stored.asData({ version: 1, records: [...records] });
    if ((data[this.#stored.key]?.length ?? 0) > LONGEST) {
      throw new Error(`pullguard-state has no room for ${records.size} records in ${this.#stored.key}`);
    }
    return data;
  }
}
