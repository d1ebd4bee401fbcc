import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../core/group-by.ts';
import type { Dependent } from '../core/settings.ts';
import { dependentsOf } from '../features/dependents/copies.ts';
import { MACHINE_API_DEPENDENT } from '../features/dependents/core/render.ts';
import { parseValues, VALUES_CONFIG_MAP } from '../input/values.ts';
import { configMaps } from '../runtime/resources.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Log } from './log.ts';

function declaredIn(text: string | undefined): readonly Dependent[] | undefined {
  try {
    return text === undefined ? undefined : parseValues(text, VALUES_CONFIG_MAP.key).dependents;
  } catch {
    // Values from a release that this one cannot read: its replicas take over every dependent.
    return [];
  }
}

const byName = (dependents: readonly Dependent[]) => groupBy(dependents, ({ name }) => name);

function changedNames(ours: readonly Dependent[], stored: readonly Dependent[]): string[] {
  const theirs = byName(stored);
  return [...byName(ours)].flatMap(([name, entries]) =>
    isDeepStrictEqual(entries, theirs.get(name)) ? [] : [name],
  );
}

/**
 * During an upgrade, replicas with old and new values run side by side. They would undo each other's writes,
 * and restart workloads each time. So the old ones let go of every dependent whose entry has changed.
 */
export function watchSuperseded(
  { cluster, namespace, settings }: Runtime,
  log: Log,
  onChange: (kept: readonly Dependent[]) => void,
): void {
  cluster.watch(
    { resource: configMaps, namespace, name: VALUES_CONFIG_MAP.name },
    {
      onChange({ data }, gone) {
        const stored = (gone ? undefined : declaredIn(data?.[VALUES_CONFIG_MAP.key])) ?? settings.dependents;
        const superseded = new Set(changedNames(settings.dependents, stored));
        if (superseded.size > 0) {
          log.warn(
            { dependents: [...superseded] },
            'Leaving these dependents to replicas with the newer values',
          );
        }
        onChange(
          dependentsOf(settings).filter(
            (each) => each === MACHINE_API_DEPENDENT || !superseded.has(each.name),
          ),
        );
      },
    },
  );
}
