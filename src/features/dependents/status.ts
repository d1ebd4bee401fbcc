import { formatOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { finding } from '../../core/findings.ts';
import { linkedSecrets } from '../../core/links.ts';
import { memo } from '../../core/memo.ts';
import { MANAGED_BY, namespacedName, PULLGUARD, refOf, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { isSource, type Settings } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { restoreRelease } from '../../runtime/installation.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Row, Section } from '../../runtime/report.ts';
import { roleBindings, roles, secrets, serviceAccounts } from '../../runtime/resources.ts';
import { copiesOf, copyAt, isNamespaceGone } from './copies.ts';
import { planCopy, type CopyPlan } from './copy-plan.ts';
import { weCreated, type Copy } from './core/copy.ts';
import { dependentsOf, includesAccount } from './core/entry.ts';
import { deleteCopy, describeProblem, ROLE_LOST } from './core/problems.ts';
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

/** Where the installed release should have a Role, and has none. A user who may not read Roles goes without. */
async function namespacesWithoutRole({ facts, installation }: CommandContext): Promise<ReadonlySet<string>> {
  const without = new Set<string>();
  const named = installation.settings.dependents.flatMap(({ namespaces = [] }) => namespaces);
  for (const resource of named.length > 0 ? [roles, roleBindings] : []) {
    const found = await tryRead(facts.list({ resource, name: PULLGUARD }));
    if (found instanceof Unreadable) break;
    const present = new Set(found.map(({ metadata }) => metadata.namespace));
    for (const namespace of named) if (!present.has(namespace)) without.add(namespace);
  }
  return without;
}

async function tooWide(copy: Copy, { seen, state, problems }: CopyPlan, { settings, facts }: CommandContext) {
  const problem = problems.find(({ trouble }) => trouble === 'too-wide');
  if (!problem || !seen) return [];
  // An adopted secret is someone else's, and is narrowed in place as soon as it can be.
  const mayDelete = weCreated(seen) || state === 'immutable' || state === 'wrong-type';
  // Only the links that come back with the copy.
  const accounts = (await accountsLinking(copy, facts)).filter((name) =>
    includesAccount(copy.dependent.serviceAccounts, name),
  );
  const fixes = mayDelete ? [deleteCopy(settings, copy, accounts)] : [];
  return [finding('dependent-too-wide', `${namespacedName(copy)} ${describeProblem(problem)}`, { fixes })];
}

async function describeCopy(copy: Copy, withoutRole: ReadonlySet<string>, context: CommandContext) {
  const { settings, facts, installation } = context;
  const [name, seen] = [namespacedName(copy), await readCopy(copy, facts)];
  if (!seen && (await isNamespaceGone(copy.namespace, facts))) {
    const note =
      'its namespace is terminating or does not exist; create it, or remove it from the Helm values';
    return { name, state: 'no-namespace', notes: [note], findings: [], wouldChange: [] };
  }
  const plan = await planCopy(copy, seen, dependentsOf(settings), facts);
  const unlinked = plan.links.flatMap(({ linked, account }) =>
    linked ? namespacedName(account.metadata) : [],
  );
  const notes = plan.problems.filter(({ trouble }) => trouble !== 'too-wide').map(describeProblem);
  if (plan.stamp) {
    notes.unshift('it holds a change of the source that is not stored; look again in a few seconds');
  }
  if (seen) notes.push(...unlinked.map((account) => `not linked to ServiceAccount ${account}`));
  const lostRole = () => finding('dependent-failed', ROLE_LOST, { fixes: [restoreRelease(installation)] });
  const findings = [
    ...(withoutRole.has(copy.namespace) ? [lostRole()] : []),
    ...(await tooWide(copy, plan, context)),
    ...(await missingTargets(copy, settings, facts)).map((target) => target.finding),
  ];
  const wouldChange = unlinked.map((account) => `link ${copy.name} to ServiceAccount ${account}`);
  if (plan.action) wouldChange.unshift(`${seen ? 'rewrite' : 'create'} secret ${name}`);
  return { name, state: plan.stamp ? 'rotating' : (plan.state ?? 'unknown'), notes, findings, wouldChange };
}

function rowOf({ name, state, notes, findings }: Awaited<ReturnType<typeof describeCopy>>): Row {
  const row = { state, name, detail: notes.join('; '), findings };
  // One look cannot tell a write that is on its way from one that was lost.
  if (state === 'rotating') return { ...row, health: 'unknown' };
  if (state !== 'fresh' && state !== 'no-namespace') return { ...row, health: 'failing' };
  return { ...row, health: notes.length + findings.length > 0 ? 'note' : 'ok' };
}

export const dependentsStatus: Section = {
  title: 'Dependents',
  async read(context) {
    const { settings, facts } = context;
    const dependents = dependentsOf(settings);
    if (dependents.length === 0) return { rows: [] };
    // One request for all of our own copies, which the reads below then find answered.
    const listing = tryRead(facts.list(OUR_SECRETS));
    const linksWidely = dependents.some((each) => each.namespaceSelector && each.serviceAccounts.length > 0);
    const accounts = linksWidely ? tryRead(facts.list({ resource: serviceAccounts })) : undefined;
    const [withoutRole] = await Promise.all([namespacesWithoutRole(context), listing, accounts]);
    const copies = await Promise.all(dependents.map((dependent) => copiesOf(dependent, facts)));
    const found = await mapLimited(copies.flat(), (copy) => describeCopy(copy, withoutRole, context));
    const json = { dependents: found.map((copy) => ({ ...copy, wouldChange: undefined })) };
    return { rows: found.map(rowOf), json, wouldChange: found.flatMap(({ wouldChange }) => wouldChange) };
  },
};

async function describeLeftBehind(
  secret: Secret,
  { settings, facts, installation }: CommandContext,
): Promise<Row> {
  const ref = refOf(secret);
  const row = { health: 'note', state: 'unkept', name: namespacedName(ref) } as const;
  // The Machine API's copy is the only one of another type, and hosts cannot boot without it.
  // After an uninstall, no values say that a copy is unwanted.
  if (!formatOf(secret) || installation.state === 'absent') {
    return { ...row, detail: 'pullguard no longer keeps it' };
  }
  const detail = 'no dependent asks for it, so whatever it holds is more than the values allow';
  return { ...row, detail, fix: deleteCopy(settings, ref, await accountsLinking(ref, facts)) };
}

/** An adopted secret is never deleted, so it outlasts its namespace's label. Only its managed fields show that we wrote it. */
async function adoptedAndLeft({ settings, facts }: CommandContext): Promise<Row[]> {
  const dependents = dependentsOf(settings);
  const names = new Set(
    dependents.flatMap(({ name, adopt, namespaceSelector }) => (adopt && namespaceSelector ? name : [])),
  );
  const found = await Promise.all([...names].map((name) => facts.list({ resource: secrets, name })));
  const written = found
    .flat()
    .filter(
      (secret) =>
        !weCreated(secret) && secret.metadata.managedFields?.some(({ manager }) => manager === PULLGUARD),
    );
  const detail =
    'it was adopted, and its namespace no longer matches. It keeps the credentials that it was last given';
  const rows = await mapLimited(written, async (secret): Promise<Row[]> =>
    (await copyAt(refOf(secret), dependents, facts))
      ? []
      : [{ health: 'note', state: 'unkept', name: namespacedName(secret.metadata), detail }],
  );
  return rows.flat();
}

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export const leftBehindStatus: Section = {
  title: 'Left behind',
  async read(context) {
    const { settings, facts, installation } = context;
    // The fix deletes, so no copy is listed that the installed values keep, or may.
    const ours =
      installation.notChecked.length > 0
        ? []
        : (await facts.list(OUR_SECRETS)).filter((each) => weCreated(each) && !isSource(each, settings));
    const described = await mapLimited(ours, async (secret) => {
      const isKeptBy = (values: Settings) => copyAt(refOf(secret), dependentsOf(values), facts);
      if (await isKeptBy(settings)) return [];
      const isLive = installation.state !== 'absent' && (await isKeptBy(installation.settings));
      return isLive
        ? `stop keeping secret ${namespacedName(secret.metadata)}`
        : describeLeftBehind(secret, context);
    });
    const rows = [
      ...described.flat().filter((each) => typeof each !== 'string'),
      ...(await adoptedAndLeft(context)),
    ];
    const wouldChange = described.filter((each) => typeof each === 'string');
    return { rows, json: { leftBehind: rows.map(({ name }) => name) }, wouldChange };
  },
};
