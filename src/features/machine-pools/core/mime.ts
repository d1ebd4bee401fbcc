import { isCloudConfig, maskCloudConfig } from './cloud-config.ts';
import { NotUnderstood, type Masked, type Unpack } from './unpack.ts';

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
  const { whole, parts } = maskCloudConfig(body, unpack);
  return { whole: headers + whole, parts };
}

/** The boundary is left out: some generators draw a new one every time. */
export function maskMime(text: string, unpack: Unpack): Masked {
  const [headers, body] = split(text.trimStart());
  const boundary = /boundary="?([^";\r\n]+)/i.exec(headers)?.[1];
  const [preamble = '', ...parts] = boundary ? `\n${body}`.split(`\n--${boundary}`) : [];
  if (!boundary || parts.length === 0) throw new NotUnderstood('it is MIME, but has no parts');
  const masked = parts.map((part, index) => maskPart(part, index, unpack));
  return {
    whole: JSON.stringify([headers.replace(boundary, ''), preamble, ...masked.map(({ whole }) => whole)]),
    parts: masked.flatMap((each) => each.parts),
  };
}
