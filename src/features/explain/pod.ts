/** Why a pod can or cannot pull its images, by what its kubelet would try. */
import { conclude, type Conclusion, type Health } from '../../core/answer.ts';
import { works } from '../../core/coverage/coverage.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { asWarning, distinct, isUndecided } from '../../core/findings.ts';
import { hostOf, parseImage } from '../../core/images.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import type { Pod } from '../../core/objects.ts';
import { pullsOf, type Pull } from '../../core/pods.ts';
import { shorten } from '../../core/text.ts';
import { pods } from '../../runtime/resources.ts';
import { scrub } from '../search/scrub.ts';
import { succeeded, type VerifyingContext } from '../verify/verifier.ts';
import type { Step } from './explain.ts';
import { remedyFor, type Remedy } from './pod-remedy.ts';
import { readPodSecrets } from './pod-secrets.ts';
import { faultOf, mayWork, mirrorWithoutCredential, readTries, verify, type Try } from './pod-tries.ts';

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

const UNSEEN =
  "pullguard cannot see a node's credential provider, its own auth files and runtime settings, or the images that it has already";

const HEALTH = { pulled: 'ok', failing: 'failing', 'not tried': 'unknown' } as const;

/** The kubelet's message shows that the registry did not ask for a credential. */
const hasOtherCause = ({ message = '' }: Pull) =>
  /not found|manifest unknown|no such host|timeout|connection refused|x509|no match for platform|inspect/i.test(
    message,
  ) && !/\b40[13]\b|authoriz|authenticat|denied/i.test(message);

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
