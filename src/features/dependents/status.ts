import { memo } from '../../core/memo.ts';
import { MANAGED_BY, namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { tryRead, type Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { secrets } from '../../runtime/resources.ts';
import type { StatusContext, StatusRow, StatusSection } from '../../runtime/status.ts';
import { copiesOf, copyAt, dependentsOf, isNamespaceGone } from './copies.ts';
import { planCopy } from './copy-plan.ts';
import { weCreated, type Copy } from './core/copy.ts';
import { describeProblem } from './core/problems.ts';

const OUR_SECRETS = { resource: secrets, label: Object.entries(MANAGED_BY).flat().join('=') };

const byLabel = memo(
  (listed: readonly Secret[]) => new Map(listed.map((each) => [namespacedName(each.metadata), each])),
);

/** One request serves all of a selector's copies, however many they are. */
const readCopy = async (copy: Copy, facts: Facts) =>
  copy.dependent.namespaceSelector
    ? byLabel(await facts.list({ resource: secrets, name: copy.name })).get(namespacedName(copy))
    : facts.get(secrets, copy);

async function describeCopy(copy: Copy, { settings, facts }: StatusContext) {
  const name = namespacedName(copy);
  const seen = await readCopy(copy, facts);
  if (!seen && (await isNamespaceGone(copy.namespace, facts))) {
    const notes = ['its namespace is terminating or does not exist'];
    return { name, state: 'no-namespace', notes, wouldChange: [] };
  }
  const plan = await planCopy(copy, seen, dependentsOf(settings), facts);
  return {
    name,
    state: plan.waitMs ? 'rotating' : (plan.state ?? 'unknown'),
    notes: plan.problems.map(describeProblem),
    wouldChange: [
      ...(plan.action ? [`${seen ? 'rewrite' : 'create'} secret ${name}`] : []),
      ...plan.links.map(
        ({ account }) => `link ${copy.name} to ServiceAccount ${namespacedName(account.metadata)}`,
      ),
    ],
  };
}

/** A copy in one of these states holds what it should, or has no place to be. */
const SOUND_STATES = ['fresh', 'rotating', 'no-namespace'];

const rowOf = ({ name, state, notes }: { name: string; state: string; notes: string[] }): StatusRow => ({
  health: SOUND_STATES.includes(state) ? (notes.length > 0 ? 'note' : 'ok') : 'failing',
  state,
  name,
  detail: notes.join('; '),
});

export const dependentsStatus: StatusSection = {
  key: 'dependents',
  title: 'Dependents',
  async read(context) {
    const { settings, facts } = context;
    if (!settings.openshift) return { rows: [], json: [] };
    // One request for all of our own copies, which the reads below then find answered.
    await tryRead(facts.list(OUR_SECRETS));
    const copies = await Promise.all(dependentsOf(settings).map((dependent) => copiesOf(dependent, facts)));
    const found = await mapLimited(copies.flat(), (copy) => describeCopy(copy, context));
    return {
      rows: found.map(rowOf),
      json: found.map(({ name, state, notes }) => ({ name, state, notes })),
      wouldChange: found.flatMap(({ wouldChange }) => wouldChange),
    };
  },
};

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export const leftBehindStatus: StatusSection = {
  key: 'leftBehind',
  title: 'Left behind',
  async read({ settings, facts }) {
    if (!settings.openshift) return { rows: [], json: [] };
    const ours = (await facts.list(OUR_SECRETS)).filter(weCreated);
    const isWanted = async ({ metadata: { namespace = '', name } }: Secret) =>
      (await copyAt({ namespace, name }, dependentsOf(settings), facts)) !== undefined;
    const wanted = await mapLimited(ours, isWanted);
    const names = ours.filter((_, index) => !wanted[index]).map(({ metadata }) => namespacedName(metadata));
    const detail = 'a copy that no dependent asks for; delete it';
    return { rows: names.map((name) => ({ health: 'note', state: 'unkept', name, detail })), json: names };
  },
};
