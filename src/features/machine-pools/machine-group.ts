/** Reads the Machines of a MachineDeployment or a control plane, each of which keeps the data that it was made with. */
import { mapFact, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { refOf } from '../../core/names.ts';
import type { KubeadmSpec, Machine, MachineGroup } from '../../core/objects.ts';
import type { Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { capiMachines, kubeadmConfigTemplates, machineDeployments } from '../../runtime/resources.ts';
import { differingFiles, secretsNamedIn, type WantedFile } from './core/files.ts';
import { readBootstrapData, readWantedFiles } from './facts.ts';

export async function readMembers(
  { kind, metadata }: MachineGroup,
  facts: Facts,
): Promise<readonly Machine[]> {
  const { namespace, name } = metadata;
  if (kind === machineDeployments.kind) {
    return facts.list({
      resource: capiMachines,
      namespace,
      label: `cluster.x-k8s.io/deployment-name=${name}`,
    });
  }
  // A control plane's name may be too long for its label.
  return (await facts.list({ resource: capiMachines, namespace })).filter(
    ({ metadata: { labels, ownerReferences = [] } }) =>
      labels?.['cluster.x-k8s.io/control-plane-name'] === name ||
      ownerReferences.some((owner) => owner.kind === kind && owner.name === name),
  );
}

async function readSpec(
  { metadata: { namespace }, spec }: MachineGroup,
  facts: Facts,
): Promise<Fact<KubeadmSpec>> {
  const { kind, name } = spec?.template?.spec?.bootstrap?.configRef ?? {};
  if (!name) return spec?.kubeadmConfigSpec ?? {};
  if (kind !== kubeadmConfigTemplates.kind) {
    return new OtherProvider(`its ${kind ?? 'template'} is not understood, as only kubeadm's is`);
  }
  const template = await facts.get(kubeadmConfigTemplates, { namespace, name });
  return template
    ? (template.spec?.template?.spec ?? {})
    : new Unreadable(`its ${kind} ${name} does not exist`);
}

export class OtherProvider extends Unreadable {}

interface Content {
  /** Only those that come from Secrets. The rest is in the template, which Cluster API follows by itself. */
  readonly files: Fact<WantedFile[]>;
  readonly sources: readonly string[];
}

export async function readContent(group: MachineGroup, facts: Facts): Promise<Content> {
  const spec = await readSpec(group, facts);
  if (spec instanceof Unreadable) return { files: spec, sources: [] };
  const files = await readWantedFiles(spec, group.metadata.namespace, facts);
  return { files: mapFact(files, (all) => all.filter(({ from }) => from)), sources: secretsNamedIn(spec) };
}

interface Outdated {
  readonly machine: Machine;
  /** The paths of the files that it has with other content. */
  readonly files: Fact<string[]>;
}

/** Those that are not known to have the current content. One that has no data yet will get it. */
export async function findOutdated(
  machines: readonly Machine[],
  wanted: readonly WantedFile[],
  facts: Facts,
): Promise<Outdated[]> {
  const compare = async (machine: Machine) => {
    const name = machine.spec?.bootstrap?.dataSecretName;
    return name ? differingFiles(wanted, await readBootstrapData({ ...refOf(machine), name }, facts)) : [];
  };
  const compared = await mapLimited(wanted.length > 0 ? machines : [], async (machine) => ({
    machine,
    files: await tryRead(compare(machine)),
  }));
  return compared.filter(({ files }) => files instanceof Unreadable || files.length > 0);
}
