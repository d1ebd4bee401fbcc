/** Who keeps a secret that holds an old credential, and so what is to be done about it. */
import { entriesOf, formatOf, sameCredential, type Entries } from '../../core/credentials/auth-file.ts';
import { isShowable, showKey } from '../../core/credentials/keys.ts';
import { lookUp, normaliseKey } from '../../core/credentials/lookup.ts';
import {
  MACHINE_API_COPY,
  MCO_NAMESPACE,
  namespacedName,
  NODE_PULL_SECRET,
  refOf,
  sameRef,
} from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import type { Installation } from '../../runtime/installation.ts';
import { secrets } from '../../runtime/resources.ts';
import { copyAt } from '../dependents/copies.ts';
import { weCreated } from '../dependents/core/copy.ts';
import { dependentsOf } from '../dependents/core/entry.ts';
import { heldIn, type OldCredential } from '../search/old-credentials.ts';
import type { Holder, TraceContext } from './holder.ts';

type Advice = Pick<Holder, 'health' | 'state' | 'fix' | 'adopt'>;

/** The operators that keep their own copies of the global pull secret fresh, by the copy's `namespace/name`. */
const OPERATORS: [RegExp, string][] = [
  [/^openshift-machine-config-operator\/global-pull-secret-copy$/, 'the Machine Config Operator'],
  [/^openshift-image-registry\/installation-pull-secrets$/, 'the image registry operator'],
  [/^openshift-(operator-controller|catalogd)\//, 'OLM'],
  [/-merged-pull-secret$/, 'Hive'],
];

/** ACM owns this one, and never refreshes it. */
const UNKEPT = 'multiclusterhub-operator-pull-secret';

const keysHolding = (entries: Entries, held: readonly OldCredential[]) =>
  [...entries].filter((entry) => heldIn(new Map([entry]), held).length > 0).map(([key]) => key);

/** An adopted secret is rewritten whole, so the entry is offered only if the source can supply every key. */
function adoption(
  secret: Secret,
  source: Entries,
  held: readonly OldCredential[],
): Pick<Holder, 'fix' | 'adopt'> {
  const { namespace = '', name } = secret.metadata;
  const [entries, format] = [entriesOf(secret), formatOf(secret)];
  if (!format || entries.size === 0) {
    return {
      fix: 'put the new credential in it, or delete it. pullguard keeps only secrets of a Docker type',
    };
  }

  const keys = [...entries.keys()];
  const supplied = keys.filter(
    (key) => isShowable(key) && !key.includes('*') && lookUp(source, normaliseKey(key)) !== undefined,
  );
  if (supplied.length === 0) {
    return { fix: 'the source has nothing for its registries: put a new credential in it, or delete it' };
  }
  const registries = [...new Set(supplied.map((key) => normaliseKey(key).replace(/\/$/, '')))];
  const adopt = {
    name,
    namespaces: [namespace],
    registries,
    ...(format === 'dockercfg' && { format }),
    adopt: true,
  };
  const old = keysHolding(entries, held);
  const isInSource = (key: string) =>
    sameCredential(entries.get(key)?.credential, lookUp(source, normaliseKey(key))?.entry.credential);
  const own = keys.filter((key) => !old.includes(key) && !isInSource(key)).map(showKey);
  const first =
    own.length > 0
      ? `move its own credentials for ${someOf(own, 3)} to a secret that the entry names in mergeWith, and `
      : '';
  const immutable = secret.immutable ? ', and delete the immutable secret' : '';
  return {
    adopt,
    fix: `${first}add this to the Helm value dependents${immutable}: ${JSON.stringify(adopt)}`,
  };
}

async function isOurs(secret: Secret, context: TraceContext): Promise<boolean> {
  const { settings, facts, installation, notChecked } = context;
  if (installation.state === 'absent') return false;
  if (sameRef(secret.metadata, { namespace: MCO_NAMESPACE, name: NODE_PULL_SECRET })) return true;
  // Its entry may be one that this release cannot read.
  if (notChecked.length > 0 && weCreated(secret)) return true;
  const copy = await copyAt(refOf(secret), dependentsOf(settings), facts);
  return copy !== undefined && (copy.dependent.adopt || weCreated(secret));
}

function adviceForOurs({ whyIdle }: Installation): string {
  if (whyIdle) return `pullguard ${whyIdle}, so it stays as it is until pullguard runs again`;
  return 'it follows within seconds. If it does not, "pullguard status" says why, or a secret that it is made from is listed here';
}

export async function adviceFor(
  secret: Secret,
  held: readonly OldCredential[],
  context: TraceContext,
): Promise<Advice> {
  const { source, settings, facts, installation } = context;
  const { metadata } = secret;
  const holding = (state: string, fix: string): Advice => ({ health: 'failing', state, fix });
  if (sameRef(metadata, source)) {
    const keys = keysHolding(entriesOf(secret), held).map(showKey);
    const fix = keys.length > 0 ? `rotate or remove ${someOf(keys, 5)} too` : 'remove its stray data keys';
    return holding('the source', fix);
  }
  if (await isOurs(secret, context)) return holding('ours', adviceForOurs(installation));
  if (sameRef(metadata, MACHINE_API_COPY)) {
    const why = 'The Cluster Baremetal Operator may take hours, and before 4.14 never does';
    return holding('operator', `install pullguard, which keeps it. ${why}`);
  }
  const [, operator] = OPERATORS.find(([pattern]) => pattern.test(namespacedName(metadata))) ?? [];
  if (operator) return holding('operator', `wait for ${operator} to refresh it`);
  if (secret.type === 'helm.sh/release.v1') {
    const fix = 'nothing pulls with an old Helm revision, but do not roll back to it';
    if (metadata.labels?.status === 'superseded') return { health: 'note', state: 'history', fix };
    return holding('Helm', 'upgrade the release with the new credential in its values');
  }
  const [owner] = metadata.name === UNKEPT ? [] : (metadata.ownerReferences ?? []);
  if (owner) {
    const fix = `it belongs to ${owner.kind} ${owner.name}: change the credential where that takes it from`;
    return holding('operator', fix);
  }
  if (settings.dependents.some(({ mergeWith }) => mergeWith.some((ref) => sameRef(metadata, ref)))) {
    const fix = 'a dependent merges with it: put the new credential in it, or remove that entry';
    return holding('hand-made', fix);
  }
  const stored = entriesOf(await facts.get(secrets, source));
  return { health: 'failing', state: 'hand-made', ...adoption(secret, stored, held) };
}
