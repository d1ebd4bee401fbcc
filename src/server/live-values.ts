/**
 * Every replica keeps the dependents that the chart's ConfigMap names now, whatever it was started with. So old
 * and new replicas want the same, and an upgrade whose pods cannot start still changes the dependents.
 */
import { isDeepStrictEqual } from 'node:util';
import { namespacedName, PULLGUARD } from '../core/names.ts';
import type { ConfigMap } from '../core/objects.ts';
import { someOf } from '../core/text.ts';
import { installedValuesIn, type InstalledValues } from '../core/values/parse.ts';
import type { Settings } from '../core/values/settings.ts';
import type { Values } from '../features/dependents/copy-reconciler.ts';
import {
  ANY_NAMESPACE,
  candidatesAt,
  declaredBy,
  placesOf,
  type Declared,
} from '../features/dependents/core/entry.ts';
import type { Facts } from '../runtime/facts.ts';
import type { Action } from '../runtime/recorder.ts';
import { configMaps } from '../runtime/resources.ts';
import type { Runtime } from '../runtime/runtime.ts';

const MOST_NAMES = 10;

const needNewPods = (running: Settings, stored: Settings) =>
  (Object.keys(stored) as (keyof Settings)[]).filter(
    (key) => key !== 'dependents' && !isDeepStrictEqual(running[key], stored[key]),
  );

/** The copies that were kept, and that the new values neither keep nor allow us to remove. */
const leftBehind = (before: Declared, after: Declared) =>
  placesOf(before.dependents)
    .filter(
      (place) => !after.unreadable.includes(place.name) && candidatesAt(place, after.dependents).length === 0,
    )
    .map((place) =>
      place.namespace === ANY_NAMESPACE ? `${place.name} (by selector)` : namespacedName(place),
    );

function consequence({ settings, unreadable }: InstalledValues): string {
  if (!settings) return 'It goes on keeping the dependents that it had';
  if (unreadable.length === 0) return 'It still keeps every dependent';
  return `It keeps every dependent but ${someOf(unreadable, MOST_NAMES)}, which newer pods must keep`;
}

function declaredIn(configMap: ConfigMap): Declared | undefined {
  const { settings, unreadable } = installedValuesIn(configMap);
  return settings && declaredBy(settings, unreadable);
}

export class LiveValues implements Values {
  /** Whether the ConfigMap holds values that this replica does not act on. */
  isBehind = false;
  #declared: Declared;
  #isFollowing = false;
  readonly #key;

  constructor(private readonly runtime: Runtime) {
    this.#declared = declaredBy(runtime.settings);
    this.#key = { namespace: runtime.namespace, name: PULLGUARD };
  }

  current(): Declared {
    return this.#declared;
  }

  async read(facts: Facts): Promise<Declared> {
    const configMap = this.#isFollowing ? await facts.get(configMaps, this.#key) : undefined;
    return (configMap && declaredIn(configMap)) ?? this.#declared;
  }

  /** Until this is called, the values are the ones that the program was started with. */
  follow(onChange: () => void): void {
    this.#isFollowing = true;
    // Set last, so that an event that is delivered again is acted on again.
    let applied: Declared | undefined;
    const onEvent = (configMap: ConfigMap, gone: boolean) => {
      // An uninstall deletes it a moment before the pods stop.
      if (gone) return;
      const before = applied ?? declaredBy(this.runtime.settings);
      this.#declared = declaredIn(configMap) ?? before;
      if (!isDeepStrictEqual(before, this.#declared)) onChange();
      this.#report(configMap, applied);
      applied = this.#declared;
    };
    this.runtime.cluster.watch({ resource: configMaps, ...this.#key }, { onChange: onEvent });
  }

  #report(object: ConfigMap, before: Declared | undefined): void {
    const emit = (action: Action, message: string) =>
      this.runtime.recorderFor(configMaps, object).emit(action, message, object.metadata.resourceVersion);

    const stored = installedValuesIn(object);
    const [bad] = stored.leftOut;
    const pending = stored.settings ? needNewPods(this.runtime.settings, stored.settings) : [];
    this.isBehind = bad !== undefined || pending.length > 0;
    if (bad) {
      emit(
        'values-unreadable',
        `A replica cannot read these values (${bad.message}). ${consequence(stored)}`,
      );
    } else if (pending.length > 0) {
      emit('values-pending', `The change to ${pending.join(', ')} takes effect when the new pods are ready`);
    }
    const dropped = before ? leftBehind(before, this.#declared) : [];
    if (dropped.length > 0) {
      const advice = '"pullguard status" shows how to remove the secrets that pullguard created';
      const names = someOf(dropped, MOST_NAMES);
      emit('dependent-left-behind', `No longer kept, and left as they are: ${names}. ${advice}`);
    }
  }
}
