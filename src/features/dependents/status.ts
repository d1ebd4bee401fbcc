import { formatOf } from '../../core/credentials/auth-file.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { linkedSecrets } from '../../core/links.ts';
import { memo } from '../../core/memo.ts';
import { MANAGED_BY, namespacedName, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { tryRead, type Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { secrets, serviceAccounts } from '../../runtime/resources.ts';
import type { Health, StatusContext, StatusRow, StatusSection } from '../../runtime/status.ts';
import { copiesOf, copyAt, isNamespaceGone } from './copies.ts';
import { planCopy, type CopyPlan } from './copy-plan.ts';
import { weCreated, type Copy } from './core/copy.ts';
import { dependentsOf } from './core/entry.ts';
import { deleteCopy, restoreRoles, ROLE_LOST } from './core/fixes.ts';
import { describeProblem } from './core/problems.ts';
import { namespacesWithoutRole } from './lost-roles.ts';
import { missingTargets } from './missing-targets.ts';

const OUR_SECRETS = { resource: secrets, label: Object.entries(MANAGED_BY).flat().join('=') };

const byLabel = memo(
  (listed: readonly Secret[]) => new Map(listed.map((each) => [namespacedName(each.metadata), each])),
);

/** One request serves all of a selector's copies, however many they are. */
const readCopy = async (copy: Copy, facts: Facts) =>
  copy.dependent.namespaceSelector
    ? byLabel(await facts.list({ resource: secrets, name: copy.name })).get(namespacedName(copy))
    : facts.get(secrets, copy);

const accountsLinking = async ({ namespace, name }: Ref, facts: Facts) =>
  (await facts.list({ resource: serviceAccounts, namespace }))
    .filter((account) => linkedSecrets(account).includes(name))
    .map(({ metadata }) => metadata.name);

interface CopyStatus {
  readonly name: string;
  readonly state: string;
  readonly notes: readonly string[];
  /** What there is a fix for. */
  readonly findings: readonly Finding[];
  readonly wouldChange: readonly string[];
}

async function tooWide(copy: Copy, { seen, state, problems }: CopyPlan, { settings, facts }: StatusContext) {
  const problem = problems.find(({ trouble }) => trouble === 'too-wide');
  if (!problem || !seen) return [];
  // An adopted secret is someone else's, and is narrowed in place as soon as it can be.
  const mayDelete = weCreated(seen) || state === 'immutable' || state === 'wrong-type';
  // Only the links that come back with the copy.
  const accounts = (await accountsLinking(copy, facts)).filter((name) =>
    copy.dependent.serviceAccounts.includes(name),
  );
  const fixes = mayDelete ? [deleteCopy(settings, copy, accounts)] : [];
  return [finding('dependent-too-wide', `${namespacedName(copy)} ${describeProblem(problem)}`, { fixes })];
}

async function describeCopy(
  copy: Copy,
  withoutRole: ReadonlySet<string>,
  context: StatusContext,
): Promise<CopyStatus> {
  const { settings, facts } = context;
  const name = namespacedName(copy);
  const seen = await readCopy(copy, facts);
  if (!seen && (await isNamespaceGone(copy.namespace, facts))) {
    const notes = [
      'its namespace is terminating or does not exist; create it, or remove it from the Helm values',
    ];
    return { name, state: 'no-namespace', notes, findings: [], wouldChange: [] };
  }
  const plan = await planCopy(copy, seen, dependentsOf(settings), facts);
  const unlinked = plan.links
    .filter(({ linked }) => linked)
    .map(({ account }) => namespacedName(account.metadata));
  const lostRole = finding('dependent-failed', ROLE_LOST, { fixes: [restoreRoles(context.namespace)] });
  return {
    name,
    state: plan.stamp ? 'rotating' : (plan.state ?? 'unknown'),
    notes: [
      ...(plan.stamp
        ? ['it holds a change of the source that is not stored; look again in a few seconds']
        : []),
      ...plan.problems.filter(({ trouble }) => trouble !== 'too-wide').map(describeProblem),
      ...(seen ? unlinked.map((account) => `not linked to ServiceAccount ${account}`) : []),
    ],
    findings: [
      ...(withoutRole.has(copy.namespace) ? [lostRole] : []),
      ...(await tooWide(copy, plan, context)),
      ...(await missingTargets(copy, settings, facts)).map((target) => target.finding),
    ],
    wouldChange: [
      ...(plan.action ? [`${seen ? 'rewrite' : 'create'} secret ${name}`] : []),
      ...unlinked.map((account) => `link ${copy.name} to ServiceAccount ${account}`),
    ],
  };
}

function healthOf({ state, notes, findings }: CopyStatus): Health {
  // One look cannot tell a write that is on its way from one that was lost.
  if (state === 'rotating') return 'unknown';
  if (state !== 'fresh' && state !== 'no-namespace') return 'failing';
  return notes.length + findings.length > 0 ? 'note' : 'ok';
}

function rowOf(copy: CopyStatus): StatusRow {
  const { name, state, notes, findings } = copy;
  return { health: healthOf(copy), state, name, detail: notes.join('; '), findings };
}

export const dependentsStatus: StatusSection = {
  key: 'dependents',
  title: 'Dependents',
  async read(context) {
    const { settings, facts } = context;
    const dependents = dependentsOf(settings);
    if (dependents.length === 0) return { rows: [], json: [] };
    // One request for all of our own copies, which the reads below then find answered.
    const [withoutRole] = await Promise.all([
      namespacesWithoutRole(context),
      tryRead(facts.list(OUR_SECRETS)),
    ]);
    const copies = await Promise.all(dependents.map((dependent) => copiesOf(dependent, facts)));
    const found = await mapLimited(copies.flat(), (copy) => describeCopy(copy, withoutRole, context));
    return {
      rows: found.map(rowOf),
      json: found.map(({ name, state, notes, findings }) => ({ name, state, notes, findings })),
      wouldChange: found.flatMap(({ wouldChange }) => wouldChange),
    };
  },
};

async function describeLeftBehind(secret: Secret, { settings, facts }: StatusContext): Promise<StatusRow[]> {
  const ref = { namespace: secret.metadata.namespace ?? '', name: secret.metadata.name };
  if (await copyAt(ref, dependentsOf(settings), facts)) return [];
  const row = { health: 'note', state: 'unkept', name: namespacedName(ref) } as const;
  // The Machine API's copy is the only one of another type, and hosts cannot boot without it.
  if (!formatOf(secret)) return [{ ...row, detail: 'pullguard no longer keeps it' }];
  const detail = 'no dependent asks for it, so whatever it holds is more than the values allow';
  return [{ ...row, detail, fix: deleteCopy(settings, ref, await accountsLinking(ref, facts)) }];
}

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export const leftBehindStatus: StatusSection = {
  key: 'leftBehind',
  title: 'Left behind',
  async read(context) {
    const ours = (await context.facts.list(OUR_SECRETS)).filter(weCreated);
    const rows = (await mapLimited(ours, (secret) => describeLeftBehind(secret, context))).flat();
    return { rows, json: rows.map(({ name }) => name) };
  },
};
