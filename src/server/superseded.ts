import { isDeepStrictEqual } from 'node:util';
import type { Dependent } from '../core/settings.ts';
import type { Runtime } from '../engine/runtime.ts';
import { parseValues, VALUES_CONFIG_MAP } from '../input/values.ts';
import { configMaps } from '../ports/resources.ts';
import type { Log } from './log.ts';

function declaredIn(text: string | undefined): readonly Dependent[] | undefined {
  try {
    return text === undefined ? undefined : parseValues(text, VALUES_CONFIG_MAP.key).dependents;
  } catch {
    // Values from a release that this one cannot read: its replicas take over every dependent.
    return [];
  }
}

/**
 * During an upgrade, replicas with old and new values run side by side. They would undo each other's writes,
 * and restart workloads each time. So the old ones let go of every dependent whose entry has changed.
 */
export function watchSuperseded(
  { cluster, namespace, settings }: Runtime,
  log: Log,
  onChange: () => void,
): Set<string> {
  const superseded = new Set<string>();
  cluster.watch(
    { resource: configMaps, namespace, name: VALUES_CONFIG_MAP.name },
    {
      onChange({ data }, gone) {
        const stored = (gone ? undefined : declaredIn(data?.[VALUES_CONFIG_MAP.key])) ?? settings.dependents;
        superseded.clear();
        for (const name of new Set(settings.dependents.map((dependent) => dependent.name))) {
          const entries = (all: readonly Dependent[]) => all.filter((dependent) => dependent.name === name);
          if (!isDeepStrictEqual(entries(stored), entries(settings.dependents))) superseded.add(name);
        }
        if (superseded.size > 0) {
          log.warn(
            { dependents: [...superseded] },
            'Leaving these dependents to replicas with the newer values',
          );
        }
        onChange();
      },
    },
  );
  return superseded;
}
