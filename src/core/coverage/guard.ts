/** An update to a secret must not take away coverage that is in use. */
import { dataKeyOf, entriesOf } from '../credentials/auth-file.ts';
import { expiryOf } from '../credentials/token-expiry.ts';
import { asWarning, denies, distinct, finding, isAmong, type Code, type Finding } from '../findings.ts';
import { overrideWithContent } from '../fixes.ts';
import { groupBy } from '../group-by.ts';
import { namespacedName, type Ref } from '../names.ts';
import type { Secret } from '../objects.ts';
import { sh } from '../text.ts';
import { describeGap } from './coverage.ts';
import type { ImageRequirement, Judgement } from './requirement.ts';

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

/** Takes the uses of one repository. */
function lossOf(uses: readonly [ImageRequirement, ...ImageRequirement[]], ref: Ref, proposed: Secret): Finding[] {
  const { image, coverage, required } = uses.find((use) => use.required) ?? uses[0];
  if (!coverage) return [];
  const gap = coverage.endpoints.some(({ state }) => state === 'expired')
    ? `only an expired token for ${image.repository}`
    : describeGap(entriesOf(proposed), coverage);
  const users = uses.map(({ purpose }) => purpose).join(', ');
  const registry = coverage.endpoints[0]?.repository ?? image.repository;
  const lost = finding('coverage-lost', `secret ${namespacedName(ref)} would have ${gap} (in use by ${users})`, {
    field: `data[${dataKeyOf(proposed)}]`,
    secret: namespacedName(ref),
    registry: image.repository,
    fixes: [
      `keep the old entry, or add one to your file: ` + sh`podman login --authfile auth.json ${registry}`,
    ],
  });
  return [required ? lost : asWarning(lost)];
}

const waysOut = (ref: Ref, proposed: Secret): string[] => [
  'if you are moving to a mirror, apply the mirror sets first',
  'if the registry needs no credential, list it in the Helm value anonymousRegistries',
  `to revoke in an emergency, with the new content in auth.json: ${overrideWithContent(ref, dataKeyOf(proposed))}`,
];

const WORTH_TELLING: Code[] = ['node-credential-conflict', 'token-expires-soon', 'upgrade-breaks-node-pull'];

/** Beside losses, a doubt is worth a warning, and so are a few problems if the old content did not have them. */
function newWarnings(before: readonly Finding[], after: readonly Finding[]): Finding[] {
  const existed = isAmong(before);
  const told = after.filter(
    (found) => found.code === 'not-checked' || (WORTH_TELLING.includes(found.code) && !existed(found)),
  );
  return distinct(told.map(asWarning));
}

/** Takes the same uses, judged with the stored secret and with the proposed one. */
export function guardCoverage(before: Judgement, after: Judgement, ref: Ref, proposed: Secret): Finding[] {
  const covered = new Set(before.requirements.filter(({ coverage }) => coverage?.covered).map(identity));
  const lost = after.requirements.filter((use) => covered.has(identity(use)) && use.coverage?.covered === false);
  const losses = [...groupBy(lost, ({ image }) => image.repository).values()].flatMap((uses) =>
    lossOf(uses, ref, proposed),
  );
  const last = losses.findLast(denies);

  return [
    ...losses.map((loss) =>
      loss === last ? { ...loss, fixes: [...(loss.fixes ?? []), ...waysOut(ref, proposed)] } : loss,
    ),
    ...newWarnings(before.findings, after.findings),
  ];
}
