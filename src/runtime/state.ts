/** The Secret `pullguard-state`: the key of our digests, and what the replicas must remember together. */
import { randomBytes } from 'node:crypto';
import type { Static, TSchema } from '@sinclair/typebox';
import { digesterFor, type Digester } from '../core/digest.ts';
import { tryParse, Unreadable } from '../core/fact.ts';
import { memo, memoOfRecent } from '../core/memo.ts';
import { MANAGED_BY } from '../core/names.ts';
import type { Secret } from '../core/objects.ts';
import { UnreadableRecord, type StoredRecord } from '../core/stored-record.ts';
import { sh } from '../core/text.ts';
import type { CommandContext } from './command.ts';
import type { Facts } from './facts.ts';
import { secrets } from './resources.ts';
import { confirmed, type Runtime } from './runtime.ts';
import type { Task } from './work-queue.ts';

const NAME = 'pullguard-state';

export interface State {
  readonly secret: Secret;
  readonly digest: Digester;
}

const newKey = () => randomBytes(32).toString('base64');

/** One for each key, so that what was digested is remembered while the rest of the Secret changes. */
const digesterOf = memoOfRecent((key) => digesterFor(Buffer.from(key, 'base64')));

const stateIn = memo((secret: Secret): State => ({ secret, digest: digesterOf(secret.data?.key ?? '') }));

const blankState = memo<Facts, State>(() => stateIn({ metadata: { name: NAME }, data: { key: newKey() } }));

/** For the command line, which also reads clusters where pullguard has never run. */
export async function readStateOrBlank({
  facts,
  installation: { namespace },
}: CommandContext): Promise<State> {
  const secret = await facts.get(secrets, { namespace, name: NAME });
  return secret?.data?.key ? stateIn(secret) : blankState(facts);
}

export async function readState(facts: Facts, namespace: string): Promise<State> {
  const secret = await facts.get(secrets, { namespace, name: NAME });
  if (!secret?.data?.key) throw new Unreadable(`secret ${namespace}/${NAME} has no key yet`);
  return stateIn(secret);
}

export function watchState({ cluster, namespace }: Runtime, onChange: (secret: Secret) => void): void {
  cluster.watch({ resource: secrets, namespace, name: NAME }, { onChange, essential: true });
}

/** Helm does not own the Secret, so it outlives an uninstall. If it is deleted, it comes back as it was. */
export function keepState(runtime: Runtime): Task {
  const { cluster, queue, recorderFor, namespace } = runtime;
  const metadata = { namespace, name: NAME, labels: MANAGED_BY };
  let last: Secret['data'];

  const ensure = async () => {
    const read = (facts: Facts) => facts.get(secrets, metadata);
    const secret = await confirmed(cluster, read, (found) => !found?.data?.key);
    if (secret?.data?.key) return undefined;
    const message = last ? 'Restored the digest key' : 'Made the digest key';
    const data = last ?? { key: newKey() };
    await (secret ? cluster.patch(secrets, secret, { data }) : cluster.create(secrets, { metadata, data }));
    recorderFor(secrets, { metadata }).log('key-created', message);
    return undefined;
  };
  queue.add('state', ensure);
  watchState(runtime, ({ data }) => {
    if (data?.key) last = data;
    queue.add('state', ensure, 0);
  });
  return ensure;
}

/**
 * Reports a record that cannot be read. One from a later release is left alone. A damaged one is put back as this
 * replica last saw it, or else as `rebuild` makes it.
 */
export function keepRecord<S extends TSchema>(
  runtime: Runtime,
  record: StoredRecord<S>,
  rebuild?: (facts: Facts, secret: Secret) => Promise<Static<S>>,
): void {
  const { cluster, queue, recorderFor, namespace } = runtime;
  let last: Static<S> | undefined;

  const mend = async () => {
    const facts = cluster.live();
    const { secret } = await readState(facts, namespace);
    const fault = tryParse(() => record.in(secret));
    if (!(fault instanceof UnreadableRecord)) return undefined;
    const [recorder, what] = [recorderFor(secrets, secret), `In ${NAME}, ${fault.message}.`];
    if (fault.isNewer) {
      // Were the key removed, nothing would show that there had been a record to make again.
      const remake = sh`oc -n ${namespace} set data secret/${NAME} ${record.key}=discarded`;
      const advice = `What depends on it waits until that release runs again. To have it made again: ${remake}`;
      recorder.emit('record-unreadable', `${what} ${advice}`);
    } else {
      const outcome = last ? 'Put it back as it last was' : 'Made it again from what the objects show';
      await cluster.patch(secrets, secret, { data: record.asData(last ?? (await rebuild?.(facts, secret))) });
      recorder.emit('record-repaired', `${what} ${outcome}`, secret.metadata.resourceVersion);
    }
    return undefined;
  };
  watchState(runtime, (secret) => {
    const found = tryParse(() => record.in(secret));
    if (found instanceof Unreadable) queue.add(`record ${record.key}`, mend, 0);
    else last = found;
  });
}

export const thawState = (namespace: string): string =>
  `delete it, and a running replica puts it back as it was, but mutable: ${sh`oc -n ${namespace} delete secret ${NAME}`}`;
