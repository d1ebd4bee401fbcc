/** An update to a secret must not take away coverage that is in use. */
import { contentField, dataKeyOf, entriesOf } from '../credentials/auth-file.ts';
import { expiryOf } from '../credentials/expiry.ts';
import { isShowable, showKey } from '../credentials/keys.ts';
import { normaliseKey } from '../credentials/lookup.ts';
import { asWarning, denies, distinct, finding, isAmong, type Code, type Finding } from '../findings.ts';
import { addCredential, mergeInstead, overrideWithContent } from '../fixes/commands.ts';
import type { Fix } from '../fixes/fix.ts';
import { groupBy } from '../group-by.ts';
import { GLOBAL_SECRET, namespacedName, sameRef, type Ref } from '../names.ts';
import type { Secret } from '../objects.ts';
import {
  describeGap,
  keyToMend,
  lacksWorkingMirror,
  mirrorsIn,
  works,
  type Coverage,
  type Endpoint,
} from './coverage.ts';
import { purposesOf, type ImageRequirement, type Judgement } from './requirement.ts';

/** False for the usual rotation, which keeps every key and leaves each with a lasting credential. */
export function mayLoseCoverage(before: Secret, after: Secret): boolean {
  const [old, proposed] = [entriesOf(before), entriesOf(after)];
  return (
    [...old.keys()].some((key) => !proposed.has(key)) ||
    [...proposed].some(([key, { credential }]) =>
      credential
        ? credential.auth !== old.get(key)?.credential?.auth && expiryOf(credential) !== undefined
        : !old.has(key) || old.get(key)?.credential !== undefined,
    )
  );
}

const identity = ({ purpose, image }: ImageRequirement) => `${purpose} ${image.repository}`;

interface Loss {
  readonly requirement: ImageRequirement;
  /** The endpoint that worked before. */
  readonly was: Endpoint;
  /** The endpoints that no longer do: all of them, or all the mirrors. */
  readonly endpoints: readonly Endpoint[];
}

function lossOf(requirement: ImageRequirement, before: Coverage | undefined): Loss | undefined {
  const { coverage } = requirement;
  const was = before?.endpoints.find(works);
  if (!coverage || !was) return undefined;
  if (!coverage.covered) return { requirement, was, endpoints: coverage.endpoints };
  return was.isMirror && lacksWorkingMirror(coverage)
    ? { requirement, was, endpoints: mirrorsIn(coverage) }
    : undefined;
}

/** Takes the same requirements, judged before a change and after it. */
export function lossesBetween(before: Judgement, after: Judgement): Loss[] {
  const old = new Map(before.requirements.map((each) => [identity(each), each.coverage]));
  return after.requirements.flatMap((each) => lossOf(each, old.get(identity(each))) ?? []);
}

/** Takes the losses that one entry of the stored secret served. */
function aboutLosses(losses: readonly [Loss, ...Loss[]], ref: Ref, proposed: Secret): Finding {
  const requirements = losses.map(({ requirement }) => requirement);
  const served = losses.flatMap(({ was, endpoints }) =>
    endpoints.filter(({ repository }) => repository === was.repository),
  );
  const lostKey = losses[0].was.key;
  const scope = lostKey !== undefined && isShowable(lostKey) ? normaliseKey(lostKey) : undefined;
  const key = keyToMend(served, scope);
  const gap = served.some(({ state }) => state === 'expired')
    ? `only an expired token for ${key}`
    : describeGap(entriesOf(proposed), { endpoints: losses.flatMap(({ endpoints }) => endpoints) });
  const despite = requirements.every(({ coverage }) => coverage?.covered)
    ? '; a disconnected cluster cannot use the source in place of its mirror'
    : '';
  const secret = namespacedName(ref);
  const message = `secret ${secret} would have ${gap} (in use by ${purposesOf(requirements)}${despite})`;
  const registry = showKey(key === scope ? (lostKey ?? key) : key);
  const fixes = [addCredential(ref, proposed, key)];
  const lost = finding('coverage-lost', message, { field: contentField(proposed), secret, registry, fixes });
  return requirements.some(({ required }) => required) ? lost : asWarning(lost);
}

const waysOut = (ref: Ref, proposed: Secret): Fix[] => [
  ...(sameRef(ref, GLOBAL_SECRET) ? [mergeInstead(ref)] : []),
  "to move to a mirror, add the mirror's credential, apply the mirror sets, and only then remove this one; to leave a mirror, delete its sets first",
  'if the registry needs no credential, list it in the Helm value anonymousRegistries',
  overrideWithContent(ref, dataKeyOf(proposed)),
];

const WORTH_TELLING: Code[] = ['node-credential-conflict', 'token-expires-soon', 'upgrade-breaks-node-pull'];

/** Beside losses, what could not be read is worth a warning, and so are a few problems if the old content did not have them. */
function newWarnings(before: readonly Finding[], after: readonly Finding[]): Finding[] {
  const existed = isAmong(before);
  const told = after.filter(
    (found) => found.code === 'not-checked' || (WORTH_TELLING.includes(found.code) && !existed(found)),
  );
  return distinct(told.map(asWarning));
}

/** Takes the same requirements, judged with the stored secret and with the proposed one. */
export function guardCoverage(before: Judgement, after: Judgement, ref: Ref, proposed: Secret): Finding[] {
  const byKey = groupBy(lossesBetween(before, after), ({ was }) => was.key ?? was.repository);
  const losses = [...byKey.values()].map((each) => aboutLosses(each, ref, proposed));
  const last = losses.findLast(denies);

  return [
    ...losses.map((loss) =>
      loss === last ? { ...loss, fixes: [...(loss.fixes ?? []), ...waysOut(ref, proposed)] } : loss,
    ),
    ...newWarnings(before.findings, after.findings),
  ];
}
