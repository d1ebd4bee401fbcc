import { isCloudConfig, maskCloudConfig } from './cloud-config.ts';
import type { Masked, Unpack } from './unpack.ts';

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
  };
}
