import { Type, type Static } from '@sinclair/typebox';
import { decodeDataUrl, isRecord, parseAs } from '../../../core/encoding.ts';
import { hiddenToken, JOIN_FILES, withoutJoinToken, type Masked, type Unpack } from './masking.ts';

const JOIN_CONFIG = JOIN_FILES.ignition;

const File = Type.Object({
  path: Type.String(),
  contents: Type.Optional(Type.Union([Type.Null(), Type.Record(Type.String(), Type.Unknown())])),
});
const Config = Type.Object({
  ignition: Type.Object({ version: Type.String({ pattern: '^[23]\\.' }) }),
  storage: Type.Optional(Type.Object({ files: Type.Optional(Type.Union([Type.Null(), Type.Array(File)])) })),
});

function maskFile(file: Static<typeof File>, unpack: Unpack) {
  const source = file.contents?.source;
  if (file.path !== JOIN_CONFIG || typeof source !== 'string' || !source.startsWith('data:')) {
    return { file, asText: false };
  }
  const { masked, asText } = withoutJoinToken(unpack(decodeDataUrl(source)));
  // A hash of the content would change with the token.
  return {
    file: { ...file, contents: { ...file.contents, source: masked, verification: undefined } },
    asText,
    join: masked,
  };
}

/** Undefined unless the text is an Ignition 2 or 3 configuration. */
export function maskIgnition(text: string, unpack: Unpack): Masked | undefined {
  const config = parseAs(Config, text);
  if (!config && text.includes(JOIN_CONFIG)) throw hiddenToken();
  if (!config) return undefined;
  const masked = (config.storage?.files ?? []).map((file) => maskFile(file, unpack));
  const files = masked.map(({ file }) => file);
  const rest = { ...config, storage: { ...config.storage, files: undefined } };
  const sections = Object.entries(rest).flatMap(([section, body]): [string, unknown][] =>
    isRecord(body)
      ? Object.entries(body).map(([key, value]) => [`${section}.${key}`, value])
      : [[section, body]],
  );
  return {
    whole: JSON.stringify([rest, files]),
    asText: masked.some(({ asText }) => asText),
    join: masked.find(({ join }) => join)?.join,
    parts: [...files.map((file) => [file.path, file] as const), ...sections].map(([name, value]) => [
      name,
      JSON.stringify(value ?? null),
    ]),
  };
}

/** Each path with its content. Undefined unless the text is an Ignition 2 or 3 configuration. */
export function filesInIgnition(text: string, unpack: Unpack): [path: string, content: string][] | undefined {
  const config = parseAs(Config, text);
  if (!config) return undefined;
  return (config.storage?.files ?? []).map(({ path, contents }) => {
    const bytes = decodeDataUrl(typeof contents?.source === 'string' ? contents.source : 'data:,');
    return [path, contents?.compression ? unpack(bytes) : bytes.toString('latin1')];
  });
}
