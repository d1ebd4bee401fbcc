import { isMap, isNode, isScalar, isSeq, type YAMLMap } from 'yaml';
import { parseYaml, withoutJoinToken } from './join-token.ts';
import { NotUnderstood, type Masked, type Unpack } from './unpack.ts';

const JOIN_CONFIG = '/run/kubeadm/kubeadm-join-config.yaml';

export const isCloudConfig = (text: string): boolean =>
  /^\s*(## *template: *jinja\s+)?#cloud-config\b/.test(text);

const textOf = (node: unknown): string => (isScalar(node) ? String(node.value) : '');

function decodedContent(file: YAMLMap, unpack: Unpack): string {
  const content = textOf(file.get('content', true));
  const encoded = /b(ase)?64/.test(textOf(file.get('encoding', true)));
  return encoded ? unpack(Buffer.from(content, 'base64')) : content;
}

/** The source text counts, comments and all: only the join configuration's content is replaced, by its masked self. */
export function maskCloudConfig(text: string, unpack: Unpack): Masked {
  const top = parseYaml(text, 'its cloud-config')[0]?.contents;
  if (!isMap(top)) throw new NotUnderstood('its cloud-config is not a YAML mapping');

  const cuts: { start: number; end: number; masked: string }[] = [];
  const slice = (start: number, end: number) =>
    cuts
      .filter((cut) => cut.start >= start && cut.end <= end)
      .reduceRight(
        (result, cut) => result.slice(0, cut.start - start) + cut.masked + result.slice(cut.end - start),
        text.slice(start, end),
      );
  const sourceOf = (node: unknown) =>
    isNode(node) && node.range ? slice(node.range[0], node.range[1]).trimEnd() : '';

  const parts = top.items.flatMap(({ key, value }): Masked['parts'] => {
    if (textOf(key) !== 'write_files' || !isSeq(value)) return [[textOf(key), sourceOf(value)]];
    return value.items.map((file) => {
      const path = isMap(file) ? textOf(file.get('path', true)) : '';
      const content = isMap(file) ? file.get('content', true) : undefined;
      if (path === JOIN_CONFIG && isMap(file) && content?.range) {
        cuts.push({
          start: content.range[0],
          end: content.range[1],
          masked: withoutJoinToken(decodedContent(file, unpack)),
        });
      }
      return [path || 'write_files', sourceOf(file)];
    });
  });
  return { whole: slice(0, text.length), parts };
}
