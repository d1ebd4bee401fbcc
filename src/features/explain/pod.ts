/** Why a pod can or cannot pull its images, by what its kubelet would try. */
import { conclude, type Conclusion, type Health } from '../../core/answer.ts';
import { isAnonymous, pullAccess, works, type Endpoint } from '../../core/coverage/coverage.ts';
import type { CredentialSource } from '../../core/coverage/credential-source.ts';
import { entryFor } from '../../core/credentials/auth-file.ts';
import { describeExpiry, expiryOf } from '../../core/credentials/expiry.ts';
import { isShowable } from '../../core/credentials/keys.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { asWarning, distinct, finding, isUndecided, notChecked, type Finding } from '../../core/findings.ts';
import { hostOf, parseImage, type Image } from '../../core/images.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import type { Pod } from '../../core/objects.ts';
import { pullsOf, type Pull } from '../../core/pods.ts';
import { shorten } from '../../core/text.ts';
import { pods } from '../../runtime/resources.ts';
import { scrub } from '../search/scrub.ts';
import { succeeded, type VerifyingContext } from '../verify/verifier.ts';
import { lookUpOnOpenShift, type Step } from './explain.ts';
import { keyOf, nearMissesIn, offersIn, type Offer } from './kubelet.ts';
import { remedyFor, type Remedy } from './pod-remedy.ts';
import { fixFor, readPodSecrets, type PodSecrets } from './pod-secrets.ts';

export interface ImageReport extends Pick<Pull, 'containers' | 'message'>, Remedy {
  readonly image: string;
  /** What the kubelet says. */
  readonly state: Pull['state'];
  readonly tries: readonly Step[];
  readonly notes: readonly string[];
  readonly health: Health;
  /** Completes "image X …", unless it is fine. */
  readonly why?: string;
}

interface Try extends Step {
  readonly offer?: Offer;
}

const UNSEEN =
  "pullguard cannot see a node's credential provider, its own auth files and runtime settings, or the images that it has already";

const HEALTH = { pulled: 'ok', failing: 'failing', 'not tried': 'unknown' } as const;

