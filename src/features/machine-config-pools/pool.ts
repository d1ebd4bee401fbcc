/** Which rendered MachineConfig each of a pool's machines has, as the Machine Config Operator decides it. */
import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { parseAuthFile, Unparseable, type Entries } from '../../core/credentials/auth-file.ts';
import { decodeDataUrl } from '../../core/encoding.ts';
import { Unreadable } from '../../core/fact.ts';
import { groupBy } from '../../core/group-by.ts';
import {
  annotation,
  type KubeObject,
  type MachineConfig,
  type MachineConfigPool,
} from '../../core/objects.ts';
import { requirementsOf, selects } from '../../core/selector.ts';
import { sh } from '../../core/text.ts';

const CURRENT_CONFIG = 'machineconfiguration.openshift.io/currentConfig';

/** Undefined for a node that has not reported one yet. */
export const currentConfigOf = (node: KubeObject): string | undefined =>
  annotation(node, CURRENT_CONFIG) || undefined;

/** A new machine is served the desired configuration only once some node has taken it. */
export const configForNewMachines = ({ spec, status }: MachineConfigPool): string | undefined =>
  (status?.updatedMachineCount ? spec?.configuration : status?.configuration)?.name;

export const conditionOf = ({ status }: MachineConfigPool, type: string) =>
  status?.conditions?.find((condition) => condition.type === type);

const precedence = ({ metadata }: MachineConfigPool) =>
  metadata.name === 'master' ? 0 : metadata.name === 'worker' ? 2 : 1;

/** A node that several pools select belongs to `master`, or else to a custom pool. Windows nodes belong to none. */
export function nodesByPool(
  pools: readonly MachineConfigPool[],
  nodes: readonly KubeObject[],
): Map<string, KubeObject[]> {
  const selecting = pools
    .filter(({ spec }) => requirementsOf(spec?.nodeSelector).length > 0)
    .sort((a, b) => precedence(a) - precedence(b));
  const poolOf = ({ metadata: { labels } }: KubeObject) =>
    selecting.find(({ spec }) => selects(spec?.nodeSelector, labels))?.metadata.name ?? '';
  return groupBy(
    nodes.filter(({ metadata }) => metadata.labels?.['kubernetes.io/os'] !== 'windows'),
    poolOf,
  );
}

export const unpauseCommand = ({ metadata }: MachineConfigPool): string =>
  sh`oc patch machineconfigpool ${metadata.name} --type=merge -p ${'{"spec":{"paused":false}}'}`;

/** Why a pool has not taken a change yet, and what would help. */
export function whyBehind(pool: MachineConfigPool, desiredIsOld: boolean): { state: string; fix?: string } {
  if (pool.spec?.paused) return { state: 'paused', fix: unpauseCommand(pool) };
  if (conditionOf(pool, 'Degraded')?.status === 'True') {
    return {
      state: 'degraded',
      fix: `find the cause with: ${sh`oc describe machineconfigpool ${pool.metadata.name}`}`,
    };
  }
  return { state: desiredIsOld ? 'not rendered' : 'updating' };
}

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
