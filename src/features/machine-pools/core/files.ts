/** Compares the files that a kubeadm configuration refers to with those that bootstrap data holds. */
import type { Digester } from '../../../core/digest.ts';
import { Unreadable } from '../../../core/fact.ts';
import { memo, memoOfRecent } from '../../../core/memo.ts';
import { dataWrittenAt, type KubeadmSpec, type Secret } from '../../../core/objects.ts';
import { groupBy } from '../../../core/group-by.ts';
import { filesInCloudConfig } from './cloud-init.ts';
import type { DataFingerprint } from './fingerprint.ts';
import { filesInIgnition } from './ignition.ts';
import { cutJoinToken, limitedUnpacker } from './masking.ts';

export interface WantedFile {
  readonly path: string;
  readonly content: Buffer;
  /** `secret/key`, unless the content is inline. */
  readonly from?: string;
  /** Of a Go template, which we do not render, only this is known. */
  readonly changedAt?: number;
}

/** kubeadm's provider makes no data while this is so. */
export class MissingContent extends Unreadable {}

export const secretsNamedIn = ({ files = [] }: KubeadmSpec): string[] => [
  ...new Set(files.flatMap(({ contentFrom }) => contentFrom?.secret?.name ?? [])),
];

/** Throws MissingContent. */
export function filesWanted({ files = [] }: KubeadmSpec, secrets: readonly Secret[]): WantedFile[] {
  return files.flatMap(({ path = '', content = '', contentFrom, contentFormat }): WantedFile | [] => {
    const isTemplate = (text: string | Buffer) => contentFormat === 'Template' && text.includes('{{');
    const { name, key = '' } = contentFrom?.secret ?? {};
    if (!name) return isTemplate(content) ? [] : { path, content: Buffer.from(content) };
    const secret = secrets.find(({ metadata }) => metadata.name === name);
    if (!secret?.data || !Object.hasOwn(secret.data, key)) {
      throw new MissingContent(
        `${path} comes from the Secret ${name}, which ${secret ? `has no key ${key}` : 'does not exist'}`,
      );
    }
    const bytes = Buffer.from(secret.data[key] ?? '', 'base64');
    const changedAt = isTemplate(bytes) ? (dataWrittenAt(secret) ?? Infinity) : undefined;
    return { path, content: bytes, from: `${name}/${key}`, changedAt };
  });
}

/** On its way into the data, content is indented and its line ends change. */
const squashed = (text: string): string => text.replace(/[ \t\r\n]+/g, ' ').replace(/^ | $/g, '');

/** Ignition holds a base64 file decoded. */
const formsOf = memo(({ content }: WantedFile) =>
  [content, Buffer.from(content.toString(), 'base64')].map((form, index) =>
    index > 0 && form.length === 0 ? undefined : squashed(form.toString('latin1')),
  ),
);

/** The Machines of a deployment differ only in their tokens, so their data is parsed once. */
const filesIn = memoOfRecent((text) => {
  const files = /^\s*\{/.test(text) ? filesInIgnition(text, limitedUnpacker()) : filesInCloudConfig(text);
  if (!files) throw new Unreadable('its bootstrap data does not parse, so its files cannot be compared');
  return groupBy(
    files.map(([path, content]) => ({ path, content: squashed(content) })),
    ({ path }) => path,
  );
}, 16);

/** The paths of the files that the data lacks, or holds with other content. Throws Unreadable. */
export function differingFiles(wanted: readonly WantedFile[], data: Secret): string[] {
  if (wanted.length === 0) return [];
  const held = filesIn(cutJoinToken(limitedUnpacker()(Buffer.from(data.data?.value ?? '', 'base64'))));
  const differs = (file: WantedFile) =>
    file.changedAt === undefined
      ? !held
          .get(Buffer.from(file.path).toString('latin1'))
          ?.some(({ content }) => formsOf(file).includes(content))
      : file.changedAt > (dataWrittenAt(data) ?? 0);
  return [...new Set(wanted.filter(differs).map(({ path }) => path))];
}

/** Of a MachineDeployment, which has no data of its own. */
export function fingerprintOfFiles(files: readonly WantedFile[], digest: Digester): DataFingerprint {
  const digests = [...new Map(files.map(({ from = '', content }) => [from, digest(content)]))].sort();
  return {
    value: digest(JSON.stringify(digests)),
    parts: digests.map(([from, value]) => [from, value.slice(-8)]),
    ofReferences: true,
  };
}
