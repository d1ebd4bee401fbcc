/** What to do for an image that a pod has no working credential for. */
import { isManaged, type CredentialSource } from '../../core/coverage/credential-source.ts';
import { formatOf } from '../../core/credentials/auth-file.ts';
import { pathOfKey } from '../../core/credentials/kubelet-lookup.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { createSecret } from '../../core/fixes/commands.ts';
import { hostOf, type Image } from '../../core/images.ts';
import { linkedSecrets } from '../../core/links.ts';
import type { Pod } from '../../core/objects.ts';
import { accountOf, listsOwnSecrets, pullSecretsOf, recreatePod } from '../../core/pods.ts';
import { clientFor } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { nearMissesIn, offersIn } from './kubelet.ts';
import { fixFor, type PodSecrets } from './pod-secrets.ts';

export interface Remedy {
  readonly findings: readonly Finding[];
  /** A pod's list of pull secrets cannot be changed. Their content is read again at each try. */
  readonly recreate: boolean;
}

const inTemplate = (name: string) =>
  `add ${name} to the imagePullSecrets in the pod's manifest or template, and apply that`;

/** The namespace has a secret that would serve. */
function notListed(
  pod: Pod,
  { account }: PodSecrets,
  name: string,
  registry: string,
  client: string,
): Finding {
  const { namespace, name: accountName } = accountOf(pod);
  const secret = `${namespace}/${name}`;
  const found = (why: string, fix: string) =>
    finding('pod-secret-not-listed', `secret ${secret} has a credential for ${registry}, but ${why}`, {
      secret,
      registry,
      fixes: [fix],
    });
  if (!linkedSecrets(account).includes(name)) {
    return found(
      `neither the pod nor ServiceAccount ${accountName} lists it`,
      `if it is meant for this pod, ${inTemplate(name)}`,
    );
  }
  if (listsOwnSecrets(pod, account)) {
    return found(
      `the pod lists pull secrets of its own, so it got none from ServiceAccount ${accountName}`,
      inTemplate(name),
    );
  }
  const unless = pullSecretsOf(pod).length > 0 ? ', or lists pull secrets of its own' : '';
  return found(
    `the pod was made before ServiceAccount ${accountName} linked it${unless}`,
    recreatePod(pod, client),
  );
}

/** For an image that no entry of the pod's secrets matches. */
export async function remedyFor(
  pod: Pod,
  image: Image,
  secrets: PodSecrets,
  context: CommandContext,
): Promise<Remedy> {
  const { own, others, account } = secrets;
  const { repository } = image;
  const registry = hostOf(repository);
  const client = clientFor(context.settings);
  const spare = offersIn(others, repository).find(({ isExpired }) => !isExpired)?.source.ref.name;
  const unlisted =
    spare === undefined
      ? undefined
      : { findings: [notListed(pod, secrets, spare, registry, client)], recreate: true };
  if (unlisted && linkedSecrets(account).includes(spare ?? '')) return unlisted;
  // Their own findings say what to do.
  if (own.some(({ state }) => state !== 'readable')) {
    // Only an Opaque secret is made again with the right type. For any other, the pod has to name another.
    const mustNameAnother = ({ secret }: CredentialSource) =>
      secret && !formatOf(secret) && (secret.type ?? 'Opaque') !== 'Opaque';
    return { findings: [], recreate: own.some(mustNameAnother) };
  }

  const near = own.find((source) => nearMissesIn([source], repository).length > 0);
  if (unlisted && !near) return unlisted;
  // OpenShift makes and refreshes an account's own.
  const target = near ?? own.find(({ secret }) => !isManaged(secret));
  const message = `the pod has no credential for ${repository}`;
  const open = 'if the image is public, check its name, its tag and the network';
  if (target) {
    // A key for all of the host would be tried for the secret's other images too.
    const key = near && [...near.entries.keys()].some((each) => pathOfKey(each)) ? repository : registry;
    const fixes = [await fixFor(target, key, context), open];
    return { findings: [finding('pod-credential-missing', message, { registry, fixes })], recreate: false };
  }
  const name =
    ['regcred', `regcred-${pod.metadata.name}`.slice(0, 253)].find(
      (each) => !others.some(({ ref }) => ref.name === each),
    ) ?? '';
  const fixes = [createSecret({ namespace: accountOf(pod).namespace, name }, registry), open];
  return {
    findings: [
      { ...finding('pod-credential-missing', message, { registry, fixes }), afterFix: inTemplate(name) },
    ],
    recreate: true,
  };
}
