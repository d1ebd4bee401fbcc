import { Type, type Static } from '@sinclair/typebox';
import type { Digester } from '../../../core/digest.ts';
import { shorten } from '../../../core/text.ts';
import { isCloudConfig, maskCloudConfig } from './cloud-config.ts';
import { maskIgnition } from './ignition.ts';
import { isMime, maskMime } from './mime.ts';
import { limitedUnpacker, NotUnderstood, type Masked } from './unpack.ts';

export const Fingerprint = Type.Object({
  value: Type.String(),
  /** Short digests by file and section. */
  parts: Type.Array(Type.Tuple([Type.String(), Type.String()])),
});
export type Fingerprint = Static<typeof Fingerprint>;

/** Parts are stored in an annotation, so there is a bound on them. The value covers everything regardless. */
const MOST_PARTS = 200;

function mask(data: Buffer): Masked {
  const unpack = limitedUnpacker();
  const text = unpack(data);
  if (isCloudConfig(text)) return maskCloudConfig(text, unpack);
  if (/^\s*\{/.test(text)) return maskIgnition(text, unpack);
  if (isMime(text)) return maskMime(text, unpack);
  if (/^\s*(## *template: *jinja\s+)?#!/.test(text)) return { whole: text, parts: [['the script', text]] };
  throw new NotUnderstood('it is not cloud-config, Ignition, MIME or a script');
}

/** Ignores kubeadm's join token and nothing else. Changing this function rolls pools: see docs/machine-pools.md. */
export function fingerprintOf(data: Buffer, digest: Digester): Fingerprint | NotUnderstood {
  try {
    const { whole, parts } = mask(data);
    const byName = new Map<string, string>();
    for (const [bytes, content] of parts) {
      const name = shorten(Buffer.from(bytes, 'latin1').toString(), 120);
      const key = byName.has(name) || byName.size < MOST_PARTS ? name : 'other files';
      byName.set(key, digest((byName.get(key) ?? '') + content).slice(-8));
    }
    return { value: digest(whole), parts: [...byName] };
  } catch (error) {
    if (error instanceof NotUnderstood) return error;
    if (error instanceof RangeError) return new NotUnderstood('it is nested too deeply');
    throw error;
  }
}

export function changedParts(before: Fingerprint, after: Fingerprint): string[] {
  const [old, current] = [new Map(before.parts), new Map(after.parts)];
  const changed = [...new Set([...current.keys(), ...old.keys()])].filter(
    (name) => old.get(name) !== current.get(name),
  );
  return changed.length > 0 ? changed : ['order, headers or comments'];
}
