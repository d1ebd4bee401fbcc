/** A host's `oci://` image is covered by its `ociAuthSecretName`. The Bare Metal Operator has its own lookup. */
import { namedSource } from '../../../core/coverage/credential-source.ts';
import type { Entry } from '../../../core/credentials/auth-file.ts';
import { showKey } from '../../../core/credentials/keys.ts';
import { hostOfKey, normaliseKey } from '../../../core/credentials/lookup.ts';
import type { Fact } from '../../../core/fact.ts';
import { finding, type Finding } from '../../../core/findings.ts';
import { addCredential } from '../../../core/fixes/commands.ts';
import { namespacedName, type Ref } from '../../../core/names.ts';
import type { Host, Secret } from '../../../core/objects.ts';

const FIELD = 'spec.image.ociAuthSecretName';

interface OciImage {
  readonly registry: string;
  readonly secret: Ref;
}

export function ociImageOf({ spec, metadata }: Host): OciImage | undefined {
  const registry = /^oci:\/\/(?:[^/]*@)?([^/?#]+)/i.exec(spec?.image?.url ?? '')?.[1];
  const name = spec?.image?.ociAuthSecretName;
  return registry && name ? { registry, secret: { namespace: metadata.namespace ?? '', name } } : undefined;
}

const works = (entry: Entry | undefined): boolean =>
  Boolean(entry?.credential ?? (entry?.fields.get('username') && entry.fields.get('password')));

export function judgeOciImage(image: OciImage, secret: Fact<Secret | undefined>, dryRun: boolean): Finding[] {
  const { registry } = image;
  const source = namedSource(image.secret, secret, { field: FIELD, registry, dryRun });
  if (source.state !== 'readable') return [...source.findings];

  const key = normaliseKey(registry) === 'docker.io' ? 'https://index.docker.io/v1/' : registry;
  if (works(source.entries.get(key))) return [];
  const near = [...source.entries.keys()].find((each) => hostOfKey(each) === normaliseKey(registry));
  const hint =
    near === undefined || near === key ? '' : `; the key must be exactly that, not "${showKey(near)}"`;
  const name = namespacedName(source.ref);
  const fixes = [addCredential(source.ref, source.secret, key)];
  const message = `secret ${name} has no credential under the key "${key}"${hint}`;
  return [finding('oci-credential-missing', message, { field: FIELD, secret: name, registry, fixes })];
}
