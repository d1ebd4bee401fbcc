import {
  authFileOf,
  contentOf,
  FORMATS,
  merge,
  serialise,
  Unparseable,
  type Entries,
  type Entry,
} from '../../../core/credentials/auth-file.ts';
import { lookUp, normaliseKey } from '../../../core/credentials/lookup.ts';
import { isWithin } from '../../../core/images/reference.ts';
import { toBase64 } from '../../../core/json.ts';
import { GLOBAL_SECRET, MACHINE_API_COPY, namespacedName } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import type { Dependent } from '../../../core/settings.ts';

export const MACHINE_API_DEPENDENT: Dependent = {
  name: MACHINE_API_COPY.name,
  namespaces: [MACHINE_API_COPY.namespace],
  format: 'machine-api',
  registries: ['*'],
  mergeWith: [],
  adopt: true,
  serviceAccounts: [],
  restart: [],
};

export const shapeOf = ({ format }: Dependent): { type: string; key: string } =>
  format === 'machine-api' ? { type: 'Opaque', key: FORMATS.dockerconfigjson.key } : FORMATS[format];

export interface Rendering {
  /** In base64, as the API serves it. Undefined when an input is broken: the dependent then keeps what it has. */
  readonly content?: string;
  readonly problems: readonly string[];
}

/** A broader key is narrowed to the prefix asked for, keys below it stay, and the rest go. */
export function narrow(entries: Entries, prefixes: readonly string[]): Entries {
  const kept = new Map<string, Entry>();
  for (const prefix of prefixes.map(normaliseKey)) {
    const match = lookUp(entries, prefix);
    if (match) kept.set(prefix, match.entry);
    for (const [key, entry] of entries) {
      if (isWithin(key, prefix)) kept.set(key, entry);
    }
  }
  return kept;
}

/** `extras` are the secrets of `mergeWith`, in order. */
export function render(
  dependent: Dependent,
  source: Secret,
  extras: readonly (Secret | undefined)[],
): Rendering {
  const { format, registries, mergeWith } = dependent;
  const everything = registries.includes('*');
  const content = contentOf(source);
  if (content === undefined) {
    return { problems: [`${namespacedName(GLOBAL_SECRET)} has no ${FORMATS.dockerconfigjson.key}`] };
  }
  // The operator compares bytes, and first-boot Ignition wants them as base64 text.
  if (format === 'machine-api') return { content: toBase64(content), problems: [] };
  if (everything && format === 'dockerconfigjson' && mergeWith.length === 0) return { content, problems: [] };

  const problems: string[] = [];
  const layers: Entries[] = [];
  for (const [index, ref] of [GLOBAL_SECRET, ...mergeWith].entries()) {
    const secret = index === 0 ? source : extras[index - 1];
    const file = secret && authFileOf(secret);
    if (file instanceof Unparseable) {
      return { problems: [`${namespacedName(ref)} cannot be parsed: ${file.message}`] };
    }
    if (!file) problems.push(`${namespacedName(ref)}, which it merges with, does not exist`);
    else layers.push(index > 0 || everything ? file.entries : narrow(file.entries, registries));
  }
  const entries = merge(layers);
  if (entries.size === 0) {
    problems.push(`${namespacedName(GLOBAL_SECRET)} has no credential for ${registries.join(', ')}`);
  }
  return { content: toBase64(serialise(entries, format)), problems };
}
