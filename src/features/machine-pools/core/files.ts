/** Compares the files that a kubeadm configuration refers to with those that bootstrap data holds. */
import type { Digester } from '../../../core/digest.ts';
import { Unreadable } from '../../../core/fact.ts';
import { groupBy } from '../../../core/group-by.ts';
import { memo, memoOfRecent } from '../../../core/memo.ts';
import type { KubeadmSpec, Secret } from '../../../core/objects.ts';
import { filesInCloudConfig } from './cloud-init.ts';
import type { DataFingerprint } from './fingerprint.ts';
import { filesInIgnition } from './ignition.ts';
import { cutJoinToken, JOIN_FILES, limitedUnpacker } from './masking.ts';

export interface WantedFile {
  readonly path: string;
  readonly content: Buffer;
  /** `secret/key`, unless the content is inline. */
  readonly from?: string;
  /** Its content is a Go template, which we do not render. */
  readonly isTemplate: boolean;
  readonly isBase64: boolean;
}

/** kubeadm's provider makes no data while this is so. */
export class MissingContent extends Unreadable {}

export function secretsNamedIn({ files = [], users = [] }: KubeadmSpec): string[] {
  const sources = [
    ...files.map(({ contentFrom }) => contentFrom),
    ...users.map(({ passwdFrom }) => passwdFrom),
  ];
  return [...new Set(sources.flatMap((source) => source?.secret?.name ?? []))];
}

/** Throws MissingContent. */
export function filesWanted(
  { files = [], users = [] }: KubeadmSpec,
  secrets: readonly Secret[],
): WantedFile[] {
  const resolve = (what: string, { name = '', key = '' }) => {
    const secret = secrets.find(({ metadata }) => metadata.name === name);
    if (!secret?.data || !Object.hasOwn(secret.data, key)) {
      throw new MissingContent(
        `${what} comes from the Secret ${name}, which ${secret ? `has no key ${key}` : 'does not exist'}`,
      );
    }
    return { content: Buffer.from(secret.data[key] ?? '', 'base64'), from: `${name}/${key}` };
  };
  for (const { name = '', passwdFrom } of users) {
    if (passwdFrom?.secret) resolve(`the password of ${name}`, passwdFrom.secret);
  }
  return files.map(({ path = '', content = '', contentFrom, contentFormat, encoding }) => ({
    path,
    isTemplate: contentFormat === 'Template',
    isBase64: encoding === 'base64',
    ...(contentFrom?.secret ? resolve(path, contentFrom.secret) : { content: Buffer.from(content) }),
  }));
}

/** As it comes out of a YAML block, which keeps neither its line ends nor the indentation of its first line. */
function asBlock(text: string): string {
  const lines = text.split(/\r\n?|\n/).map((line) => (/^[ \t]*$/.test(line) ? '' : line));
  const indent = new RegExp(`^ {0,${lines.find(Boolean)?.search(/[^ ]/) ?? 0}}`);
  return lines
    .slice(lines.findIndex(Boolean), lines.findLastIndex(Boolean) + 1)
    .map((line) => line.replace(indent, ''))
    .join('\n');
}

const blockOf = memo(({ content }: WantedFile) => asBlock(content.toString('latin1')));

/** Whether the text has the template's literal parts, in their order and at its ends. Throws Unreadable. */
function isRenderingOf(template: string, text: string): boolean {
  const literals = template.split(/\{\{[^]*?\}\}/).map((literal) => literal.trim());
  let at = 0;
  const hasAll = literals.every((literal) => {
    const found = text.indexOf(literal, at);
    at = found + literal.length;
    return found >= 0;
  });
  if (hasAll && text.startsWith(literals[0] ?? '') && text.trimEnd().endsWith(literals.at(-1) ?? '')) {
    return true;
  }
  if (/\{\{-?\s*(if|with|range|define)\b/.test(template)) {
    throw new Unreadable('one of its files is a template with conditions, which cannot be compared');
  }
  return false;
}

const filesIn = memoOfRecent((text) => {
  const files = /^\s*\{/.test(text) ? filesInIgnition(text, limitedUnpacker()) : filesInCloudConfig(text);
  if (!files) throw new Unreadable('its bootstrap data does not parse, so its files cannot be compared');
  return groupBy(
    files.map(([path, content]) => ({ path, content, block: asBlock(content) })),
    ({ path }) => path,
  );
}, 16);

/** The paths of the files that the data lacks, or holds with other content. Throws Unreadable. */
export function differingFiles(wanted: readonly WantedFile[], { data }: Secret): string[] {
  if (wanted.length === 0) return [];
  const text = limitedUnpacker()(Buffer.from(data?.value ?? '', 'base64'));
  // The Machines of a deployment differ only in their tokens. Without those, their data is parsed once.
  const join = text.lastIndexOf(`path: ${JOIN_FILES.cloudConfig}`);
  const held = filesIn(join < 0 ? text : text.slice(0, join) + cutJoinToken(text.slice(join)));
  const isHeld = (file: WantedFile) =>
    held.get(Buffer.from(file.path).toString('latin1'))?.some(({ content, block }) => {
      // Ignition holds a base64 file decoded, to the byte.
      if (file.isBase64 && content === Buffer.from(file.content.toString(), 'base64').toString('latin1')) {
        return true;
      }
      return file.isTemplate && blockOf(file).includes('{{')
        ? isRenderingOf(blockOf(file), block)
        : blockOf(file) === block;
    });
  return [...new Set(wanted.filter((file) => !isHeld(file)).map(({ path }) => path))];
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
