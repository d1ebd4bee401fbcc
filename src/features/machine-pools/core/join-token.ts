import { isScalar, parseAllDocuments, type Document } from 'yaml';
import { NotUnderstood } from './unpack.ts';

const TOKEN = /^[a-z0-9]{6}\.[a-z0-9]{16}$/;

export function parseYaml(text: string, what: string): Document.Parsed[] {
  const documents = parseAllDocuments(text, { uniqueKeys: false, prettyErrors: false, logLevel: 'silent' });
  if (documents.some(({ errors }) => errors.length > 0)) throw new NotUnderstood(`${what} is not valid YAML`);
  return [...documents];
}

/** Cuts the token out of a kubeadm configuration. It is found by its place: the same text elsewhere stays. */
export function withoutJoinToken(config: string): string {
  let masked = config;
  for (const document of parseYaml(config, 'its kubeadm configuration').reverse()) {
    const token = document.getIn(['discovery', 'bootstrapToken', 'token'], true);
    const isJoinToken =
      document.get('kind') === 'JoinConfiguration' && isScalar(token) && TOKEN.test(token.source ?? '');
    // Its quotes go with it: a token that looks like a number gets some.
    if (isJoinToken && token.range) masked = masked.slice(0, token.range[0]) + masked.slice(token.range[1]);
  }
  return masked;
}
