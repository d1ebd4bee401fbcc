import { Type, type Static } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import type { Digester } from '../../../core/digest.ts';
import { Unreadable } from '../../../core/fact.ts';
import { shorten } from '../../../core/text.ts';
import { isCloudConfig, isMime, maskCloudConfig, maskMime } from './cloud-init.ts';
import { maskIgnition } from './ignition.ts';
import { cutJoinToken, JOIN_FILES, limitedUnpacker, parseYaml, type Masked, type Unpack } from './masking.ts';

export const Fingerprint = Type.Object({
  value: Type.String(),
  /** Short digests by file and section. */
  parts: Type.Array(Type.Tuple([Type.String(), Type.String()])),
  /** Of the join configuration: its version, and a digest of what it says in any version. */
  join: Type.Optional(Type.Object({ version: Type.String(), settings: Type.String() })),
});
export type Fingerprint = Static<typeof Fingerprint>;

export interface DataFingerprint extends Fingerprint {
  /** Some of the data did not parse, and was taken as plain text. */
  readonly asText?: boolean;
  /** It is of the Secrets that a template refers to, and each instance has data of its own. */
  readonly ofReferences?: boolean;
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

const Arguments = Type.Array(Type.Object({ name: Type.String(), value: Type.Unknown() }), { minItems: 1 });

/** From v1beta4, arguments are lists of names and values, and timeouts have a section of their own. */
function settingsIn(value: unknown, path = ''): string[] {
  if (/^\.\d+\.(apiVersion|timeouts|discovery\.timeout)$/.test(path) || value === null) return [];
  if (typeof value !== 'object') return [`${path}=${JSON.stringify(value)}`];
  const members = Check(Arguments, value)
    ? value.map((each) => [each.name, each.value] as const)
    : Object.entries(value);
  return members.flatMap(([key, member]) => settingsIn(member, `${path}.${key}`));
}

function describeJoin(config: string | undefined, digest: Digester): Fingerprint['join'] {
  const version = /kubeadm\.k8s\.io\/(v\w{1,20})/.exec(config ?? '')?.[1];
  // An alias could stand for far more than its text.
  const documents = config && !/[\s[{]\*\w/.test(config) && parseYaml(config);
  if (!version || !documents) return undefined;
  const settings = settingsIn(documents.map((document): unknown => document.toJS()));
  return { version, settings: digest(settings.sort().join('\n')).slice(-8) };
}

/** Ignores kubeadm's join token and nothing else. Changing its results rolls pools. Throws Unreadable. */
export function fingerprintOf(data: Buffer, digest: Digester): DataFingerprint {
  try {
    const unpack = limitedUnpacker();
    const text = unpack(data);
    const { whole, parts, asText = false, join } = maskKnownFormat(text, unpack) ?? maskAnyText(text);
    const byName = new Map<string, string>();
    for (const [bytes, content] of parts) {
      const name = shorten(Buffer.from(bytes, 'latin1').toString(), 120);
      const key = byName.has(name) || byName.size < MOST_PARTS ? name : 'other files';
      byName.set(key, digest((byName.get(key) ?? '') + content).slice(-8));
    }
    return { value: digest(whole), parts: [...byName], asText, join: describeJoin(join, digest) };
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

/** Why a change of the fingerprint is none that running instances would notice, if so. */
export function whyNoChange(before: Fingerprint, after: DataFingerprint): string | undefined {
  const changed = changedParts(before, after);
  if (after.ofReferences) {
    const isInBoth = (name: string) =>
      [before, after].every(({ parts }) => parts.some(([each]) => each === name));
    return changed.some(isInBoth) ? undefined : 'an edit of its template is left to Cluster API';
  }
  const isRespelt =
    before.join?.version !== after.join?.version && before.join?.settings === after.join?.settings;
  return isRespelt && changed.every((name) => Object.values(JOIN_FILES).includes(name))
    ? `the join configuration says the same in ${after.join?.version ?? ''}`
    : undefined;
}
