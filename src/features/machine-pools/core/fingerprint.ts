import { Type, type Static } from '@sinclair/typebox';
import type { Digester } from '../../../core/digest.ts';
import { Unreadable } from '../../../core/fact.ts';
import { shorten } from '../../../core/text.ts';
import { isCloudConfig, isMime, maskCloudConfig, maskMime } from './cloud-init.ts';
import { maskIgnition } from './ignition.ts';
import { cutJoinToken, limitedUnpacker, type Masked, type Unpack } from './masking.ts';

export const Fingerprint = Type.Object({
  value: Type.String(),
  /** Short digests by file and section. */
  parts: Type.Array(Type.Tuple([Type.String(), Type.String()])),
});
export type Fingerprint = Static<typeof Fingerprint>;

export interface DataFingerprint extends Fingerprint {
  /** Some of the data did not parse, and was taken as plain text. */
  readonly asText: boolean;
}

/** Parts are stored, so there is a bound on them. The value covers everything regardless. */
const MOST_PARTS = 200;

function maskKnownFormat(text: string, unpack: Unpack): Masked | undefined {
  if (isCloudConfig(text)) return maskCloudConfig(text, unpack);
  if (/^\s*\{/.test(text)) return maskIgnition(text, unpack);
  if (isMime(text)) return maskMime(text, unpack);
  return /^\s*(## *template: *jinja\s+)?#!/.test(text)
    ? { whole: text, parts: [['the script', text]] }
    : undefined;
}

function maskAnyText(text: string): Masked {
  if (text.trim() === '' || text.includes('\0')) {
    throw new Unreadable('it is not cloud-config, Ignition or any other text');
  }
  const whole = cutJoinToken(text);
  return { whole, parts: [['the data', whole]], asText: true };
}

/** Ignores kubeadm's join token and nothing else. Changing its results rolls pools. Throws Unreadable. */
export function fingerprintOf(data: Buffer, digest: Digester): DataFingerprint {
  try {
    const unpack = limitedUnpacker();
    const text = unpack(data);
    const { whole, parts, asText = false } = maskKnownFormat(text, unpack) ?? maskAnyText(text);
    const byName = new Map<string, string>();
    for (const [bytes, content] of parts) {
      const name = shorten(Buffer.from(bytes, 'latin1').toString(), 120);
      const key = byName.has(name) || byName.size < MOST_PARTS ? name : 'other files';
      byName.set(key, digest((byName.get(key) ?? '') + content).slice(-8));
    }
    return { value: digest(whole), parts: [...byName], asText };
  } catch (error) {
    throw error instanceof RangeError ? new Unreadable('it is nested too deeply') : error;
  }
}

export function changedParts(before: Fingerprint, after: Fingerprint): string[] {
  const [old, current] = [new Map(before.parts), new Map(after.parts)];
  const changed = [...new Set([...current.keys(), ...old.keys()])].filter(
    (name) => old.get(name) !== current.get(name),
  );
  return changed.length > 0 ? changed : ['order, headers or comments'];
}
