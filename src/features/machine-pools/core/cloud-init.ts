/** cloud-init's formats: cloud-config, alone or as a part of MIME. */
import { isMap, isNode, isScalar, isSeq, type YAMLMap } from 'yaml';
import {
  cutJoinToken,
  hasJoinConfiguration,
  hiddenToken,
  JOIN_FILES,
  parseYaml,
  withoutJoinToken,
  type Masked,
  type Unpack,
} from './masking.ts';

const JOIN_CONFIG = JOIN_FILES.cloudConfig;

export const isCloudConfig = (text: string): boolean =>
  /^\s*(## *template: *jinja\s+)?#cloud-config\b/.test(text);

const textOf = (node: unknown): string => (isScalar(node) ? String(node.value) : '');

function decodedContent(file: YAMLMap, unpack: Unpack): string {
  const content = textOf(file.get('content', true));
  const encoded = /b(ase)?64/.test(textOf(file.get('encoding', true)));
  return encoded ? unpack(Buffer.from(content, 'base64')) : content;
}

/** The source text counts, comments and all: only the join configuration's content is replaced, by its masked self. */
function maskYaml(text: string, unpack: Unpack): Masked | undefined {
  const top = parseYaml(text)?.[0]?.contents;
  if (!isMap(top)) return undefined;

  let asText = false;
  let join: string | undefined;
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
        const config = withoutJoinToken(decodedContent(file, unpack));
        cuts.push({ start: content.range[0], end: content.range[1], masked: config.masked });
        asText ||= config.asText;
        join = config.masked;
      }
      return [path || 'write_files', sourceOf(file)];
    });
  });
  return { whole: slice(0, text.length), parts, asText, join };
}

/** Each path with its content as it is written, encoded or not. Undefined unless that section is YAML. */
export function filesInCloudConfig(text: string): [path: string, content: string][] | undefined {
  if (!isCloudConfig(text)) return undefined;
  // Jinja in another section need not be YAML.
  const section = text.split(/^(?=\w+:)/m).find((each) => each.startsWith('write_files:')) ?? '{}';
  const top = parseYaml(section)?.[0]?.contents;
  if (!isMap(top)) return undefined;
  const files = top.get('write_files', true);
  return (isSeq(files) ? files.items : [])
    .filter((file) => isMap(file))
    .map((file) => [textOf(file.get('path', true)), textOf(file.get('content', true))]);
}

const indentOf = (line: string) => line.search(/\S/);

/** The lines of the join configuration's entry in `write_files`, found by their indentation alone. */
function joinEntryIn(lines: readonly string[]): [start: number, end: number] | undefined {
  const at = lines.findIndex((line) => /^[ -]*path: /.test(line) && line.includes(JOIN_CONFIG));
  if (at < 0) return undefined;
  const column = lines[at]?.indexOf('path') ?? 0;
  const start = lines.findLastIndex(
    (line, index) => index <= at && /^ *- /.test(line) && indentOf(line) < column,
  );
  const isOutside = (line: string) => /^ *(?!\{%|#)\S/.test(line) && indentOf(line) < column;
  const end = lines.findIndex((line, index) => index > at && isOutside(line));
  return [start < 0 ? at : start, end < 0 ? lines.length : end];
}

/** Jinja need not be YAML until it is rendered, but the join configuration's entry usually is. */
function maskText(text: string, unpack: Unpack): Masked {
  const lines = text.split(/^/m);
  const range = joinEntryIn(lines);
  const entry = range ? lines.splice(range[0], range[1] - range[0]).join('') : '';
  const parsed = range && maskYaml(`write_files:\n${entry}`, unpack);
  if (range && !parsed && !hasJoinConfiguration(entry)) throw hiddenToken();
  // Where the entry is laid out in some other way, the token is looked for in all of the text.
  const rest = range ? lines.join('') : cutJoinToken(text);
  const masked = parsed?.whole ?? cutJoinToken(entry);
  return {
    whole: JSON.stringify([rest, masked, range?.[0]]),
    parts: [['the cloud-config', rest], ...(range ? [[JOIN_CONFIG, masked] as const] : [])],
    asText: true,
    join: parsed?.join,
  };
}

export const maskCloudConfig = (text: string, unpack: Unpack): Masked =>
  maskYaml(text, unpack) ?? maskText(text, unpack);

export const isMime = (text: string): boolean => /^\s*(MIME-Version|Content-Type):/i.test(text);

function split(entity: string): [headers: string, body: string] {
  const gap = /\r?\n\r?\n/.exec(entity);
  return gap ? [entity.slice(0, gap.index), entity.slice(gap.index + gap[0].length)] : [entity, ''];
}

function maskPart(part: string, index: number, unpack: Unpack): Masked {
  const [headers, encoded] = split(part);
  const isBase64 = /^Content-Transfer-Encoding: *base64/im.test(headers);
  const body = isBase64 ? unpack(Buffer.from(encoded, 'base64')) : encoded;
  if (!isCloudConfig(body)) return { whole: headers + body, parts: [[`part ${index + 1}`, headers + body]] };
  const masked = maskCloudConfig(body, unpack);
  return { ...masked, whole: headers + masked.whole };
}

/** The boundary is left out: some generators draw a new one every time. Undefined if there are no parts. */
export function maskMime(text: string, unpack: Unpack): Masked | undefined {
  const [headers, body] = split(text.trimStart());
  const boundary = /boundary="?([^";\r\n]+)/i.exec(headers)?.[1];
  const [preamble = '', ...parts] = boundary ? `\n${body}`.split(`\n--${boundary}`) : [];
  if (!boundary || parts.length === 0) return undefined;
  const masked = parts.map((part, index) => maskPart(part, index, unpack));
  return {
    whole: JSON.stringify([headers.replace(boundary, ''), preamble, ...masked.map(({ whole }) => whole)]),
    parts: masked.flatMap((each) => each.parts),
    asText: masked.some(({ asText }) => asText),
    join: masked.find(({ join }) => join)?.join,
  };
}
