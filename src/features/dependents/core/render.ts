import {
  authFileOf,
  contentOf,
  entriesOf,
  formatOf,
  FORMATS,
  loginOf,
  merge,
  serialise,
  Unparseable,
  type Entries,
  type Format,
} from '../../../core/credentials/auth-file.ts';
import { whyUnusable } from '../../../core/credentials/usable.ts';
import { toBase64 } from '../../../core/encoding.ts';
import { namespacedName } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import type { Dependent } from '../../../core/values/settings.ts';
import type { ResolvedDependent } from './entry.ts';
import { narrow } from './narrow.ts';

export const shapeOf = ({ format }: Dependent): { type: string; key: string } =>
  format === 'machine-api' ? { type: 'Opaque', key: FORMATS.dockerconfigjson.key } : FORMATS[format];

export interface Rendering {
  /** In base64, as the API serves it. Undefined while an input is broken: broken-inputs.ts then decides. */
  readonly content?: string;
  readonly problems: readonly string[];
  /** Why there is nothing that may replace a credential. */
  readonly whyHeld?: string;
  /** What the inputs give as they are, broken or not. Undefined without the source. */
  readonly partial?: string;
  /** All of the source's entries, and the part of them that `registries` allows. */
  readonly fromSource: { readonly all: Entries; readonly allowed: Entries };
  /** The secrets of `mergeWith`, in order. Undefined for one that does not exist. */
  readonly merged: readonly (Entries | Unparseable | undefined)[];
}

export const isReadable = (layer: Rendering['merged'][number]): layer is Entries => layer instanceof Map;

export const encode = (layers: readonly Entries[], format: Format): string =>
  toBase64(serialise(merge(layers), format));

function assemble(
  dependent: Dependent,
  source: Secret | undefined,
  layers: readonly Entries[],
): string | undefined {
  const { format, registries, mergeWith } = dependent;
  const content = contentOf(source);
  if (registries.length > 0 && content === undefined) return undefined;
  // The operator compares bytes, and first-boot Ignition wants them as base64 text.
  if (format === 'machine-api') return toBase64(content ?? '');
  const isWhole = registries.includes('*') && mergeWith.length === 0;
  const sameLayout = format === 'dockerconfigjson' && source && formatOf(source) !== 'dockercfg';
  return isWhole && sameLayout ? content : encode(layers, format);
}

function whyHeldBy(dependent: ResolvedDependent, source: Secret | undefined, layers: readonly Entries[]) {
  if (!dependent.source) {
    const hasCredential = [...merge(layers).values()].some(loginOf);
    return hasCredential ? undefined : 'the secrets that it merges hold no credential';
  }
  const reason = source ? whyUnusable(source) : 'does not exist';
  return reason && `${namespacedName(dependent.source)} ${reason}`;
}

function mergedLayer(secret: Secret | undefined): Rendering['merged'][number] {
  const file = secret && authFileOf(secret);
  return file instanceof Unparseable ? file : file?.entries;
}

/** `extras` are the secrets of `mergeWith`, in order. */
export function render(
  dependent: ResolvedDependent,
  source: Secret | undefined,
  extras: readonly (Secret | undefined)[],
): Rendering {
  const { registries, mergeWith } = dependent;
  const all = entriesOf(dependent.source && source);
  const allowed = registries.includes('*') ? all : narrow(all, registries);
  const merged = extras.map(mergedLayer);
  const layers = [allowed, ...merged.filter(isReadable)];
  const whyHeld = whyHeldBy(dependent, source, layers);

  const problems = mergeWith.flatMap((ref, index) => {
    const layer = merged[index];
    if (layer instanceof Unparseable) return [`${namespacedName(ref)} cannot be parsed: ${layer.message}`];
    return layer ? [] : [`${namespacedName(ref)}, which it merges with, does not exist`];
  });
  if (dependent.source && !whyHeld && merge(layers).size === 0) {
    problems.push(`${namespacedName(dependent.source)} has no credential for ${registries.join(', ')}`);
  }
  const partial = assemble(dependent, source, layers);
  const isBroken = whyHeld !== undefined || merged.some((layer) => layer instanceof Unparseable);
  const content = isBroken ? undefined : partial;
  return { content, problems, whyHeld, partial, fromSource: { all, allowed }, merged };
}
