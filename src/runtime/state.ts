/** The Secret `pullguard-state`: the key of our digests, and what the replicas must remember together. */
import { randomBytes } from 'node:crypto';
import type { Static, TSchema } from '@sinclair/typebox';
import { digesterFor, type Digester } from '../core/digest.ts';
import { Unreadable } from '../core/fact.ts';
import { fromBase64, parseAs, toBase64 } from '../core/json.ts';
import { memo, memoOfRecent } from '../core/memo.ts';
import { MANAGED_BY } from '../core/names.ts';
import type { Secret } from '../core/objects.ts';
import type { Cluster } from './cluster.ts';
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
export async function readStateOrBlank(facts: Facts, namespace: string): Promise<State> {
  const secret = await facts.get(secrets, { namespace, name: NAME });
  return secret?.data?.key ? stateIn(secret) : blankState(facts);
}

export async function readState(facts: Facts, namespace: string): Promise<State> {
  const secret = await facts.get(secrets, { namespace, name: NAME });
  if (!secret?.data?.key) throw new Unreadable(`secret ${namespace}/${NAME} has no key yet`);
  return stateIn(secret);
}

export const recordIn = <S extends TSchema>(
  { secret }: State,
  name: string,
  schema: S,
): Static<S> | undefined => parseAs(schema, fromBase64(secret.data?.[name] ?? ''));

/** Fails if the state has changed since it was read. */
export const saveRecord = (
  cluster: Cluster,
  { secret }: State,
  name: string,
  record: unknown,
): Promise<void> => cluster.patch(secrets, secret, { data: { [name]: toBase64(JSON.stringify(record)) } });

export function watchState({ cluster, namespace }: Runtime, onChange: (secret: Secret) => void): void {
  cluster.watch({ resource: secrets, namespace, name: NAME }, { onChange, essential: true });
}

/** Helm does not own the Secret, so it outlives an uninstall. If it is deleted, it comes back as it was. */
export function keepState(runtime: Runtime): Task {
  const { cluster, queue, recorder, namespace } = runtime;
  const metadata = { namespace, name: NAME, labels: MANAGED_BY };
  let last: Secret['data'];

  const ensure = async () => {
    const secret = await confirmed(
      cluster,
      (facts) => facts.get(secrets, metadata),
      (found) => !found?.data?.key,
    );
    if (secret?.data?.key) return undefined;
    const message = last ? 'Restored the digest key' : 'Made the digest key';
    const data = last ?? { key: newKey() };
    await (secret ? cluster.patch(secrets, secret, { data }) : cluster.create(secrets, { metadata, data }));
    recorder.log({ action: 'key-created', resource: secrets, object: { metadata }, message });
    return undefined;
  };
  queue.add('state', ensure);
  watchState(runtime, ({ data }) => {
    if (data?.key) last = data;
    queue.add('state', ensure, 0);
  });
  return ensure;
}
