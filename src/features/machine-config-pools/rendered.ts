/** What a rendered MachineConfig gives a node: its credentials, its mirrors, and its other files. */
import { gunzipSync } from 'node:zlib';
import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { parse as parseToml } from 'smol-toml';
import { parseAuthFile, Unparseable, type Entries } from '../../core/credentials/auth-file.ts';
import { decodeDataUrl } from '../../core/encoding.ts';
import { Unreadable } from '../../core/fact.ts';
import type { Mirrors } from '../../core/images.ts';
import { memo } from '../../core/memo.ts';
import type { MachineConfig } from '../../core/objects.ts';
import type { Facts } from '../../runtime/facts.ts';
import { machineConfigs } from '../../runtime/resources.ts';

export const KUBELET_AUTH_FILE = '/var/lib/kubelet/config.json';
const REGISTRIES_CONF = '/etc/containers/registries.conf';

const textOrNull = Type.Union([Type.String(), Type.Null()]);
const File = Type.Object({
  path: Type.String(),
  contents: Type.Optional(Type.Partial(Type.Object({ source: textOrNull, compression: textOrNull }))),
});
const Ignition = Type.Object({ storage: Type.Object({ files: Type.Array(File) }) });

const MirrorEntry = Type.Object({
  location: Type.String(),
  'pull-from-mirror': Type.Optional(Type.String()),
});
const Registry = Type.Partial(
  Type.Object({
    prefix: Type.String(),
    location: Type.String(),
    blocked: Type.Boolean(),
    'mirror-by-digest-only': Type.Boolean(),
    mirror: Type.Array(MirrorEntry),
  }),
);
const RegistriesConf = Type.Object({ registry: Type.Optional(Type.Array(Registry)) });

const filesOf = ({ spec }: MachineConfig) => (Check(Ignition, spec?.config) ? spec.config.storage.files : []);

/** Undefined if there is no such file. Throws Unreadable, which never quotes it. */
function parseFile<T>(config: MachineConfig, path: string, parse: (text: string) => T): T | undefined {
  const { source, compression } = filesOf(config).findLast((file) => file.path === path)?.contents ?? {};
  if (!source?.startsWith('data:')) return undefined;
  try {
    const bytes = decodeDataUrl(source);
    return parse((compression === 'gzip' ? gunzipSync(bytes) : bytes).toString());
  } catch {
    throw new Unreadable(`${path} in MachineConfig ${config.metadata.name} cannot be parsed`);
  }
}

/** Throws Unreadable. */
export const entriesRenderedIn = memo((config: MachineConfig): Entries => {
  const entries = parseFile(config, KUBELET_AUTH_FILE, (text) => {
    const file = parseAuthFile(text);
    if (file instanceof Unparseable) throw file;
    return file.entries;
  });
  if (!entries) throw new Unreadable(`MachineConfig ${config.metadata.name} has no ${KUBELET_AUTH_FILE}`);
  return entries;
});

function parseRegistriesConf(text: string): Mirrors {
  const conf = parseToml(text);
  if (!Check(RegistriesConf, conf)) throw new TypeError();
  return new Map(
    (conf.registry ?? []).flatMap(({ prefix, location = '', blocked = false, mirror = [], ...registry }) => {
      const source = prefix || location;
      const allBut = (only: string) =>
        mirror.filter((each) => each['pull-from-mirror'] !== only).map((each) => each.location);
      const tag = registry['mirror-by-digest-only'] ? [] : allBut('digest-only');
      return mirror.length > 0 ? [[source, { digest: allBut('tag-only'), tag, blocked }] as const] : [];
    }),
  );
}

/** Undefined if it has no registries.conf. Throws Unreadable. */
export const mirrorsRenderedIn = memo((config: MachineConfig) =>
  parseFile(config, REGISTRIES_CONF, parseRegistriesConf),
);

/** By path. All that is not a file, such as the systemd units, counts as one more. */
export function contentsOf(config: MachineConfig): Map<string, string> {
  const files = filesOf(config).map((file) => [file.path, JSON.stringify(file)] as const);
  const rest = JSON.stringify(config.spec ?? {}, (key, value: unknown) =>
    key === 'files' && files.length > 0 ? undefined : value,
  );
  return new Map([...files, ['a systemd unit or a setting', rest]]);
}

/** By name: a cluster keeps every configuration that it ever rendered, at some 175 KB each. */
export async function readRendered(name: string | undefined, facts: Facts): Promise<MachineConfig> {
  if (!name) throw new Unreadable('it names no rendered MachineConfig yet');
  const config = await facts.get(machineConfigs, { name });
  if (!config) throw new Unreadable(`MachineConfig ${name} does not exist`);
  return config;
}
