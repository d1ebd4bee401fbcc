/** The global pull secret, as a rendered MachineConfig carries it to the nodes. */
import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { parseAuthFile, Unparseable, type Entries } from '../../../core/credentials/auth-file.ts';
import { decodeDataUrl } from '../../../core/data-url.ts';
import { Unreadable } from '../../../core/fact.ts';
import type { MachineConfig } from '../../../core/objects.ts';

const KUBELET_AUTH_FILE = '/var/lib/kubelet/config.json';

const File = Type.Object({
  path: Type.String(),
  contents: Type.Optional(Type.Partial(Type.Object({ source: Type.Union([Type.String(), Type.Null()]) }))),
});
const Ignition = Type.Object({ storage: Type.Object({ files: Type.Array(File) }) });

/** Throws Unreadable if it has no such file, or one that cannot be parsed. */
export function entriesRenderedIn({ metadata, spec }: MachineConfig): Entries {
  const files = Check(Ignition, spec?.config) ? spec.config.storage.files : [];
  const source = files.findLast(({ path }) => path === KUBELET_AUTH_FILE)?.contents?.source;
  if (!source?.startsWith('data:')) {
    throw new Unreadable(`MachineConfig ${metadata.name} has no ${KUBELET_AUTH_FILE}`);
  }
  const file = parseAuthFile(decodeDataUrl(source).toString());
  if (file instanceof Unparseable) {
    throw new Unreadable(`the pull secret in MachineConfig ${metadata.name} cannot be parsed`);
  }
  return file.entries;
}