/** The kubelet's message shows that the registry did not ask for a credential. */
const hasOtherCause = ({ message = '' }: Pull) =>
  /not found|manifest unknown|no such host|timeout|connection refused|x509|no match for platform|inspect/i.test(
    message,
  ) && !/\b40[13]\b|authoriz|authenticat|denied/i.test(message);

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
async function readTries(image: Image, { own }: PodSecrets, context: VerifyingContext) {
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
async function verify(tries: readonly Try[], image: Image, { verifier }: VerifyingContext): Promise<Try[]> {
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

async function faultOf({ offer, verified, repository }: Try, context: VerifyingContext): Promise<Finding[]> {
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

async function mirrorWithoutCredential(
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

const mayWork = (each: Try) => (each.verified ? each.verified.verdict !== 'refused' : works(each));

type Verdict = Pick<ImageReport, 'health' | 'why'>;

function judge(pull: Pull, tries: readonly Try[], isBlind: boolean, isStopped: boolean): Verdict {
  if (pull.state === 'pulled') return { health: 'ok' };
  if (isStopped) {
    return { health: 'failing', why: 'is not even tried, since one of its secrets cannot be parsed' };
  }
  if (tries.some(({ verified }) => verified && succeeded(verified))) {
    return pull.state === 'failing'
      ? {
          health: 'unknown',
          why: 'is served to this machine, and the kubelet has not pulled it. If you have just mended it, wait for its next try; otherwise the cause is on the node',
        }
      : { health: 'ok' };
  }
  if (tries.some(({ verified }) => verified?.verdict === 'no verdict')) {
    return { health: 'unknown', why: 'got no verdict from a registry' };
  }
  if (hasOtherCause(pull)) {
    return {
      health: 'failing',
      why: "fails for another cause than a credential, as the kubelet's message says",
    };
  }
  if (tries.some((each) => works(each) && !each.verified)) {
    const why = 'has a credential, and yet the kubelet fails. --verify asks the registry why';
    return pull.state === 'failing' ? { health: 'unknown', why } : { health: 'ok' };
  }
  if (isBlind) return { health: 'unknown', why: 'may have a credential in what could not be read' };
  if (tries.length === 0) return { health: 'failing', why: 'is blocked, and no mirror serves it' };
  if (tries.some(({ verified }) => verified)) {
    return { health: 'failing', why: 'is not served by any registry' };
  }
  if (tries.some(({ offer }) => offer)) return { health: 'failing', why: 'has only an expired token' };
  return pull.state === 'failing'
    ? { health: 'failing', why: 'has no credential' }
    : { health: 'unknown', why: 'has no credential, so it is pulled only if it is public' };
}

async function explainPull(pod: Pod, pull: Pull, context: VerifyingContext): Promise<ImageReport> {
  const { containers, state, reference, isNeverPulled } = pull;
  const image = parseImage(reference);
  const bare = {
    image: shorten(reference, 400),
    containers,
    state,
    tries: [],
    notes: [],
    findings: [],
    recreate: false,
  };
  if (!image) return { ...bare, health: 'failing', why: 'is not the name of an image' };
  if (isNeverPulled) {
    const why = 'is never pulled, since its imagePullPolicy is Never, so the node has to have it';
    return { ...bare, notes: [`it ${why}`], health: HEALTH[state], why };
  }
  const secrets = await readPodSecrets(pod, hostOf(image.repository), context);
  const found = await readTries(image, secrets, context);
  const tries = await verify(found.tries, image, context);
  const ofSecrets = [...secrets.own.flatMap(({ findings }) => findings), ...found.unseen];
  const verdict = judge(
    pull,
    tries,
    ofSecrets.some(isUndecided),
    secrets.own.some(({ stopsAllPulls }) => stopsAllPulls),
  );
  const faults = (await Promise.all(tries.map((each) => faultOf(each, context)))).flat();
  // Where a credential is there and bad, mending it is the fix.
  const lacks =
    verdict.health !== 'ok' && faults.length === 0 && !hasOtherCause(pull) && !tries.some(mayWork);
  const remedy =
    lacks && tries.some(({ isMirror }) => !isMirror)
      ? await remedyFor(pod, image, secrets, context)
      : undefined;
  const ofMirror = lacks ? await mirrorWithoutCredential(tries, found.global, context) : [];
  const findings = distinct([...ofSecrets, ...faults, ...ofMirror, ...(remedy?.findings ?? [])]);
  const quoted = tries.flatMap(({ offer }) => offer?.source.secret ?? []);
  return {
    ...bare,
    ...verdict,
    message: pull.message && shorten(scrub(pull.message, quoted), 600),
    tries: tries.map((each) => ({ ...each, offer: undefined })),
    notes: found.notes,
    findings: verdict.health === 'failing' ? findings : findings.map(asWarning),
    recreate: remedy?.recreate === true,
  };
}

export async function explainPod(
  ref: Ref,
  context: VerifyingContext,
): Promise<{ conclusion: Conclusion; images: ImageReport[]; notes: string[] }> {
  const name = `pod ${namespacedName(ref)}`;
  const pod = await tryRead(context.facts.get(pods, ref));
  if (pod instanceof Unreadable) throw new Error(`cannot read ${name}: ${pod.message}`);
  if (!pod) throw new Error(`there is no ${name}; give its namespace with -n`);
  const images = await Promise.all(pullsOf(pod).map((pull) => explainPull(pod, pull, context)));
  const first = ([{ image, why = '' }]: [ImageReport, ...ImageReport[]]) => `${image} ${why}`;
  const next = images.some(({ recreate }) => recreate)
    ? 'The pod has to be recreated, since its list of pull secrets cannot change.'
    : 'The pod need not be recreated once that is mended: the kubelet tries again within five minutes.';
  const conclusion = conclude(images, {
    no: (failing) => `The pod cannot pull: ${first(failing)}. ${next}`,
    cannotTell: (unknown) => `Cannot tell whether the pod can pull: ${first(unknown)}.`,
    yes: `Each image of the pod has been pulled, or ${context.verifier ? 'is served' : 'has a credential'}.`,
  });
  return { conclusion, images, notes: [UNSEEN] };
}
