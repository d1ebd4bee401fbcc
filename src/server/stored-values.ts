/** Reads the values in the chart's ConfigMap, which may come from another release than this one. */
import { Type } from '@sinclair/typebox';
import { groupBy } from '../core/group-by.ts';
import { parseAs } from '../core/json.ts';
import type { Settings } from '../core/settings.ts';
import { messageOf } from '../core/text.ts';
import { declaredBy, type Declared } from '../features/dependents/core/entry.ts';
import { parseValues, VALUES_CONFIG_MAP } from '../input/values.ts';

export interface StoredValues {
  /** Undefined unless every value could be read. */
  readonly settings?: Settings;
  readonly whyUnreadable?: string;
  /** Undefined if not even the outline of the dependents could be read. */
  readonly declared?: Declared;
}

/** Only what decides which copies there are. Any other value is free to be one that this release does not know. */
const Outline = Type.Object({
  openshift: Type.Boolean(),
  pullSecret: Type.Object({ source: Type.Optional(Type.Unknown()) }),
  bareMetal: Type.Object({ enabled: Type.Boolean() }),
  dependents: Type.Optional(Type.Array(Type.Object({ name: Type.String() }))),
});

function parse(text: string): Pick<StoredValues, 'settings' | 'whyUnreadable'> {
  try {
    return { settings: parseValues(text, VALUES_CONFIG_MAP.key) };
  } catch (error) {
    return { whyUnreadable: messageOf(error) };
  }
}

/** Entries of one name stand or fall together, since a selector removes the copies that no entry asks for. */
function readableEntries(text: string): Declared | undefined {
  const outline = parseAs(Outline, text);
  if (!outline) return undefined;
  const { openshift, pullSecret, bareMetal, dependents: all = [] } = outline;
  const base = {
    openshift,
    pullSecret: { source: pullSecret.source },
    bareMetal: { enabled: bareMetal.enabled },
  };
  const settingsWith = (dependents: readonly object[]) =>
    parse(JSON.stringify({ ...base, dependents })).settings;

  const unreadable = [...groupBy(all, ({ name }) => name)].flatMap(([name, entries]) =>
    settingsWith(entries) ? [] : [name],
  );
  const settings = settingsWith(all.filter(({ name }) => !unreadable.includes(name)));
  return settings && declaredBy(settings, unreadable);
}

export function readStoredValues(text: string): StoredValues {
  const { settings, whyUnreadable } = parse(text);
  return { settings, whyUnreadable, declared: settings ? declaredBy(settings) : readableEntries(text) };
}
