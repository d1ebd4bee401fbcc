/** Each place and credential that a pod's image would be pulled with, and what is wrong with it. */
import { isAnonymous, pullAccess, works, type Endpoint } from '../../core/coverage/coverage.ts';
import type { CredentialSource } from '../../core/coverage/credential-source.ts';
import { entryFor } from '../../core/credentials/auth-file.ts';
import { describeExpiry, expiryOf } from '../../core/credentials/expiry.ts';
import { isShowable } from '../../core/credentials/keys.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { finding, notChecked, type Finding } from '../../core/findings.ts';
import { hostOf, type Image } from '../../core/images.ts';
import { namespacedName } from '../../core/names.ts';
import { succeeded, type VerifyingContext } from '../verify/verifier.ts';
import { lookUpOnOpenShift, type Step } from './explain.ts';
import { keyOf, nearMissesIn, offersIn, type Offer } from './kubelet.ts';
import { fixFor, type PodSecrets } from './pod-secrets.ts';

export interface Try extends Step {
  readonly offer?: Offer;
}

const tryOf = (repository: string, offer: Offer): Try => ({
  repository,
  isMirror: false,
  state: offer.isExpired ? 'expired' : 'credential',
  winner: keyOf(offer),
  shadowed: [],
  nearMisses: [],
  offer,
});

/** On OpenShift the mirrors come first, with only the global secret. A pod's secrets go to the image's own registry. */
export async function readTries(image: Image, { own }: PodSecrets, context: VerifyingContext) {
  const { repository } = image;
  const node = context.settings.openshift
    ? await tryRead(lookUpOnOpenShift(image, undefined, context))
    : undefined;
  const { sources = [], endpoints, notes = [] } = node instanceof Unreadable ? {} : (node ?? {});
  const ofNode = ({
    explanation,
    key,
    credential,
    ...endpoint
  }: NonNullable<typeof endpoints>[number]): Try => {
    const [source] = sources;
    const offer =
      source && key && credential
        ? { source, key, credential, isExpired: endpoint.state === 'expired' }
        : undefined;
    return { ...endpoint, ...explanation, offer };
  };
  const direct = endpoints?.find(({ isMirror }) => !isMirror);
  const offered = offersIn([...own, ...sources], repository).map((offer) => tryOf(repository, offer));
  const anonymous: Try = {
    repository,
    isMirror: false,
    state: isAnonymous(repository, context.settings.anonymousRegistries) ? 'anonymous' : 'none',
    shadowed: [],
    nearMisses: nearMissesIn([...own, ...sources], repository),
  };
  // Offered nothing, CRI-O looks in the global secret by its own rules.
  const atSource = offered.length > 0 ? offered : [direct && works(direct) ? ofNode(direct) : anonymous];
  const mirrors = endpoints?.filter(({ isMirror }) => isMirror).map(ofNode) ?? [];
  return {
    tries: [...mirrors, ...(endpoints && !direct ? [] : atSource)],
    notes,
    global: sources[0],
    unseen: node instanceof Unreadable ? [notChecked('the global pull secret and the mirrors', node)] : [],
  };
}

/** In the kubelet's order, and no further than it would go. */
export async function verify(
  tries: readonly Try[],
  image: Image,
  { verifier }: VerifyingContext,
): Promise<Try[]> {
  const asked: Try[] = [];
  for (const each of tries) {
    const { repository, isMirror, offer, state } = each;
    const isDone =
      !verifier || state === 'built in' || asked.some(({ verified }) => verified && succeeded(verified));
    const sources: CredentialSource[] = offer
      ? [{ ...offer.source, entries: new Map([[repository, entryFor(offer.credential)]]) }]
      : [];
    const endpoint: Endpoint = { repository, isMirror, credential: offer?.credential, state };
    const attempt =
      isDone || state === 'expired'
        ? undefined
        : await verifier.attempt({ role: 'platform', image, access: pullAccess(image), sources }, endpoint);
    asked.push({ ...each, verified: attempt?.verification });
  }
  return asked;
}

export async function faultOf(
  { offer, verified, repository }: Try,
  context: VerifyingContext,
): Promise<Finding[]> {
  if (verified?.verdict === 'missing') {
    const fixes = ["correct the image's name or tag, or push it there"];
    return [
      finding('image-not-found', `${repository} does not have the image`, { registry: repository, fixes }),
    ];
  }
  if (!offer || !(offer.isExpired || verified?.verdict === 'refused')) return [];
  const { key: registry, secret } = keyOf(offer);
  const details = {
    secret,
    registry,
    // Nobody can log in to a wildcard.
    fixes: isShowable(offer.key)
      ? [await fixFor(offer.source, offer.key.includes('*') ? repository : offer.key, context)]
      : [],
  };
  return offer.isExpired
    ? [
        finding(
          'token-expired',
          describeExpiry(registry, secret, expiryOf(offer.credential) ?? 0, Date.now()),
          details,
        ),
      ]
    : [
        finding(
          'credential-refused',
          `the registry refuses the credential for ${registry} in secret ${secret}: ${verified?.reason ?? ''}`,
          details,
        ),
      ];
}

export async function mirrorWithoutCredential(
  tries: readonly Try[],
  global: CredentialSource | undefined,
  context: VerifyingContext,
): Promise<Finding[]> {
  const registry = tries.find(({ isMirror }) => isMirror)?.repository;
  if (!global || registry === undefined) return [];
  const secret = namespacedName(global.ref);
  const message = `secret ${secret} has no credential for the mirror ${registry}, and a pod's own secrets are never sent to a mirror`;
  return [
    finding('mirror-credential-missing', message, {
      secret,
      registry,
      fixes: [await fixFor(global, hostOf(registry), context)],
    }),
  ];
}

export const mayWork = (each: Try) => (each.verified ? each.verified.verdict !== 'refused' : works(each));
