/** What every format of bootstrap data needs in order to take kubeadm's join token out. */
import { gunzipSync } from 'node:zlib';
import { isScalar, parseAllDocuments, type Document } from 'yaml';
import { Unreadable } from '../../../core/fact.ts';

/** For all the gzip in one piece of data together. A Secret holds 1 MiB, and AWS takes 16 KiB of user data. */
const UNPACKED_LIMIT = 4 * 1024 * 1024;

/** Gunzips what is gzipped, and reads the bytes as Latin-1, so that every one of them counts. */
export type Unpack = (data: Buffer) => string;

export function limitedUnpacker(): Unpack {
  let left = UNPACKED_LIMIT;
  return (data) => {
    if (data[0] !== 0x1f || data[1] !== 0x8b) return data.toString('latin1');
    try {
      const unpacked = gunzipSync(data, { maxOutputLength: left });
      left -= unpacked.length;
      return unpacked.toString('latin1');
    } catch (error) {
      const tooLarge = String(error).startsWith('RangeError');
      throw new Unreadable(tooLarge ? 'it unpacks to more than 4 MiB' : 'its gzip data is damaged');
    }
  };
}

/** Bootstrap data with the join token taken out. */
export interface Masked {
  /** Everything that makes the fingerprint. */
  readonly whole: string;
  /** The same by file and section, only to name what changed. */
  readonly parts: readonly (readonly [name: string, content: string])[];
  /** Some of it did not parse, and was taken as plain text. */
  readonly asText?: boolean;
  /** kubeadm's join configuration, without its token. */
  readonly join?: string;
}

export const JOIN_FILES = {
  cloudConfig: '/run/kubeadm/kubeadm-join-config.yaml',
  ignition: '/etc/kubeadm.yml',
};

const TOKEN = /^[a-z0-9]{6}\.[a-z0-9]{16}$/;
const TOKEN_FIELD = /(\btoken["']?:[ \t]*)(["']?)[a-z0-9]{6}\.[a-z0-9]{16}\b\2/;

/** Undefined unless the text is valid YAML. */
export function parseYaml(text: string): Document.Parsed[] | undefined {
  const documents = parseAllDocuments(text, { uniqueKeys: false, prettyErrors: false, logLevel: 'silent' });
  return documents.some(({ errors }) => errors.length > 0) ? undefined : [...documents];
}

export const hasJoinConfiguration = (text: string): boolean =>
  /\bkind["']?:[ \t]*["']?JoinConfiguration\b/.test(text);

/** For text that is not YAML: cuts out the first token that follows `bootstrapToken`. */
export function cutJoinToken(text: string): string {
  const start = hasJoinConfiguration(text) ? text.search(/\bbootstrapToken["']?:/) : -1;
  return start < 0 ? text : text.slice(0, start) + text.slice(start).replace(TOKEN_FIELD, '$1');
}

/** Cuts the token out of a kubeadm configuration. It is found by its place: the same text elsewhere stays. */
export function withoutJoinToken(config: string): { masked: string; asText: boolean } {
  const documents = parseYaml(config);
  if (!documents) return { masked: cutJoinToken(config), asText: true };
  let masked = config;
  for (const document of documents.reverse()) {
    const token = document.getIn(['discovery', 'bootstrapToken', 'token'], true);
    const isJoinToken =
      document.get('kind') === 'JoinConfiguration' && isScalar(token) && TOKEN.test(token.source ?? '');
    // Its quotes go with it: a token that looks like a number gets some.
    if (isJoinToken && token.range) masked = masked.slice(0, token.range[0]) + masked.slice(token.range[1]);
  }
  return { masked, asText: false };
}

/** A token that we cannot find would roll the pool every ten minutes. */
export const hiddenToken = (): Unreadable =>
  new Unreadable(
    'it does not parse, and its kubeadm configuration is encoded, so the join token cannot be found',
  );
