/** Who put the old content back into the source. */
import { factOr, orNothing, tryParse } from '../../core/fact.ts';
import { namespacedName } from '../../core/names.ts';
import { timeOf, type Secret } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { configMaps } from '../../runtime/resources.ts';
import { HISTORY, HISTORY_CONFIG_MAP } from '../history/history.ts';
import { keeperOf } from '../keepers/core/table.ts';

export async function whoWrote(
  source: Secret,
  { api, installation: { namespace } }: CommandContext,
): Promise<string> {
  const stored = await orNothing(api.live().get(configMaps, { namespace, name: HISTORY_CONFIG_MAP }));
  const entries =
    factOr(
      tryParse(() => HISTORY.in(stored)),
      undefined,
    )?.entries ?? [];
  const user = entries.findLast(({ revision }) => revision === source.metadata.resourceVersion)?.user;
  // The times are whole seconds, and our own write may be of the same one.
  const writes = (source.metadata.managedFields ?? []).toSorted(
    (a, b) => (timeOf(a.time) ?? 0) - (timeOf(b.time) ?? 0),
  );
  const manager = (writes.findLast((write) => write.manager !== 'pullguard-cli') ?? writes.at(-1))?.manager;
  const who = user && manager ? `${user} (with ${manager})` : (user ?? manager ?? 'Someone');
  const keeper = keeperOf(source);
  return `${who} has put it back into secret ${namespacedName(source.metadata)}${keeper ? `; ${keeper.fix}` : ''}`;
}
