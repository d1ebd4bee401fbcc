import { Type, type Static } from '@sinclair/typebox';
import { isRecord, parseAs } from '../../../core/json.ts';
import { withoutJoinToken } from './join-token.ts';
import { NotUnderstood, type Masked, type Unpack } from './unpack.ts';

const JOIN_CONFIG = '/etc/kubeadm.yml';

const File = Type.Object({
  path: Type.String(),
  contents: Type.Optional(Type.Union([Type.Null(), Type.Record(Type.String(), Type.Unknown())])),
});
const Config = Type.Object({
  ignition: Type.Object({ version: Type.String({ pattern: '^[23]\\.' }) }),
  storage: Type.Optional(Type.Object({ files: Type.Optional(Type.Union([Type.Null(), Type.Array(File)])) })),
});

function decodeDataUrl(url: string): Buffer {
  const comma = url.indexOf(',');
  const data = url
    .slice(comma + 1)
    .replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return Buffer.from(data, url.slice(0, comma).endsWith(';base64') ? 'base64' : 'latin1');
}

function maskFile(file: Static<typeof File>, unpack: Unpack): Static<typeof File> {
  const source = file.contents?.source;
  if (file.path !== JOIN_CONFIG || typeof source !== 'string' || !source.startsWith('data:')) return file;
  const masked = withoutJoinToken(unpack(decodeDataUrl(source)));
  // A hash of the content would change with the token.
  return { ...file, contents: { ...file.contents, source: masked, verification: undefined } };
}

export function maskIgnition(text: string, unpack: Unpack): Masked {
  const config = parseAs(Config, text);
  if (!config) throw new NotUnderstood('it is not an Ignition 2 or 3 configuration');
  const files = (config.storage?.files ?? []).map((file) => maskFile(file, unpack));
  const rest = { ...config, storage: { ...config.storage, files: undefined } };
  const sections = Object.entries(rest).flatMap(([section, body]): [string, unknown][] =>
    isRecord(body)
      ? Object.entries(body).map(([key, value]) => [`${section}.${key}`, value])
      : [[section, body]],
  );
  return {
    whole: JSON.stringify([rest, files]),
    parts: [...files.map((file) => [file.path, file] as const), ...sections].map(([name, value]) => [
      name,
      JSON.stringify(value ?? null),
    ]),
  };
}
