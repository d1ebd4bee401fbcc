/** The pull secrets that a pod has, and those that it might have had. */
import { credentialSourceOf, type CredentialSource } from '../../core/coverage/credential-source.ts';
import { authFileOf, formatOf, FORMATS, Unparseable } from '../../core/credentials/auth-file.ts';
import { isShowable, showKey } from '../../core/credentials/keys.ts';
import { factOr, orNothing, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { finding, notChecked, type Code } from '../../core/findings.ts';
import { addCredential, changeType, editAuthFile } from '../../core/fixes/commands.ts';
import type { Fix } from '../../core/fixes/fix.ts';
import { linkedSecrets } from '../../core/links.ts';
import { namespacedName, refOf, type Ref } from '../../core/names.ts';
import type { Pod, Secret, ServiceAccount } from '../../core/objects.ts';
import { accountOf, pullSecretsOf } from '../../core/pods.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { secrets, serviceAccounts } from '../../runtime/resources.ts';
import { copyAt } from '../dependents/copies.ts';
import { dependentsOf } from '../dependents/core/entry.ts';
import { readKeeper } from '../keepers/keeper.ts';
import { whyMalformed } from '../pull-secret/core/content.ts';

interface PodSecret extends CredentialSource {
  /** The kubelet gives up on every pull of the pod over it. */
  readonly stopsAllPulls?: boolean;
}

export interface PodSecrets {
  readonly own: readonly PodSecret[];
  readonly account?: ServiceAccount;
  /** The namespace's other Docker secrets, first those that the account links. */
  readonly others: readonly CredentialSource[];
}

/** A secret that something keeps is mended at its origin. */
export async function fixFor(
  { ref, secret }: CredentialSource,
  key: string,
  context: CommandContext,
): Promise<Fix> {
  if (await orNothing(copyAt(ref, dependentsOf(context.settings), context.facts))) {
    return `pullguard keeps this secret: give the source a credential for ${key}, and list it in the entry's registries. To see whether the copy follows: pullguard status`;
  }
  const keeper = secret && (await orNothing(readKeeper(secret, context)));
  return keeper ? `${keeper.name} keeps this secret: ${keeper.fix}` : addCredential(ref, secret, key);
}

async function judge(
  ref: Ref,
  secret: Fact<Secret | undefined>,
  registry: string,
  context: CommandContext,
): Promise<PodSecret> {
  const name = namespacedName(ref);
  const empty = { ...credentialSourceOf(ref, undefined), secret: factOr(secret, undefined) };
  if (secret instanceof Unreadable) {
    return { ...empty, state: 'unsure', findings: [notChecked(`secret ${name}`, secret)] };
  }
  const fault = (code: Code, why: string, fix: Fix): PodSecret => ({
    ...empty,
    state: 'broken',
    findings: [finding(code, `secret ${name} ${why}`, { secret: name, fixes: [fix] })],
  });
  if (!secret) return fault('secret-missing', 'does not exist', await fixFor(empty, registry, context));
  const format = formatOf(secret);
  if (!format) {
    const why = `has the type ${secret.type ?? 'Opaque'}, so the kubelet ignores it`;
    return fault('secret-wrong-type', why, changeType(ref, secret, registry));
  }
  const file = authFileOf(secret);
  if (file instanceof Unparseable) {
    const why = `cannot be parsed: ${file.message}`;
    return {
      ...fault('secret-unparseable', why, await fixFor(empty, registry, context)),
      stopsAllPulls: true,
    };
  }
  if (file.wrapped !== (format === 'dockerconfigjson') && file.entries.size > 0) {
    const why = `${file.wrapped ? 'has' : 'lacks'} "auths" around its entries, so the kubelet finds none in a ${FORMATS[format].key}`;
    return fault(
      'secret-unparseable',
      why,
      editAuthFile(ref, secret, { filter: file.wrapped ? '.auths' : '{auths: .}' }),
    );
  }
  for (const [key, entry] of file.entries) {
    const reason = whyMalformed(entry, true);
    if (!reason) continue;
    const why = `stops every pull of the pod, since its entry "${showKey(key)}" ${reason}`;
    const fix = isShowable(key) ? await fixFor(empty, key, context) : 'remove that entry';
    return { ...fault('secret-unparseable', why, fix), stopsAllPulls: true };
  }
  return credentialSourceOf(ref, secret);
}

/** `registry` is what a fix logs in to. */
export async function readPodSecrets(
  pod: Pod,
  registry: string,
  context: CommandContext,
): Promise<PodSecrets> {
  const { facts } = context;
  const { namespace } = accountOf(pod);
  const names = [...new Set(pullSecretsOf(pod))];
  const read = (name: string) => tryRead(facts.get(secrets, { namespace, name }));
  const [own, account, ...listed] = await Promise.all([
    Promise.all(names.map(async (name) => judge({ namespace, name }, await read(name), registry, context))),
    orNothing(facts.get(serviceAccounts, accountOf(pod))),
    ...Object.values(FORMATS).map(({ type }) =>
      orNothing(facts.list({ resource: secrets, namespace, type })),
    ),
  ]);
  const isLinked = ({ metadata }: Secret) => Number(linkedSecrets(account).includes(metadata.name));
  const others = listed
    .flatMap((found) => found ?? [])
    .filter(({ metadata }) => !names.includes(metadata.name))
    .sort((a, b) => isLinked(b) - isLinked(a));
  return { own, account, others: others.map((secret) => credentialSourceOf(refOf(secret), secret)) };
}
