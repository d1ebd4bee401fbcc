/** An auth file, as people have it at hand: by itself, or in a Secret's manifest. */
import { Type, type Static } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { FORMATS, parseAuthFile, Unparseable, type Entries } from '../core/credentials/auth-file.ts';
import { toBase64 } from '../core/encoding.ts';
import { factOr, tryParse } from '../core/fact.ts';
import { someOf } from '../core/text.ts';
import { parseDocuments } from '../core/yaml/parse.ts';
import { authFilesIn } from '../features/search/auth-files.ts';
import { loginsIn } from '../features/search/old-credentials.ts';
import { decodeText, displayName, readWhole } from './files.ts';

const Values = Type.Optional(Type.Record(Type.String(), Type.String()));
const Manifest = Type.Object({
  apiVersion: Type.String(),
  kind: Type.String({ pattern: '^[A-Za-z]{1,63}$' }),
  items: Type.Optional(Type.Array(Type.Object({}))),
});
const SecretManifest = Type.Object({ kind: Type.Literal('Secret'), data: Values, stringData: Values });

/** Twice what a Secret holds, for UTF-16, and more for base64 and a last-applied annotation. */
const MOST_MIB = 8;

/** The API server leaves the kind out of the items of a SecretList. */
const itemsOf = (manifest: Static<typeof Manifest>): unknown[] =>
  manifest.items?.map((item) => ({
    apiVersion: 'v1',
    kind: manifest.kind.replace(/List$/, ''),
    ...item,
  })) ?? [manifest];

function manifestsIn(text: string): unknown[] {
  // An auth file's own errors say more than a YAML parser's would.
  const documents = /\bkind["']?\s*:/.test(text)
    ? factOr(
        tryParse(() => parseDocuments(text, '')),
        [],
      )
    : [];
  return documents.flatMap(({ value }) => (Check(Manifest, value) ? itemsOf(value) : []));
}

function authFileInSecret({ data, stringData = {} }: Static<typeof SecretManifest>): Buffer[] {
  const values = {
    ...data,
    ...Object.fromEntries(Object.entries(stringData).map(([key, text]) => [key, toBase64(text)])),
  };
  const usual = Object.values(FORMATS).filter(({ key }) => key in values);
  const keys =
    usual.length > 0
      ? usual.map(({ key }) => key)
      : authFilesIn({ metadata: { name: '' }, data: values }).map(({ dataKey }) => dataKey);
  return keys.map((key) => Buffer.from(values[key] ?? '', 'base64'));
}

/** `isBare` if those are the file's own bytes. No error quotes the file. */
export async function readAuthFile(path: string): Promise<{ bytes: Buffer; isBare: boolean }> {
  const bytes = await readWhole(path, MOST_MIB);
  const refuse = (why: string) => new Error(`${displayName(path)}: ${why}`);
  if (bytes.length === 0) throw refuse('it is empty');
  const text = decodeText(path, bytes);
  // What `-o jsonpath` gives, without `base64 -d`.
  if (/^\s*e[wy][\w+/=\s]+$/.test(text)) return { bytes: Buffer.from(text, 'base64'), isBare: false };
  const manifests = manifestsIn(text);
  if (manifests.length === 0) return { bytes, isBare: true };
  const secrets = manifests.filter((each) => Check(SecretManifest, each));
  if (secrets.length === 0) {
    const kinds = new Set(manifests.filter((each) => Check(Manifest, each)).map(({ kind }) => kind));
    throw refuse(
      `it is a manifest of ${someOf([...kinds], 3)}, and neither an auth file nor a Secret that holds one`,
    );
  }
  const [file, ...others] = secrets.flatMap(authFileInSecret);
  if (!file) throw refuse("it is a Secret's manifest, and no value of it is an auth file");
  if (others.length > 0) throw refuse(`it holds Secrets with ${others.length + 1} auth files; give only one`);
  return { bytes: file, isBare: false };
}

export async function readOldFile(path: string): Promise<Entries> {
  const file = parseAuthFile(decodeText(path, (await readAuthFile(path)).bytes));
  if (file instanceof Unparseable) {
    throw new Error(`${displayName(path)}: it is not an auth file: ${file.message}`);
  }
  if ([...file.entries.values()].flatMap(loginsIn).length === 0) {
    throw new Error(`${displayName(path)}: it holds no credential`);
  }
  return file.entries;
}
